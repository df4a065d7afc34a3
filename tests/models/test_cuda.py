"""Training on a GPU. Every test is skipped without one."""

import signal
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save

from aqua_kit.errors import AquaError
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.parallel import fit_in_parallel
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.training import Budget, fit
from aqua_kit.stages.seal import seal
from aqua_kit.stages.train import train
from tests.markets import ohlcv
from tests.models.benches import DIFFS, random_inputs, shaken, tiny, training_data
from tests.studies import ROOT, SMALL_TRAINING, bare_study, contents, run, sealed

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("error::UserWarning:torch"),
]

GPU = "cuda"
FRAME = ohlcv(800, 16, reversal=0.3)
TRAINING = SMALL_TRAINING | {"variants": 3, "steps": 60, "baselines": ["lstm", "xlstm", "gru"], "device": GPU}
KILLED_IN_THE_SECOND_VARIANT = """
import os, pathlib, signal, sys
from aqua_kit.forecast.network import training
from aqua_kit.stages.train import train

loss, fits = training.loss, lambda: len(list(pathlib.Path(sys.argv[1]).rglob("fit-*.safetensors")))
training.loss = lambda *given: os.kill(os.getpid(), signal.SIGKILL) if fits() == 2 else loss(*given)
train(sys.argv[1])
"""
VERIFIED = """
import sys
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.runtime.folder import StudyFolder

print(CHECKS["model"](Audit(StudyFolder(sys.argv[1]))))
"""


def sealed_study(folder, **settings):
    seal(bare_study(folder, FRAME, label={"horizon": 1}, train=TRAINING | settings))
    return folder


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return training_data(sealed(tmp_path_factory.mktemp("store"), FRAME, label={"horizon": 1}))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = sealed_study(tmp_path_factory.mktemp("study"))
    return study, train(study)


def fitted(bench, config, steps=8):
    return fit(Network.seeded(config, bench.features, 0), config, bench.examples, Budget(steps, 0, device=GPU))


@pytest.mark.parametrize("name", DIFFS)
def test_a_prediction_is_the_cpus_and_ignores_later_bars(name):
    network, inputs, other = shaken(DIFFS[name]), random_inputs(), random_inputs(seed=1)
    on_cpu = predict(network, inputs)
    before = predict(network.to(GPU), inputs, device=GPU)
    assert np.isfinite(before[inputs.present]).all()
    np.testing.assert_allclose(before, on_cpu, atol=0.01 * np.nanmax(np.abs(on_cpu)))
    for bar in range(28, 34):
        values, present = inputs.values.copy(), inputs.present.copy()
        values[bar:], present[bar:] = other.values[bar:], other.present[bar:]
        after = predict(network, replace(inputs, values=values, present=present), device=GPU)
        np.testing.assert_array_equal(after[:bar], before[:bar])
        assert np.nanmax(np.abs(after[bar] - before[bar])) > 0


@pytest.mark.parametrize("name", DIFFS)
def test_every_block_trains_to_the_same_bytes_twice(bench, name):
    # Not a tiny config: only larger sums are split over the GPU's threads, and so can change their order.
    config = Config().changed({"sampler.history": 64}).changed(DIFFS[name])
    one, two = fitted(bench, config), fitted(bench, config)
    assert one.learning.failure is None
    assert all(weight.isfinite().all() for weight in one.weights.values())
    assert not torch.equal(one.weights["project.weight"], Network.seeded(config, bench.features, 0).project.weight)
    assert one.learning == two.learning and save(one.weights) == save(two.weights)
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_process_group_of_one_gpu_trains_as_no_group_does(bench):
    config = tiny()
    network = Network.seeded(config, bench.features, 0)
    grouped = fit_in_parallel(network, config, bench.examples, Budget(8, 0, device=GPU), processes=1)
    torch.testing.assert_close(grouped.weights, fitted(bench, config).weights, atol=1e-4, rtol=0)


def test_the_stage_learns_what_it_does_on_the_cpu(finished, tmp_path):
    on_gpu, on_cpu = finished[1], train(sealed_study(tmp_path, device="cpu"))
    assert on_gpu.metrics.failures == 0 and on_gpu.metrics.test.rank_ic > 0.08
    assert on_gpu.knowledge.variants[1].ic == pytest.approx(on_cpu.knowledge.variants[1].ic, abs=0.02)
    ics = [{it.name: it.valid.rank_ic for it in done.knowledge.baselines} for done in (on_gpu, on_cpu)]
    assert len(ics[0]) == 3 and ics[0] == pytest.approx(ics[1], abs=0.02)


def test_the_frozen_model_is_verified_without_a_gpu(finished):
    done = run(sys.executable, "-c", VERIFIED, finished[0], cwd=ROOT, CUDA_VISIBLE_DEVICES="")
    assert "its weights give the same development figures" in done.stdout


def test_a_killed_stage_resumes_to_the_same_bytes(finished, tmp_path):
    study = sealed_study(tmp_path)
    killed = run(sys.executable, "-c", KILLED_IN_THE_SECOND_VARIANT, study, cwd=ROOT, check=False)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert sorted(path.name for path in study.rglob("fit-*.safetensors")) == [
        "fit-1-0.safetensors",
        "fit-1-1.safetensors",
    ]
    train(study)
    assert contents(study / "results/train") == contents(finished[0] / "results/train")


def test_more_processes_than_gpus_are_refused(tmp_path):
    gpus = torch.cuda.device_count()
    with pytest.raises(AquaError, match=f"Set train.processes to {gpus}"):
        train(sealed_study(tmp_path, processes=gpus + 1))


def test_a_gpu_without_room_is_a_clear_error(bench):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(AquaError, match="GPU ran out of memory"):
            fitted(bench, Config().changed({"arch.width": 256, "sampler.batch": 16_384}))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
