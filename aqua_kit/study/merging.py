"""Apply to an owner's file what changed between an earlier release's version of it and today's.

Each function takes the three texts. What the owner changed, added or removed stays so, comments included.
"""

import io
from copy import deepcopy
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.tokens import CommentToken


class _Representer(RoundTripRepresenter):
    """Writes `null`, where ruamel would leave a blank."""


_Representer.add_representer(type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null"))


def merge_lines(own: str, earlier: str, current: str) -> str:
    """For files such as .gitignore, to which lines are only ever added."""
    present = {*own.splitlines(), *earlier.splitlines()}
    return "".join(f"{line}\n" for line in own.splitlines() + [it for it in current.splitlines() if it not in present])


def merge_yaml(own: str, earlier: str, current: str) -> str:
    yaml = YAML()
    yaml.Representer, yaml.preserve_quotes, yaml.width = _Representer, True, 10_000
    merged, text = yaml.load(own), io.StringIO()
    _merge(merged, yaml.load(earlier), yaml.load(current))
    yaml.dump(merged, text)
    return text.getvalue()


def _merge(own: Any, earlier: Any, current: Any) -> None:
    if isinstance(own, CommentedMap) and _is_block(current, CommentedMap):
        _merge_mapping(own, earlier if isinstance(earlier, dict) else CommentedMap(), current)
    elif isinstance(own, CommentedSeq) and _is_block(current, CommentedSeq):
        _merge_list(own, earlier if isinstance(earlier, list) else [], current)


def _is_block(value: Any, kind: type[CommentedMap | CommentedSeq]) -> bool:
    """A parameter's own list or mapping is written on one line, and is a single value."""
    return isinstance(value, kind) and not value.fa.flow_style()


def _merge_mapping(own: CommentedMap, earlier: Any, current: CommentedMap) -> None:
    for key in (earlier.keys() - current.keys()) & own.keys():
        del own[key]
    previous = None
    for key, value in current.items():
        if key in own:
            _merge(own[key], earlier.get(key), value)
            ours, old, new = (_comment(it, key) for it in (own, earlier, current))
            if ours and old and new and _first_line(ours) == _first_line(old):
                ours.value = _first_line(new) + _rest(ours)
            elif new and not old and key not in own.ca.items and not own.fa.flow_style():
                own.ca.items[key] = deepcopy(current.ca.items[key])
        elif key in earlier:
            continue
        else:
            own.insert(0 if previous is None else list(own).index(previous) + 1, key, deepcopy(value))
            if _comment(current, key) and not own.fa.flow_style():
                own.ca.items[key] = deepcopy(current.ca.items[key])
            if previous is not None:
                _move_comments_down(own, previous, key, gap=_rest(_last_comment(current, previous)))
        previous = key


def _merge_list(own: CommentedSeq, earlier: list[Any], current: CommentedSeq) -> None:
    old, new = ({_name(item): item for item in items} for items in (earlier, current))
    for place in reversed(range(len(own))):
        if _name(own[place]) in old.keys() - new.keys():
            del own[place]
    place = 0
    for name, item in new.items():
        if name in (names := [*map(_name, own)]):
            _merge(own[names.index(name)], old.get(name), item)
            place = names.index(name) + 1
        elif name not in old:
            own.insert(place, deepcopy(item))
            if place:
                _move_comments_down(own, place - 1, place, gap="")
            place += 1


def _name(item: Any) -> str:
    """DVC lists a path or a plot either alone, or as the one key of a mapping of its options."""
    return str(next(iter(item), "") if isinstance(item, dict) else item)


def _move_comments_down(parent: Any, previous: Any, added: Any, gap: str) -> None:
    """ruamel ties the comments above an entry to the entry before. They must follow one that is put between."""
    if parent.fa.flow_style():
        return
    for key, below in {added: _rest(_last_comment(parent, previous)), previous: gap}.items():
        inner, last = _last_entry(parent, key)
        if (comment := _comment(inner, last)) or below:
            comment = comment or CommentToken("\n", CommentMark(0))
            comment.value = _first_line(comment) + below
            inner.ca.items.setdefault(last, [None] * 4)[_slot(inner)] = comment


def _last_entry(parent: Any, key: Any) -> tuple[Any, Any]:
    """The mapping or list, and the key, of an entry's last line."""
    value = parent[key]
    if value and _is_block(value, CommentedMap):
        return _last_entry(value, list(value)[-1])
    return _last_entry(value, len(value) - 1) if value and _is_block(value, CommentedSeq) else (parent, key)


def _slot(parent: Any) -> int:
    return 0 if isinstance(parent, list) else 2


def _comment(parent: Any, key: Any) -> Any:
    """The comment at the end of a line. It runs on through the comments and blank lines below."""
    return parent.ca.items.get(key, [None] * 4)[_slot(parent)]


def _last_comment(parent: Any, key: Any) -> Any:
    return _comment(*_last_entry(parent, key))


def _first_line(comment: Any) -> str:
    return comment.value.partition("\n")[0] + "\n"


def _rest(comment: Any) -> str:
    return comment.value.partition("\n")[2] if comment else ""
