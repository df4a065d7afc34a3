"""Make a new study: git and DVC set up, and ready for `dvc repro`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from aqua_kit.calculator import plain
from aqua_kit.errors import AquaError, DataError, SettingsError
from aqua_kit.evidence.trials import start_trials
from aqua_kit.market import lookahead
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import Source, find_card, read_market
from aqua_kit.plugins.templates import TEMPLATES
from aqua_kit.runtime import folder as at
from aqua_kit.runtime import history
from aqua_kit.runtime.graph import dvc_yaml
from aqua_kit.runtime.package import DVCIGNORE, link_package
from aqua_kit.runtime.params import Params, defaults_for, merged
from aqua_kit.sandbox.holdout import Cut, Panels
from aqua_kit.sandbox.splits import Splits
from aqua_kit.stages.inputs import FORMULAS
from aqua_kit.stages.seal import cut_panels
from aqua_kit.storage import DRAFT, validated, write_text

METHOD, _SHELL = (
    (Path(__file__).with_name("door") / it).read_text(encoding="utf-8") for it in ("method.md", "shell.md")
)
"""What every agent is taught, and what one with a shell needs too."""
FILES = {
    "AGENTS.md": METHOD + _SHELL,
    **dict.fromkeys(at.PROPOSALS.values(), history.NO_LINES),
    ".gitignore": f"/{at.SCRATCH}/\n/results/\n/site/\n/dvc_plots/\n.ipynb_checkpoints/\n",
    ".gitattributes": "# DVC pins these by hash, so git must not change their line endings.\n* -text\n"
    "# A merge keeps the lines of both sides.\n"
    + "".join(f"/{name} merge=union\n" for name in (*history.FILES, *at.PROPOSALS.values())),
    f"{at.RESEARCH}/{FORMULAS}": "# Your own formulas, one a line. The search tests each, and may build on it.\n",
    **{
        f"{folder}/README.txt": "A language model's replies to this stage are kept here.\n"
        for folder in at.REPLIES.values()
    },
    **TEMPLATES,
    ".dvcignore": DVCIGNORE,
    "dvc.yaml": dvc_yaml(),
}
_DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
_ANY_SPLITS = {"valid": "1700-01-01", "test": "1701-01-01", "holdout": "2200-01-01"}


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`. Inner keys stay whole, since a symbol may have a dot."""
    if not isinstance(settings, Mapping):
        raise SettingsError(f'`settings` is a dict, as in {{"label.horizon": 10}}, not a {type(settings).__name__}.')
    result: dict[str, Any] = {}
    for key, given in settings.items():
        value = _plain(given)
        for part in reversed(str(key).split(".")):
            value = {part: value}
        result = merged(result, value)
    return result


def _plain(value: Any) -> Any:
    """As YAML would hold it."""
    if isinstance(value, Mapping):
        return {key: _plain(it) for key, it in value.items()}
    return str(value).removesuffix(" 00:00:00") if isinstance(value, date) else plain(value)


def init(
    folder: Path, source: Source, card_keys: dict[str, Any], settings: dict[str, Any], origin: str = "--set"
) -> Cut:
    """Everything is checked before anything is written, and a failure leaves the folder as it was."""
    if isinstance(source, pd.DataFrame):
        with _as_file(source) as file:
            return init(folder, file, card_keys, settings, origin)
    if folder.is_symlink() and not folder.exists():
        raise SettingsError(f"{folder} is a broken link. Name a new folder.")
    # `absent/../project` does not exist as it is written, and is `project` once `absent` has been made.
    folder = Path(os.path.realpath(folder))
    _check_empty(folder)
    if not shutil.which("git"):
        raise AquaError("A study needs git, and none is on PATH. Install it.")
    # A slip in a key should not wait for a large file to load.
    validated(Params, settings | {"splits": _ANY_SPLITS}, origin)
    market = read_market(source, **card_keys)
    shares = {"splits": Splits.by_share(market.outline()).model_dump()}
    holdout = validated(Params, merged(shares, settings), origin).splits.holdout
    panels = Panels.of(market, holdout)
    defaults = defaults_for(panels.development)
    params = validated(Params, merged(shares | defaults | {"workers": min(os.cpu_count() or 1, 8)}, settings), origin)
    cut = cut_panels(panels, params)

    card, home = find_card(source, **card_keys)
    with _building(folder) as draft:
        # The data goes first, since the study may lie in the folder that it comes from.
        copy_market(card, home, draft / at.DATA)
        _write(draft, params)
        _track(draft)
        link_package(draft)
    for warning in lookahead.warnings(cut.quality):
        print(warning, file=sys.stderr)
    return cut


@contextmanager
def _as_file(frame: pd.DataFrame) -> Iterator[Path]:
    """The study is made from the file that it keeps, so that what is checked is what will be sealed."""
    with tempfile.TemporaryDirectory() as folder:
        file, frame = Path(folder) / "DataFrame.parquet", frame.copy(deep=False)
        for place, (_, column) in enumerate(frame.items()):
            if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
                frame.isetitem(place, column.astype("str"))  # Parquet takes one type a column
        try:
            frame.to_parquet(file)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise DataError(f"The DataFrame can't be stored as Parquet: {error}") from None
        try:
            yield file
        except DataError as error:
            raise DataError(str(error).replace(str(file), file.name).replace(file.name, "DataFrame")) from None


def _check_empty(folder: Path, but: Path | None = None) -> None:
    if os.path.lexists(folder) and (not folder.is_dir() or any(path != but for path in folder.iterdir())):
        raise SettingsError(f"{folder} is not an empty folder. Name a new one.")


@contextmanager
def _building(folder: Path) -> Iterator[Path]:
    """A private folder whose contents move into `folder` at the end. A failure undoes its own steps and no more."""
    with ExitStack() as undo:
        for path in [*reversed(folder.parents), folder]:
            if not path.exists():
                path.mkdir()
                undo.callback(_remove_if_empty, path)
        draft = Path(tempfile.mkdtemp(DRAFT, ".", folder))
        undo.callback(shutil.rmtree, draft)
        yield draft
        _check_empty(folder, but=draft)
        for path in sorted(draft.iterdir()):
            if os.path.lexists(folder / path.name):
                raise SettingsError(f"{folder / path.name} appeared while the study was made. Name a new folder.")
            undo.callback(path.rename(folder / path.name).rename, path)
        draft.rmdir()
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _write(folder: Path, params: Params) -> None:
    for name, text in (FILES | {"params.yaml": params.text()}).items():
        write_text(folder / name, text)
    start_trials(folder / at.TRIALS)
    for path in sorted(at.shipped("notebooks").glob("*.ipynb")):
        write_text(folder / "notebooks" / path.name, path.read_text(encoding="utf-8"))


def _track(folder: Path) -> None:
    def call(*command: str) -> None:
        done = at.StudyFolder(folder).call(*command)
        if done.returncode:
            raise AquaError(f"`{' '.join(command[-3:])}` failed: {done.stderr.strip() or done.stdout.strip()}")

    call("git", "init", "--quiet")
    call(sys.executable, "-m", "dvc", "init")
    write_text(folder / ".dvc" / "config", _DVC_CONFIG)
    call(sys.executable, "-m", "dvc", "add", at.DATA)
    history.History(at.StudyFolder(folder)).gather()
    call("git", "add", "--all")
