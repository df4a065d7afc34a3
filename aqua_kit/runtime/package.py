"""How a study's stages depend on the installed package.

DVC hashes files and nothing else, so the stages depend on a link to the package, which git ignores. The lock file then
holds the hash of the code and no local path. A clone has no link, and DVC refuses to run a stage with a missing
dependency, so one more stage makes it. That stage's output is a file seen through the link. The link itself would not
do, since DVC fails on an output that points nowhere.
"""

import filecmp
import os
import shutil
import sys
import tempfile
from pathlib import Path

from aqua_kit.runtime import folder as at

LINK = f"{at.SCRATCH}/package"
# Without `persist`, DVC would delete the installed file before it ran the stage.
STAGE = {"cmd": "aqua-kit fetch package", "outs": [{f"{LINK}/linked.txt": {"cache": False, "persist": True}}]}
DVCIGNORE = "__pycache__\n.ipynb_checkpoints\n"


def link_package(folder: Path) -> None:
    link = folder / LINK
    if os.path.realpath(link) == os.path.realpath(at.PACKAGE):
        return
    if link.is_symlink():
        link.unlink()
    elif link.is_dir() and _is_copy(link):
        shutil.rmtree(link)  # a copy of the study has turned the link into a folder
    elif link.exists():
        aside = link.rename(Path(tempfile.mkdtemp(prefix="kept-", dir=link.parent)) / link.name)
        print(f"{LINK} was not the installed aqua-kit, and is now {aside}.", file=sys.stderr)
    link.parent.mkdir(exist_ok=True)
    try:
        link.symlink_to(at.PACKAGE.resolve(), target_is_directory=True)
    except OSError as error:
        shutil.copytree(at.PACKAGE, link, ignore=shutil.ignore_patterns(*DVCIGNORE.split()))
        print(
            f"No link can be made here ({error.strerror}), so {LINK} is a copy of aqua-kit, and DVC won't notice an "
            f"upgrade. After one, delete {LINK}.",
            file=sys.stderr,
        )


def _is_copy(folder: Path) -> bool:
    """Whether the installed package has every file of it, so that removing it loses nothing."""
    files = (path for path in folder.rglob("*") if not path.is_dir() and "__pycache__" not in path.parts)
    pairs = ((path, at.PACKAGE / path.relative_to(folder)) for path in files)
    return all(path.is_file() and ours.is_file() and filecmp.cmp(path, ours, shallow=False) for path, ours in pairs)


def follow_package(folder: Path) -> None:
    """In a study that has the link, point it at the package that is running, so that DVC records the right code."""
    if (folder / LINK).is_symlink() or (folder / LINK).exists():
        link_package(folder)
