"""Verify a study as a later version would, in which every record has gained an optional key."""

import sys

from pydantic import BaseModel

_FIXED = ("Packet", "AlphaGuidance", "MetricGuidance", "Channels", "Standard")
"""A key more in the envelope, or in what the dual loop's replay computes, is a new format."""
_plain = type(BaseModel).__new__


def _with_a_key_more(cls, name, bases, namespace, **options):
    if name not in _FIXED and any(base.__name__ in ("Record", "Body") for base in bases):
        namespace["__annotations__"] = namespace.get("__annotations__", {}) | {f"new_in_{name}": str | None}
        namespace[f"new_in_{name}"] = "policy" if name == "Roles" else None
    return _plain(cls, name, bases, namespace, **options)


if __name__ == "__main__":
    type(BaseModel).__new__ = _with_a_key_more
    from aqua_kit.evidence.verify import verify
    from aqua_kit.runtime.folder import StudyFolder

    study = StudyFolder(sys.argv[1])
    assert "new_in_Label" in study.params.label.model_dump()
    print(*verify(study), sep="\n")
