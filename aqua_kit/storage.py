"""Validated records on disk: canonical JSON, YAML settings, content hashes and atomic writes."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML, YAMLError

from aqua_kit.errors import IntegrityError, SettingsError, StorageError, some, suggest

_FULL = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))
DRAFT = ".aqua.part"
"""Ends the name of whatever is half written. Only names that end so are cleared without a check of their contents."""


class Record(BaseModel):
    """An immutable value that refuses unknown keys and numbers that JSON can't hold."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


R = TypeVar("R", bound=Record)


def canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(value: Any) -> str:
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` whole or not at all."""
    # The name is the same each time, so that the next write clears what a kill left.
    draft = path.with_name(f".{path.name}{DRAFT}")
    with needing_room(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(draft):
            draft.unlink()  # were it a link, writing to it would change another file
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Name the file and the remedy if the disk is full."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        # safetensors and Arrow have errors of their own, which quote the system's.
        if cause := next((words for words in _FULL if words in str(error)), None):
            raise unwritable(path, cause) from None
        raise


def unwritable(path: Path, cause: object) -> StorageError:
    return StorageError(f"{path} can't be written: {cause}. Make room on its disk, and repeat the command.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(text.encode())


def write_record(path: Path, record: Record) -> None:
    write_text(path, record.model_dump_json(indent=2) + "\n")


def read_record(path: Path, model: type[R], remedy: str = "Restore it with `dvc checkout`, or run `dvc repro`.") -> R:
    """Open a stored result. `model` states the format version that it reads, as the default of `format`."""
    try:
        content = json.loads(path.read_bytes())
        check_format(content.get("format"), model.model_fields["format"].default, path)
        return model.model_validate(content)
    except FileNotFoundError:
        raise IntegrityError(f"{path} is missing. Run `dvc repro` to make it.") from None
    except (ValueError, AttributeError) as error:
        raise IntegrityError(later_keys(error, path) or f"{path} is damaged. {remedy}") from None


def check_format(found: object, supported: int, origin: object) -> None:
    """Raises ValueError, as other damage does, if there is no version."""
    if type(found) is not int or found < 1:
        raise ValueError(f"{origin} has no format version")
    if found > supported:
        raise IntegrityError(_too_new(found, supported, origin))


def _too_new(found: int, supported: int, origin: object) -> str:
    return f"{origin} has format {found}, and this version reads up to {supported}. Upgrade aqua-kit."


def later_keys(error: Exception, origin: object) -> str | None:
    """The message for a stored record whose only fault is unknown keys, which a later version may add to a format."""
    faults = error.errors() if isinstance(error, ValidationError) else []
    if not faults or any(fault["type"] != "extra_forbidden" for fault in faults):
        return None
    keys = dict.fromkeys(fault["loc"][-1] for fault in faults)
    return f"{origin} has keys that this version does not know: {some(keys, 3)}. Upgrade aqua-kit, or undo the edit."


def parse_yaml(source: str | bytes, origin: object) -> Any:
    # ruamel reads YAML 1.2, as DVC does. PyYAML would take `1e-3` for text and `no` for false.
    try:
        return YAML(typ="safe", pure=True).load(source)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise SettingsError(f"{origin}{place} is not valid YAML: {getattr(error, 'problem', error)}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    content = parse_yaml(path.read_bytes(), path)
    if content is not None and not isinstance(content, dict):
        raise SettingsError(f"{path} must hold `key: value` lines.")
    return content or {}


def validated(model: type[R], settings: dict[str, Any], origin: object) -> R:
    """The user's settings as a record, or one message naming every key at fault."""
    found, version = settings.get("format"), model.model_fields.get("format")
    if version and type(found) is int and found > version.default:
        raise SettingsError(_too_new(found, version.default, origin))
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        faults = dict.fromkeys(_explain(model, dict(fault)) for fault in error.errors())
        raise SettingsError(f"{origin}: " + " ".join(faults)) from None


def _explain(model: type[Record], fault: dict[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"Unknown key {key}.{suggest(key, _keys(model))}"
    if fault["type"] == "missing":
        return f"The key {key} is missing."
    reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if isinstance(fault["input"], dict):
        return f"{key}: {reason}." if key else f"{reason}."
    return f"{key} is {fault['input']!r}. {reason}."


def _keys(model: type[Record]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, Record):
            yield from (f"{name}.{key}" for key in _keys(field.annotation))
