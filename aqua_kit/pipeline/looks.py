"""The record of looks at the holdout. It lies outside DVC's graph, so that no rerun resets it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from aqua_kit.errors import IntegrityError
from aqua_kit.findings import ReportMetrics
from aqua_kit.pipeline import study as at
from aqua_kit.sandbox.store import Store
from aqua_kit.sandbox.verdict import passes
from aqua_kit.scoring.significance import LEVEL
from aqua_kit.storage import Record, canonical_json, check_format, digest, file_digest, read_record, write_text
from aqua_kit.views.words import plural

_EXPERIMENTS = (".dvc", "tmp", "exps")
_IDLE_KEYS: Any = {"workers": True, "llm": {"max_calls", "max_tokens", "timeout", "retries"}}
"""They can stop a run, but change no result."""


class Look(Record):
    """The same data, parameters and code are the same look, however often they are run."""

    format: int = 1
    data: str
    parameters: str
    """With everything in `research/`, and the recorded replies."""
    code: str
    first: str
    last: str
    candidates: int

    @property
    def name(self) -> str:
        return digest([self.data, self.parameters])

    def overlaps(self, other: "Look") -> bool:
        first, last, other_first, other_last = pd.to_datetime(
            [self.first, self.last, other.first, other.last], utc=True, format="ISO8601"
        )
        return first <= other_last and other_first <= last


def record(study: at.Study, whole: Store, candidates: int) -> str:
    """`dvc exp apply` and `git checkout` put an older record in place, so a copy lies where git does not reach."""
    times = whole.panel.times[whole.through("holdout")[1] :]
    first, last = (time.isoformat(" ") for time in times[[0, -1]])
    keys = {"data": whole.seal.hash, "parameters": _parameters(study), "code": at.code_hash()}
    look = Look(first=first, last=last, candidates=candidates, **keys)
    with at.Study(_home(study.folder)).locked("looks", patience=60):
        looks = list(dict.fromkeys([*_known(study), look]))
        for path in _copies(study):
            if _read(path) != looks:
                write_text(path, "".join(canonical_json(it.model_dump()) + "\n" for it in looks))
    return look.name


def by_other_code(study: at.Study) -> bool:
    """Whether the looks on record, as far as they can be read, were all by other versions of the package."""
    with suppress(IntegrityError):
        return bool(codes := {look.code for look in _known(study)}) and at.code_hash() not in codes
    return False


def statement(study: at.Study) -> list[str]:
    """How often the stored report's dates were looked at, and what that does to its claims."""
    metrics, looks = read_record(study / at.REPORT_METRICS, ReportMetrics), _known(study)
    own = next((look for look in looks if look.name == metrics.look), None)
    if own is None:
        raise IntegrityError(f"{at.LOOKS} lacks the look that made the report. Restore it from git.")
    sentences = _effect(metrics, [look for look in looks if look.overlaps(own)])
    if lost := len({*looks} - {*_read(study / at.LOOKS)}):
        sentences.append(
            f"{at.LOOKS} has lost {plural(lost, 'look')} that {at.SCRATCH}/{at.LOOKS} has. Add those lines, "
            "and commit it."
        )
    return sentences


def _effect(metrics: ReportMetrics, shared: list[Look]) -> list[str]:
    if len(shared) == 1:
        return ["The holdout has had 1 look, so the verdict stands as stated."]
    tests = sum(max(look.candidates, 1) for look in shared)
    claims = {
        f"{name} {claim}": passes(p_value, tests)
        for name, it in metrics.verdicts.items()
        for claim, p_value in {"predictive": it.ic_p_value, "profitable": it.net_p_value}.items()
        if getattr(it, claim)
    }
    sentences = [
        f"The holdout's dates have had {len(shared)} looks, at {plural(tests, 'candidate')} in all. The report allows "
        f"for one look. Allowing for them all, a claim needs a p under {LEVEL / tests:.2g}."
    ]
    for words, stands in {"These claims still stand": True, "These claims no longer stand": False}.items():
        if named := [claim for claim in claims if claims[claim] == stands]:
            sentences.append(f"{words}: {', '.join(named)}.")
    return sentences + ["The report makes no claim, so that changes nothing."] * (not claims)


def _copies(study: at.Study) -> list[Path]:
    home = _home(study.folder)
    return [home / at.LOOKS, home / at.SCRATCH / at.LOOKS, study / at.LOOKS]


def _known(study: at.Study) -> list[Look]:
    return list(dict.fromkeys(look for path in _copies(study) for look in _read(path)))


def _home(folder: Path) -> Path:
    """The study itself, where a queued or temporary experiment runs in a copy that will be deleted."""
    for above in folder.resolve().parents:
        if above.parts[-3:] == _EXPERIMENTS:
            return above.parents[2]
    return folder


def _read(path: Path) -> list[Look]:
    looks = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            if line.strip():
                check_format(json.loads(line).get("format"), Look.model_fields["format"].default, path)
                looks.append(Look.model_validate_json(line))
        except (ValueError, AttributeError):
            raise IntegrityError(
                f"{path}, line {number}, is not a look. After a merge, keep the lines of both sides and no others."
            ) from None
    return looks


def _parameters(study: at.Study) -> str:
    files = {
        name: file_digest(path)
        for folder in (at.RESEARCH, *at.REPLIES.values())
        for path in (study / folder).rglob("*")
        if path.is_file() and "/." not in (name := path.relative_to(study.folder).as_posix())
    }
    return digest([study.params.model_dump(mode="json", exclude=_IDLE_KEYS), files])
