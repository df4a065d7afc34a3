"""Compare Qlib's expressions here with pyqlib's own values: `python -m benchmarks.qlib_dialect FOLDER --python PATH`.

PATH is the Python of an environment that has pyqlib, whose pins clash with ours. It computes all of Alpha158 and
Alpha360, a use of each of its operators, and what we export. Values are compared wherever ours are not missing.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import aqua_kit as aq
from aqua_kit.formula.libraries import LIBRARIES, library
from aqua_kit.formula.parser import Language
from aqua_kit.formula.qlib import QLIB
from aqua_kit.formula.qlib_export import TWINS, export
from aqua_kit.formula.registry import OPERATORS

TOLERANCE = 1e-4
"""Of the value, plus as much of the symbol's median size."""

_IN_QLIB = """
import json, sys, numpy, qlib
from qlib.contrib.data.loader import Alpha158DL, Alpha360DL
from qlib.data import D

folder, work = sys.argv[1:]
qlib.init(provider_uri=folder, kernels=1, expression_cache=None, dataset_cache=None)
sets = {name: it.get_feature_config()[0] for name, it in {"Alpha158": Alpha158DL, "Alpha360": Alpha360DL}.items()}
sets |= json.load(open(f"{work}/sets.json"))
texts = sorted({text for it in sets.values() for text in it})
table = D.features(D.instruments("all"), texts)
table.set_axis(map(str, range(len(texts))), axis=1).astype("float32").to_parquet(f"{work}/values.parquet")
json.dump({"sets": sets, "texts": texts, "version": qlib.__version__}, open(f"{work}/done.json", "w"))
"""


def operator_uses() -> list[str]:
    words = {"x": "$high", "y": "$close", "c": "$close>$open", "lag": 3, "q": 0.3, "func": '"median"'}
    logic = {"x": "$close>$open", "y": "$volume>Ref($volume, 1)"}
    uses = ["EMA($close, 0.1)", "Mean($close, 0.25)", "($close>$open)&($low<$open)|($high==$close)", "2*$close**0.5"]
    for form in QLIB.values():
        for n in (5, 30):
            given = words | (logic if form.name in ("And", "Or", "Not") else {}) | {"n": n, "n_or_alpha": n}
            given |= {"y": "$close/$open"} if form.name == "Power" else {}
            uses.append(f"{form.name}({', '.join(str(given[kind]) for kind in form.parameters)})")
    return list(dict.fromkeys(uses))


def exports(language: Language) -> dict[str, str]:
    """Our text by its export, for each operator that has a twin and for our libraries, unless it has a comment."""
    words = {"x": "returns", "y": "high / close", "c": "open < close", "n": 9, "lag": 2, "span": 9, "q": 0.3}
    texts = [f"{name}({', '.join(str(words[it]) for it in OPERATORS[name].arguments)})" for name in sorted(TWINS)]
    found = {}
    for node in [*map(language.parse, texts), *(it for n in LIBRARIES for it in library(n).allowed(language).values())]:
        with suppress(aq.AquaError):
            found |= {} if "#" in (text := export(node)) else {text: node.text}
    return found


def with_vwap(folder: Path, work: Path) -> Path:
    """A copy. Where the folder has no vwap, which both sets read, the mean of high, low and close stands in."""
    copy = shutil.copytree(folder, work / "data", copy_function=shutil.copyfile)
    for symbol in (copy / "features").iterdir():
        symbol.chmod(0o755)
        if not (vwap := symbol / "vwap.day.bin").exists():
            prices = [np.fromfile(symbol / f"{name}.day.bin", "<f4") for name in ("high", "low", "close")]
            np.mean(prices, axis=0, dtype=float).astype("<f4").tofile(vwap)
    for symbol in list((copy / "features").iterdir()):
        symbol.parent.chmod(0o755)
        symbol.rename(symbol.with_name(symbol.name.lower()))  # pyqlib looks for these alone
    return copy


def compare(ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, int]:
    theirs = theirs.reindex_like(ours).where(np.isfinite)
    near = (ours - theirs).abs() <= TOLERANCE * (theirs.abs() + theirs.abs().median())
    both = ours.notna() & theirs.notna()
    counts = {
        "compared": both,
        "differ": both & ~near,
        "only ours": ours.notna() & ~both,
        "only theirs": theirs.notna() & ~both,
    }
    return {name: int(cells.to_numpy().sum()) for name, cells in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of daily bars, in Qlib's format")
    parser.add_argument("--python", required=True, help="one that can import qlib")
    parser.add_argument("--work", type=Path, help="a folder in which to keep pyqlib's values between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        data = work / "data" if (work / "data").exists() else with_vwap(options.folder, work)
        # With the factor, we would adjust a volume that the folder has unadjusted, and Qlib would not.
        panel = aq.read_panel(data, ignore=["factor"])
        exported = exports(Language.of(panel))
        if not (work / "done.json").exists():
            fields = [f"${name}" for name in ("open", "high", "low", "close", "vwap", "volume")]
            sets = {"Fields": fields, "Operators": operator_uses(), "Exports": list(exported)}
            (work / "sets.json").write_text(json.dumps(sets))
            subprocess.run([options.python, "-W", "ignore", "-c", _IN_QLIB, data, work], check=True, cwd=work)
        done, values = json.loads((work / "done.json").read_text()), pd.read_parquet(work / "values.parquet")
    theirs = values.set_axis(done["texts"], axis=1).unstack("instrument").rename(columns=str.upper, level=1)
    print(f"pyqlib {done['version']} on {panel}")
    for name, texts in done["sets"].items():
        texts = list(exported) if name == "Exports" else texts
        ours = (exported[text] if name == "Exports" else text for text in texts)
        table = pd.DataFrame(
            [compare(aq.compute(a, panel), theirs[b]) for a, b in zip(ours, texts, strict=True)], texts
        )
        sums = ", ".join(f"{count:,} {kind}" for kind, count in table.sum().items())
        print(f"\n{name}: {len(table)} expressions, {(table['differ'] == 0).sum()} with no value that differs; {sums}")
        worst = table[table["differ"] + table["only ours"] > 0].sort_values("differ", ascending=False)
        print(
            *(f"{row.differ:7,} differ{row[3]:7,} only ours  {row.Index[:110]}" for row in worst.itertuples()), sep="\n"
        )


if __name__ == "__main__":
    main()
