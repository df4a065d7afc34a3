"""The files of a source, and what archives hold."""

import glob
import gzip
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any
from zipfile import ZipFile

from aqua_kit.errors import DataError
from aqua_kit.market import size_limits as limits

TEXT, PARQUET, EXCEL = (".csv", ".tsv", ".txt"), (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls")
ARROW, JSON = (".feather", ".ftr", ".arrow", ".ipc"), (".json", ".jsonl", ".ndjson")
SUFFIXES = (*TEXT, *PARQUET, *EXCEL, *ARROW, *JSON, ".zip", ".gz")
_NO_DATA = re.compile(r"(?i)[.~].*|__MACOSX|_delta_log|_temporary|(readme|license)\b.*")
_REFUSALS = (
    (
        (".pkl", ".pickle", ".joblib"),
        "is a pickle, which is never opened, since loading one can run any code. If you trust it, load it yourself "
        "and save it as Parquet.",
    ),
    (
        (".h5", ".hdf", ".hdf5", ".dta", ".sas7bdat", ".xpt", ".sav", ".rds", ".rdata", ".mat", ".npy", ".npz"),
        "is in a format that is not read. Save it as Parquet or CSV.",
    ),
    ((".db", ".sqlite", ".duckdb", ".orc", ".avro", ".ods", ".xlsb"), "is not read. Export it as Parquet or CSV."),
    (
        (".bz2", ".xz", ".zst", ".7z", ".rar", ".tar", ".tgz"),
        "is neither zipped nor gzipped. Unpack it first.",
    ),
)


@dataclass(frozen=True)
class Member:
    """A file, on disk or in an archive."""

    origin: str
    open: Callable[[], Any]
    """Gives its bytes as a stream, from the start."""

    @property
    def suffix(self) -> str:
        return format_of(self.origin)


def format_of(name: str | PurePath) -> str:
    return PurePath(str(name).lower().removesuffix(".gz")).suffix


def _check_format(name: str | PurePath) -> None:
    for suffixes, refusal in _REFUSALS:
        if format_of(name) in suffixes:
            raise DataError(f"{name} {refusal}")


def find_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if source.is_dir():
        found = [path for path in source.rglob("*") if _holds_data(path.relative_to(source))]
        if not found:
            for path in sorted(source.rglob("*")):
                _check_format(path)
            raise DataError(f"{source} holds no {', '.join(SUFFIXES)} file.")
    else:
        found = [Path(name) for name in glob.glob(str(source), recursive=True)]  # noqa: PTH207 (may be absolute)
        found = [path for path in found if path.suffix != ".CHECKSUM"]
    if not (files := sorted(path for path in found if path.is_file())):
        raise DataError(f"{source} does not exist.")
    return files


def members(path: Path) -> Iterator[Member]:
    _check_format(path)
    size, suffix = path.stat().st_size, path.suffix.lower()
    if suffix == ".zip":
        with ZipFile(path) as archive:
            check_archive(archive, size, str(path))
            inside = [it for it in archive.infolist() if _holds_data(PurePath(it.filename))]
            for name in [] if inside else archive.namelist():
                _check_format(f"{path}/{name}")
            if not inside or any(it.filename.lower().endswith((".zip", ".gz")) for it in inside):
                raise DataError(
                    f"{path} holds {'other archives' if inside else 'no table'}. Unpack it, and give the files of bars."
                )
            if any(it.flag_bits & 1 for it in inside):
                raise DataError(f"{path} has a password. Unpack it first.")
            for it in sorted(inside, key=lambda it: it.filename):
                yield Member(f"{path}/{it.filename}", partial(archive.open, it))
    elif suffix == ".gz":
        with gzip.open(path) as stream:  # which states no size that can be trusted
            stream.seek(limits.text_limit(size))
            if stream.read(1):
                raise _expands(str(path), size)
        yield Member(str(path), partial(gzip.open, path))
    elif size > limits.MAX_TEXT_BYTES and suffix not in (*PARQUET, *ARROW):
        raise DataError(f"{path} is over the limit of {limits.MAX_TEXT_BYTES >> 30} GiB. Split it, or use Parquet.")
    else:
        yield Member(str(path), partial(path.open, "rb"))


def check_archive(archive: ZipFile, size: int, origin: str) -> None:
    """zipfile stops at the size that an entry states, so an entry can't hold more."""
    if sum(it.file_size for it in archive.infolist()) > limits.text_limit(size):
        raise _expands(origin, size)


def _expands(origin: str, size: int) -> DataError:
    return DataError(
        f"{origin} expands past {limits.text_limit(size) >> 20:,} MiB. The limit is {limits.MAX_EXPANSION} times its "
        f"size, up to {limits.MAX_TEXT_BYTES >> 30} GiB. If you trust it, unpack it first."
    )


def _holds_data(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES and not any(map(_NO_DATA.fullmatch, path.parts))
