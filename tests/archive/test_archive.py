"""Studies that earlier versions finished must still open and verify. If this fails, mend the code, not the study."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.evidence.verify import CHECKS, verify
from aqua_kit.formula.engine import Engine
from aqua_kit.runtime.folder import StudyFolder
from tests.studies import ROOT, contents, run

_SUMS = re.compile(r"log|power|ts_(sum|mean|product|std_dev|zscore|decay_linear|corr|covariance|slope|residual|r2)")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def study(request, tmp_path):
    (folder := shutil.copytree(request.param, tmp_path / "study")).joinpath("dvc.yaml").touch()
    return folder


def test_it_verifies(study, capsys):
    app(["verify", str(study)], standalone_mode=False)
    # Format 1 came before corrections to its figures.
    passes = "ok|corrected" if StudyFolder(study).seal().format == 1 else "ok"
    assert re.findall(rf"(?m)^(?:{passes}) (\w+):", capsys.readouterr().out) == list(CHECKS)


@pytest.mark.parametrize("candidate", ["factors", "model", "portfolios"])
def test_it_opens_and_gives_the_signal_that_it_reported(study, candidate):
    panel, opened = aq.read_panel(study / "data"), aq.open_study(study)
    labels = (panel["close"].shift(-2) / panel["close"].shift(-1)).loc[StudyFolder(study).params.splits.holdout :][:-2]
    by_hand = opened.signal(panel, candidate).loc[labels.index].corrwith(labels, axis=1, method="spearman").mean()
    reported = json.loads((study / "results/report/metrics.json").read_bytes())[candidate]["rank_ic"]
    assert by_hand == pytest.approx(reported, abs=2e-5)
    assert opened.weights(panel, candidate).iloc[-1].abs().sum() == pytest.approx(1)


def shaken(plain, salt):
    """An engine whose sums end in another digit. Equal values stay equal, and round ones round."""

    def run(self, node, out, *arguments):
        plain(self, node, out, *arguments)
        if _SUMS.fullmatch(node.operator.name) and node.literals != (1,):
            bits = out.view(np.uint32)
            step = (bits * np.uint32(2_654_435_761 + 40_503 * 2 * salt) >> 20) % 3
            np.copyto(bits, bits + step - 1, where=np.isfinite(out) & (bits % 4_096 != 0))

    return run


def test_it_verifies_when_kernels_round_another_way(study, monkeypatch):
    panel = aq.read_panel(study / "data")
    before = aq.compute("ts_mean(close, 5)", panel)
    monkeypatch.setattr(Engine, "_run", shaken(Engine._run, 0))
    assert not aq.compute("ts_mean(close, 5)", panel).equals(before)
    assert len(list(verify(StudyFolder(study)))) == len(CHECKS)


def test_it_verifies_when_records_gain_keys_and_torch_has_no_vector_instructions(study):
    done = run(sys.executable, "-m", "tests.archive.later", study, cwd=ROOT, ATEN_CPU_CAPABILITY="default")
    assert re.findall(r"(?m)^\w+ (\w+):", done.stdout) == list(CHECKS)


def test_each_file_is_documented_and_states_its_format(study):
    page, files = (ROOT / "docs/reference/formats.md").read_text(encoding="utf-8"), contents(study)
    del files["dvc.yaml"], files[str(Path("data/bars.csv"))]
    for path, data in ((Path(name), data) for name, data in files.items()):
        name = re.sub(r"^results/|\w+(?=/curves)", lambda it: "STAGE" * (it[0] != "results/"), path.as_posix())
        assert f"`{name}`" in page
        records = {".json": [data], ".jsonl": data.splitlines()}.get(path.suffix, [])
        assert all(json.loads(record)["format"] >= 1 for record in records)
        assert path.suffix != ".yaml" or data.startswith(b"format: ")


@pytest.mark.parametrize("file", ["development/seal.json", "mine/factors.json", "train/ledger.jsonl"])
def test_a_later_format_is_refused(study, file):
    path = study / "results" / file
    path.write_bytes(re.sub(rb'("format": ?)\d+', rb"\g<1>99", path.read_bytes()))
    with pytest.raises(aq.AquaError, match="has format 99, and this version reads up to .*Upgrade"):
        list(verify(StudyFolder(study)))
