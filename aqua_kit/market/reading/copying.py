"""A market as a folder that stands alone: its card, and every file that the card refers to."""

import os
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from aqua_kit.errors import DataError
from aqua_kit.market.card import CARD_NAME, Card
from aqua_kit.market.reading.files import find_files
from aqua_kit.market.reading.paths import is_period
from aqua_kit.market.reading.reader import bar_files, qlib_of
from aqua_kit.market.sources.sample import SAMPLE, SAMPLE_CHECKSUM
from aqua_kit.market.sources.synthetic import SYNTHETIC


def copy_market(card: Card, home: Path, folder: Path) -> None:
    """`home` is where the card's paths start."""
    keys: dict[str, Any] = {"format": card.format} | card.model_dump(mode="json", exclude_unset=True)
    copies: dict[str, Path] = {}

    def shelve(files: list[Path], shelf: str) -> str:
        """The pattern that finds these files in the new folder. Each keeps its own folder, which may name a symbol."""
        # These only name the copies: after a link, `..` leads elsewhere than the shortened path says.
        plain = [Path(os.path.normpath(path.absolute())) for path in files]
        root = os.path.commonpath([_named_by(path) for path in plain])
        names = [f"{shelf}/{path.relative_to(root).as_posix()}" for path in plain]
        copies.update(zip(names, files, strict=True))
        return names[0] if len(files) == 1 else f"{shelf}/**"

    if card.source == SAMPLE:
        keys["checksum"] = card.checksum or SAMPLE_CHECKSUM
    elif card.source == SYNTHETIC:
        keys["synthetic"] = card.synthetic.model_dump(mode="json")
    elif qlib := qlib_of(card, home):
        files = [qlib.calendar, *qlib.features(), *(qlib.folder / "instruments").glob("*.txt")]
        copies |= {f"qlib/{path.relative_to(qlib.folder).as_posix()}": path for path in files}
        keys["source"] = "qlib"
    elif len(files := bar_files(card, home)) == 1 and _named_by(files[0].absolute()) == files[0].absolute().parent:
        keys["source"], copies[files[0].name] = files[0].name, files[0]
    else:
        keys["source"] = shelve(files, "bars")
    for key, table in {"sectors": card.sectors, "universe": card.universe}.items():
        if isinstance(table, Path):
            keys[key] = shelve(find_files(home / table), f"facts/{key}")
    shelved: dict[Path, str] = {}  # two extras may read the same files
    for name, extra in card.extras.items():
        if extra.source not in shelved:
            shelved[extra.source] = shelve(find_files(home / extra.source), f"extras/{name}")
        keys["extras"][name]["source"] = shelved[extra.source]

    folder.mkdir(parents=True)
    for name, path in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        # Where the disk ignores case, two names can be one file.
        if (folder / name).exists():
            raise DataError(f"{path} would overwrite another file's copy, {name}. Rename one of them.")
        shutil.copyfile(path, folder / name)
    YAML().dump(keys, folder / CARD_NAME)


def _named_by(path: Path) -> Path:
    """The folder below which a file's path may say whose rows it holds, as in AAPL/2024.csv or symbol=AAPL/."""
    partitions = [above for above in path.parents if "=" in above.name]
    if partitions:
        return partitions[-1].parent
    return next(it for it in path.parents if not is_period(it.name)).parent if path.name[0].isdigit() else path.parent
