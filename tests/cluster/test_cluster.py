import gc
import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import psutil
import pytest

import aqua_kit as aq
from aqua_kit.brain import session
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market import grids
from aqua_kit.runtime import cluster, dask_plugin
from aqua_kit.runtime.folder import PACKAGE, StudyFolder
from aqua_kit.runtime.params import Params
from aqua_kit.stages.leap import leap
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.stages.trade import trade
from aqua_kit.stages.train import train
from aqua_kit.storage import validated
from tests.brain import server as brain
from tests.cluster.processes import Dask, until
from tests.llm.server import PROPOSAL, Server
from tests.markets import ohlcv
from tests.studies import ROOT, SMALL, SMALL_TRAINING, bare_study, contents, run

FRAME = ohlcv(600, 20, reversal=0.3)
FIRST_OF_TEST = 390
SEARCH = SMALL | {"candidates": 4, "pool_size": 2, "min_train_t": 1}
TRAINING = SMALL_TRAINING | {"variants": 3, "steps": 4, "baselines": ["ridge", "gru"]}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    yield (dask := Dask(tmp_path_factory))
    dask.close()


def study_in(folder, workers, **settings):
    seal(bare_study(folder, FRAME, **{"workers": workers, "label": {"horizon": 1}, "mine": SEARCH} | settings))
    return folder


def results(stage, study, workers=None):
    if workers:
        (study / "params.yaml").write_text(StudyFolder(study).params.model_copy(update={"workers": workers}).text())
    stage(study)
    return contents(study / "results" / stage.__name__)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return results(mine, study_in(tmp_path_factory.mktemp("alone"), 1))


def assert_sent_train_and_valid_once(worker):
    received, panel = worker.received, aq.read_panel(FRAME)
    for field in ("close", "volume"):
        copies = [received.count(bar.tobytes()) for bar in panel.grid(field)]
        assert copies == [1] * FIRST_OF_TEST + [0] * (600 - FIRST_OF_TEST)


def assert_released(dask):
    def on_worker(dask_worker):
        gc.collect()  # listing the objects may have kept a task from freeing them
        panels = [it for it in gc.get_objects() if type(it).__name__ == "Panel"]
        return len(panels) + len(dask_worker.data) + sum("aqua" in name for name in dask_worker.plugins)

    def on_scheduler(dask_scheduler):
        names = [*dask_scheduler.plugins, *dask_scheduler.worker_plugins]
        return len(dask_scheduler.tasks) + sum("aqua" in name for name in names)

    until(lambda: not (dask.client.run_on_scheduler(on_scheduler) or any(dask.client.run(on_worker).values())))


def test_one_thread_two_and_a_cluster_that_loses_a_worker_write_the_same_bytes(dask, alone, tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "IN_MEMORY_CELLS", 0)  # the store is mapped, and its file holds test too
    steady, doomed = dask.workers(2)
    doomed.die_on_task(3)
    assert results(mine, study_in(tmp_path / "cluster", dask.address)) == alone
    assert not doomed.alive
    assert results(mine, study_in(tmp_path / "threads", 2)) == alone
    assert b'"admitted":true' in alone["ledger.jsonl"]
    for worker in (steady, doomed):
        assert_sent_train_and_valid_once(worker)
    assert str(tmp_path).encode() not in steady.received
    assert_released(dask)
    for it in (steady, dask.scheduler):
        assert {link.laddr.ip for link in psutil.Process(it.process.pid).net_connections()} == {"127.0.0.1"}


def test_a_worker_that_replaces_the_last_trains_the_same_weights(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 300)
    [doomed] = dask.workers(1)
    doomed.die_on_task(1)
    with ThreadPoolExecutor() as threads:
        remote = threads.submit(results, train, study_in(tmp_path / "cluster", dask.address, train=TRAINING))
        until(lambda: remote.done() or not doomed.alive)
        late = dask.start()
    assert remote.result() == results(train, study_in(tmp_path / "threads", 1, train=TRAINING))
    assert len(remote.result()["model.safetensors"]) > 1_000
    seeds = aq.open_study(tmp_path / "cluster").variants["seeds"].sum()
    assert late.tasks == seeds + 1, "the variants and the GRU, and no refit, since those read test"
    assert_sent_train_and_valid_once(late)
    assert_released(dask)


def test_a_strategy_is_the_same_after_a_cluster_and_its_test_bars_stay_with_the_driver(dask, tmp_path):
    def traded(folder, workers):
        study = study_in(folder, workers, book={"weighting": "optimal"}, trade={})
        for stage in (mine, train, leap):
            stage(study)
        return results(trade, study)

    [worker] = dask.workers(1)
    remote = traded(tmp_path / "cluster", dask.address)
    assert remote == traded(tmp_path / "threads", 2) and b'"trades": true' in remote["metrics.json"]
    assert_sent_train_and_valid_once(worker)


def test_studies_share_a_cluster(dask, alone, tmp_path):
    dask.workers(1)
    other = {"seed": 1, "label": {"horizon": 2}, "mine": SEARCH | {"objective": "brain_local", "runs": 1}}
    studies = study_in(tmp_path / "one", dask.address), study_in(tmp_path / "other", dask.address, **other)
    with ThreadPoolExecutor() as threads:
        assert [*threads.map(results, [mine, mine], studies)] == [
            alone,
            results(mine, study_in(tmp_path / "1", 1, **other)),
        ]
    assert_released(dask)


