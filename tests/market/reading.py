"""What the tests of readers share."""

import zipfile

import pandas as pd


def assert_same(one, other):
    assert (one.fields, one.symbols) == (other.fields, other.symbols)
    for field in one.fields:
        pd.testing.assert_frame_equal(one[field], other[field], check_exact=True)


def column(panel, field, symbol=None):
    """A symbol's values, with None for missing and without float32's noise."""
    return [None if pd.isna(it) else float(f"{it:.7g}") for it in panel[field][symbol or panel.symbols[0]]]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(target, files):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return target
