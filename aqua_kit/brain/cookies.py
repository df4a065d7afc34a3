"""A sign-in that outlives the command, since repeated ones bring a lockout. It is kept in no study."""

from pathlib import Path

from platformdirs import user_state_path

from aqua_kit.errors import IntegrityError
from aqua_kit.storage import Record, digest, read_record, replacing


class Cookie(Record):
    name: str
    value: str
    domain: str
    path: str


class SignIn(Record):
    format: int = 1
    cookies: tuple[Cookie, ...] = ()
    inquiry: str | None = None
    """The path and query of an identity check that the user has yet to finish."""
    time: float = 0
    """Seconds since 1970."""


def file_of(url: str, email: str) -> Path:
    return user_state_path("aqua-kit") / "brain" / f"{digest([url, email.casefold()])[:16]}.json"


def recall(file: Path) -> SignIn:
    try:
        return read_record(file, SignIn)
    except IntegrityError:  # missing or damaged, which costs one sign-in
        return SignIn()


def keep(file: Path, sign_in: SignIn) -> None:
    with replacing(file) as draft:
        draft.touch(0o600, exist_ok=False)
        draft.write_text(sign_in.model_dump_json(), encoding="utf-8")
