"""Record what a release's `init` writes, for `upgrade`: `python -m tests.archive.release NEW_STUDY`.

Make the study with the last release of a format, and run this before the format's number goes up.
"""

import sys
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from aqua_kit.storage import read_yaml
from aqua_kit.study.upgrade import LINE_FILES, Release, cells_hash, release_file


def release_of(study: Path) -> Release:
    return Release(
        notebooks={path.name: cells_hash(path) for path in sorted(study.glob("notebooks/*.ipynb"))},
        files={name: (study / name).read_text(encoding="utf-8") for name in (*LINE_FILES, "dvc.yaml", "params.yaml")},
    )


if __name__ == "__main__":
    release = release_of(study := Path(sys.argv[1]))
    files = {name: LiteralScalarString(text) for name, text in release.files.items()}
    (yaml := YAML()).width = 120
    yaml.dump(
        {"notebooks": release.notebooks, "files": files}, release_file(read_yaml(study / "params.yaml")["format"])
    )
