"""Give the user copies of the example notebooks."""

from pathlib import Path

from aqua_kit.errors import SettingsError
from aqua_kit.runtime.folder import shipped
from aqua_kit.storage import write_text


def example_files() -> list[Path]:
    """Relative to their folder, and without what running them there leaves behind."""
    source = shipped("examples")
    files = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
    return [file for file in files if not any(part.startswith(".") or part == "__pycache__" for part in file.parts)]


def copy_examples(folder: Path) -> list[str]:
    """A line for each file. One that is already there may hold the user's work, so it is kept."""
    if folder.exists() and not folder.is_dir():
        raise SettingsError(f"{folder} is a file. Name a folder for the examples.")
    lines = []
    for file in example_files():
        target = folder / file
        if target.exists() or target.is_symlink():
            lines.append(f"Kept  {target}, which was already there")
        else:
            write_text(target, (shipped("examples") / file).read_text(encoding="utf-8"))
            lines.append(f"Wrote {target}")
    return lines
