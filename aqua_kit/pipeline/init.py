"""Make a new study: git and DVC set up, and ready for `dvc repro`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from aqua_kit.errors import AquaError, SettingsError
from aqua_kit.market import lookahead
from aqua_kit.market.copying import copy_market
from aqua_kit.market.extras import FUNDING_PAID
from aqua_kit.market.reader import find_card, read_market
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.graph import dvc_yaml
from aqua_kit.pipeline.inputs import FORMULAS
from aqua_kit.pipeline.package import DVCIGNORE, link_package
from aqua_kit.pipeline.params import Params, defaults_for, merged
from aqua_kit.pipeline.seal import cut_panels, screened
from aqua_kit.pipeline.trials import start_trials
from aqua_kit.sandbox.holdout import Cut, Panels
from aqua_kit.sandbox.splits import Splits
from aqua_kit.storage import validated, write_text

_FILES = {
    ".gitignore": f"/{at.SCRATCH}/\n/results/\n/site/\n/dvc_plots/\n.ipynb_checkpoints/\n",
    ".gitattributes": "# DVC pins these by hash, so git must not change their line endings.\n* -text\n",
    f"{at.RESEARCH}/{FORMULAS}": "# Your own formulas, one a line. The search tests each, and may build on it.\n",
    **{
        f"{folder}/README.txt": "A language model's replies to this stage are kept here.\n"
        for folder in at.REPLIES.values()
    },
    ".dvcignore": DVCIGNORE,
    "dvc.yaml": dvc_yaml(),
}
_DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
_ANY_SPLITS = {"valid": "1700-01-01", "test": "1701-01-01", "holdout": "2200-01-01"}


def init(folder: Path, source: str, card_keys: dict[str, Any], settings: dict[str, Any]) -> Cut:
    """Everything is checked before anything is written, and a failure leaves the folder as it was."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SettingsError(f"{folder} is not an empty folder. Name a new one.")
    if not shutil.which("git"):
        raise AquaError("A study needs git, and none is on PATH. Install it.")
    # A slip in a key should not wait for a large file to load.
    validated(Params, settings | {"splits": _ANY_SPLITS}, "--set")
    market = read_market(source, **card_keys)
    shares = {"splits": Splits.by_share(market.outline()).model_dump()}
    holdout = validated(Params, merged(shares, settings), "--set").splits.holdout
    panels = Panels.of(market, holdout)
    defaults = defaults_for(panels.development)
    if FUNDING_PAID in panels.development:
        defaults = merged(defaults, {"costs": {"funding": FUNDING_PAID}})
    params = validated(Params, merged(shares | defaults | {"workers": min(os.cpu_count() or 1, 8)}, settings), "--set")
    cut = screened(cut_panels(panels, params))

    existed = folder.exists()
    try:
        # The data goes first, since the study may lie in the folder that it comes from.
        copy_market(*find_card(source, **card_keys), folder / at.DATA)
        _write(folder, params)
        _track(folder)
        link_package(folder)
    except BaseException:
        for path in folder.iterdir() if existed else [folder] * folder.exists():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise
    for warning in lookahead.warnings(cut.quality):
        print(warning, file=sys.stderr)
    return cut


def _write(folder: Path, params: Params) -> None:
    for name, text in (_FILES | {"params.yaml": params.text()}).items():
        write_text(folder / name, text)
    start_trials(folder / at.TRIALS)
    # A wheel carries the notebooks inside the package, and a checkout has them beside it.
    home = at.PACKAGE if (at.PACKAGE / "notebooks").is_dir() else at.PACKAGE.parent
    for path in sorted((home / "notebooks").glob("*.ipynb")):
        write_text(folder / path.relative_to(home), path.read_text(encoding="utf-8"))


def _track(folder: Path) -> None:
    def call(*command: str) -> None:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, env=os.environ | {"DVC_NO_ANALYTICS": "1"}
        )
        if done.returncode:
            raise AquaError(f"`{' '.join(command[-3:])}` failed: {done.stderr.strip() or done.stdout.strip()}")

    call("git", "init", "--quiet")
    call(sys.executable, "-m", "dvc", "init")
    write_text(folder / ".dvc" / "config", _DVC_CONFIG)
    call(sys.executable, "-m", "dvc", "add", at.DATA)
    call("git", "add", "--all")