@pytest.mark.parametrize("objective", ["ic", "brain_remote"])
def test_keys_and_replies_stay_with_the_driver(dask, tmp_path, monkeypatch, request, objective):
    [worker], model, simulator = dask.workers(1), Server(), brain.Server()
    request.addfinalizer(model.stop)
    request.addfinalizer(simulator.stop)
    secrets = {"AQUA_KIT_API_KEY": "sk-not-a-real-key", session.EMAIL: brain.EMAIL, session.PASSWORD: brain.PASSWORD}
    for name, value in (secrets | {session.URL: simulator.url, "no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(session, "PAUSE", 0.001)
    search = SEARCH | {"pipelines": 2, "objective": objective, "roles": {"propose": "m", "review": "m"}}
    study = study_in(tmp_path, dask.address, mine=search, llm={"models": {"m": {"url": model.url, "model": "m"}}})
    remote = results(mine, study)
    assert remote == results(mine, study, workers=1)
    assert worker.tasks > 20
    assert PROPOSAL["reason"].encode() in remote["ledger.jsonl"]
    for text in (*secrets.values(), model.url, simulator.url, PROPOSAL["reason"]):
        assert text.encode() not in worker.received


def test_a_killed_driver_leaves_nothing_on_the_cluster_and_resumes_on_threads(dask, alone, tmp_path):
    [worker], study = dask.workers(1), study_in(tmp_path, dask.address)
    script = f"""if True:
        import os
        from aqua_kit.stages import mine, progress
        progress.tqdm.update = lambda *_: os.kill(os.getpid(), {signal.SIGKILL:d})
        mine.mine({str(study)!r})"""
    assert run(sys.executable, "-c", script, cwd=ROOT, check=False).returncode == -signal.SIGKILL
    assert_sent_train_and_valid_once(worker)
    assert_released(dask)
    assert results(mine, study, workers=2) == alone


def test_a_stage_goes_from_threads_to_a_cluster_and_back_when_that_loses_every_worker(
    dask, alone, tmp_path, monkeypatch
):
    [worker], study, commit, done = dask.workers(1), study_in(tmp_path, 2), Ledger.commit, []

    def interrupted(ledger, transaction):
        if transaction.address == "run-1/node-3" and "stopped" not in done:
            done.append("stopped")
            raise KeyboardInterrupt
        done.append(transaction.address)
        return commit(ledger, transaction)

    monkeypatch.setattr(Ledger, "commit", interrupted)
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 1)
    with pytest.raises(KeyboardInterrupt):
        mine(study)
    worker.die_on_task(6)
    for _ in ("it loses its last worker", "it has none from the start"):
        with pytest.raises(aq.AquaError, match="no running worker for 1 s. Start one with `dask worker tcp://127"):
            results(mine, study, dask.address)
    assert "run-1/node-6" in done
    assert results(mine, study, workers=1) == alone
    assert len(done) == len(set(done))


def test_a_worker_with_another_version_is_refused_whenever_it_joins(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 300)
    dask.workers(0)
    shutil.copytree(PACKAGE, tmp_path / "other/aqua_kit", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "other/aqua_kit/errors.py").open("a") as file:
        file.write("# later\n")
    study, refusal = study_in(tmp_path / "study", dask.address), r"aqua-kit is \w+ here, but \w+ on tcp://127.0.0.1"
    with cluster.cluster_at(dask.address, StudyFolder(study).development(), repr) as joined:
        worker = dask.start(package=tmp_path / "other")
        with pytest.raises(aq.AquaError, match=refusal):
            joined.call(len)
    worker.reset()
    with pytest.raises(aq.AquaError, match=refusal):
        mine(study)
    assert aq.read_panel(FRAME).grid("close")[0].tobytes() not in worker.received
    worker.kill()


def test_another_version_of_a_library_is_refused(dask, tmp_path, monkeypatch):
    monkeypatch.setitem(dask_plugin.versions(), "numba", "0.1")
    with pytest.raises(aq.AquaError, match=f"numba is 0.1 here, but {version('numba')} on {dask.address}"):
        mine(study_in(tmp_path, dask.address))


def test_a_lost_scheduler_is_an_error(tmp_path_factory, tmp_path, monkeypatch, request):
    dask = Dask(tmp_path_factory)
    request.addfinalizer(dask.close)
    store = StudyFolder(study_in(tmp_path, 1)).development()
    with cluster.cluster_at(dask.address, store, repr) as joined, ThreadPoolExecutor() as threads:
        waiting = threads.submit(joined.call, len)
        until(lambda: dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        dask.close()
        for call in (waiting.result, lambda: joined.call(len)):
            with pytest.raises(aq.AquaError, match="connection to the Dask cluster at .* was lost"):
                call()


def test_no_scheduler_or_too_much_data_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        study = study_in(tmp_path, f"tcp://127.0.0.1:{deaf.getsockname()[1]}", train=TRAINING)
        for stage in (mine, train):
            with pytest.raises(aq.AquaError, match="No Dask scheduler answers at tcp://127.0.0.1"):
                stage(study)
        monkeypatch.setattr(cluster, "MAX_BYTES", 1_000)
        with pytest.raises(aq.AquaError, match="a Dask worker can be sent"):
            mine(study)


@pytest.mark.parametrize(
    "workers", ["127.0.0.1:8786", "tcp://127.0.0.1", "http://127.0.0.1:8787", "tcp://:1", "tcp://a:65536", "2", 0, 2.0]
)
def test_a_malformed_address_is_refused(workers):
    splits = {"valid": "2020-01-01", "test": "2021-01-01", "holdout": "2022-01-01"}
    with pytest.raises(aq.AquaError, match=r"^params.yaml: workers is [^ ]*\. It should be .* tcp://127.0.0.1:8786\.$"):
        validated(Params, {"splits": splits, "workers": workers}, "params.yaml")


def test_threads_need_no_dask():
    script = "import sys, aqua_kit.stages.mine, aqua_kit.stages.develop; print('distributed' in sys.modules)"
    assert run(sys.executable, "-c", script, cwd=ROOT).stdout == "False\n"
