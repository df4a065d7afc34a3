"""Every look, search and trial counts, whatever git and DVC put back."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import nbformat
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.manager import Manager
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.publish import publish, withdraw_if_lapsed
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.history import FILES, History, Look
from aqua_kit.stages import looks
from aqua_kit.stages.inputs import read_inheritance
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import read_report, report
from aqua_kit.stages.seal import seal
from aqua_kit.study.inherit import inherit
from aqua_kit.study.runner import closing_words
from aqua_kit.views.site import Site
from tests.markets import long_frame, walk
from tests.studies import ROOT, bare_study, contents, edit, finish, run, set_params, try_formula

FRAME = long_frame(close=walk(700, 12, reversal=0.3))
DAYS = sorted({str(it.date()) for it in FRAME["timestamp"]})
SETTINGS = {"label": {"horizon": 1}, "mine": {"goal": "reversal", "runs": 1, "pipelines": 3, "candidates": 4}}
CLAIMS = ["factors predictive", "factors profitable"]


def git(study, *arguments):
    return run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments, cwd=study.folder)


def commit(study):
    git(study, "add", "--all")
    git(study, "commit", "-m", "Work")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """In git, with its results, so that a checkout does what `dvc checkout` would too."""
    study = StudyFolder(bare_study(tmp_path_factory.mktemp("study"), FRAME, **SETTINGS))
    for name, text in {
        ".dvc/config": "",
        ".gitignore": "/.aqua\n/site\n",
        ".gitattributes": "/*.jsonl merge=union\n",
    }.items():
        (study / name).parent.mkdir(exist_ok=True)
        (study / name).write_text(text)
    git(study, "init", "--initial-branch=main")
    assert finish(study.folder).metrics.claims == CLAIMS
    commit(study)
    return study


@pytest.fixture
def study(finished, tmp_path):
    return StudyFolder(shutil.copytree(finished.folder, tmp_path / "study", symlinks=True))


@contextmanager
def discarded(study, **changes):
    set_params(study, **changes)
    yield
    git(study, "checkout", "--", ".")
    git(study, "clean", "-xdf")


def stored(study):
    return contents(study / "results"), [(study / name).read_bytes() for name in FILES]


def now(study):
    return looks.tally(History(study), read_report(study).look)


def check(study, name):
    return CHECKS[name](Audit(StudyFolder(study.folder))).text


def search_on_the_holdout(study):
    with discarded(study, splits={"holdout": DAYS[600]}):
        seal(study.folder), mine(study.folder)


def test_reproducing_here_or_in_a_clone_gives_the_same_bytes(study, tmp_path):
    with discarded(study, seed=1):
        finish(study.folder)
        try_formula(study, "close")
    report(study.folder)
    commit(study)
    git(study, "clone", ".", tmp_path / "clone")
    before = stored(study)
    for place in (study, StudyFolder(tmp_path / "clone")):
        set_params(place, workers=1)
        finish(place.folder)
        assert stored(place) == before
    assert now(study).looks == 2


def test_the_same_things_are_the_same_look_however_they_were_found(study):
    before = now(study)
    (study / "research/formulas.txt").write_text("# a comment\n")
    set_params(study, leap={"cycles": 7}, llm={"repairs": 1})
    try_formula(StudyFolder(study.folder), "close")
    assert finish(study.folder).metrics.history == before.model_copy(update={"trials": before.trials + 2})
    assert len((study / "looks.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize("change", ["costs", "bars", "later start"])
def test_other_terms_bars_or_dates_are_another_look(study, change):
    if change == "bars":
        FRAME[:-3].to_parquet(study / "data/bars.parquet")
    else:
        set_params(study, **{"costs": {"buy_bps": 1}} if change == "costs" else {"splits": {"holdout": DAYS[580]}})
    metrics = finish(study.folder).metrics
    assert (metrics.history.looks, metrics.factors.tests, metrics.claims) == (2, 2, CLAIMS)


def test_a_candidate_counts_once_and_other_dates_not_at_all(study):
    [own] = History(study).looks()
    again = own.model_copy(update={"name": "with a model", "candidates": [*own.candidates, "model"]})
    later = Look(name="later", first="2030-01-01 00:00:00+08:00", last="2031-01-01 00:00:00+08:00", candidates=["x"])
    History(study).add("looks.jsonl", [again, later])
    assert (now(study).looks, now(study).candidates) == (2, 2)


def test_more_looks_undo_a_claim(study):
    edit(study / "results/report/metrics.json", "factors", "net_p_value", to=lambda _: 0.03)
    assert "stands as stated" in check(study, "looks")
    [own] = History(study).looks()
    History(study).add("looks.jsonl", [own.model_copy(update={"name": "other", "candidates": ["other"]})])
    with pytest.raises(aq.AquaError, match=r"no longer stand: factors profitable\. Run `dvc repro`"):
        check(study, "looks")
    assert "have had 2 looks, at 2 candidates in all" in " ".join(looks.statement(report(study.folder).metrics.history))


def test_a_holdout_that_starts_earlier_is_not_fresh(study):
    start = study.params.splits.holdout
    set_params(study, splits={"holdout": DAYS[520]})
    metrics = finish(study.folder).metrics
    assert (metrics.claims, metrics.factors.withheld) == ([], ["searched"])
    assert f'Set splits.holdout to "{start}" or later' in closing_words(study, "report")[-1]
    set_params(study, splits={"holdout": start})
    assert finish(study.folder).metrics.claims == CLAIMS


@pytest.mark.parametrize(("start", "fresh"), [(600, True), (599, False)])
def test_scoring_by_hand_uses_up_train_and_valid_alone(study, start, fresh):
    with discarded(study, splits={"test": DAYS[600], "holdout": DAYS[650]}):
        seal(study.folder)
        try_formula(StudyFolder(study.folder), "close")
    set_params(study, splits={"holdout": DAYS[start]})
    assert finish(study.folder).metrics.history.searched_until == (None if fresh else f"{DAYS[600]} 00:00:00")


def test_discarded_and_interrupted_runs_count_and_a_resumed_one_counts_once(study, monkeypatch):
    first = now(study).trials
    with discarded(study, seed=1):
        second = mine(study.folder).research.trials
    assert now(study).trials == first + second

    def interrupt(*_):
        raise KeyboardInterrupt

    set_params(study, seed=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Manager, "_record", interrupt)
        mine(study.folder)
    interrupted = now(study).trials
    third = mine(study.folder).research.trials
    assert interrupted == now(study).trials == first + second + third
    assert len((study / "searches.jsonl").read_text().splitlines()) == 3


def test_a_memory_from_elsewhere_adds_its_trials_once(study):
    first = now(study).trials
    shutil.copy(study / "results/mine/memory.json", study / "research")
    edit(study / "research/memory.json", "trials", to=lambda _: 1_000)
    own = 0
    for seed in (1, 2):
        set_params(study, seed=seed)
        own += mine(study.folder).research.trials
    assert now(study).trials == first + own + 1_000


def successor(folder, frame=FRAME, **splits):
    study = StudyFolder(bare_study(folder, frame, **SETTINGS, seed=7))
    set_params(study, splits=splits)
    return StudyFolder(folder)


def test_a_study_that_continues_another_counts_all_its_trials_and_its_looks(study, tmp_path, capsys):
    set_params(study, seed=1)
    mine(study.folder)
    try_formula(study, "close")
    earlier = now(study).trials
    for name, looked in (("second", 1), ("third", 2)):
        later = successor(tmp_path / name, FRAME.assign(symbol=name + FRAME["symbol"]))
        assert inherit(later, study) == inherit(later, study)
        counted = finish(later.folder).metrics.history
        own = (later / "results/mine/ledger.jsonl").read_text().count('"kind":"trial"')
        assert (counted.trials, counted.looks, counted.searched_until) == (earlier + own, looked + 1, None)
        assert f"{looked + 1} looks" in check(later, "looks") and "without its" not in capsys.readouterr().err
        study, earlier = later, counted.trials


def test_an_inherited_look_neither_ends_the_holdout_nor_counts_on_other_dates(study, tmp_path):
    longer = long_frame(close=walk(900, 12, reversal=0.3))
    days = sorted({str(it.date()) for it in longer["timestamp"]})
    for name, splits, looked in (("same", dict(study.params.splits), 2), ("fresh", {"holdout": days[700]}, 1)):
        inherit(later := successor(tmp_path / name, longer, **splits), study)
        metrics = finish(later.folder).metrics
        assert (metrics.factors.holdout_end[:10], metrics.history.looks) == (days[-1], looked)


@pytest.mark.parametrize(("split", "bar"), [("test", 454), ("holdout", 559)])
def test_a_study_whose_test_or_holdout_was_seen_inherits_nothing(study, tmp_path, split, bar):
    later = successor(tmp_path / "later", **{split: DAYS[bar]})
    before = contents(later.folder)
    with pytest.raises(aq.AquaError, match=f"Set splits.{split}"):
        inherit(later, study)
    assert contents(later.folder) == before


def test_a_study_of_format_1_brings_every_trial_that_its_report_counted(tmp_path, capsys):
    old = StudyFolder(shutil.copytree(ROOT / "tests/archive/format-1", tmp_path / "old"))
    later = successor(tmp_path / "later")
    assert inherit(later, old) == inherit(later, old)
    counted = finish(later.folder).metrics.history
    own = (later / "results/mine/ledger.jsonl").read_text().count('"kind":"trial"')
    assert counted.trials == own + 52 + 21 + 2  # by mine, by leap and by hand
    assert "without its" not in capsys.readouterr().err


def test_a_study_of_format_1_has_seen_its_test_split_even_with_no_report(tmp_path):
    old = StudyFolder(shutil.copytree(ROOT / "tests/archive/format-1", tmp_path / "old"))
    (old / "looks.jsonl").write_text("")
    later = successor(tmp_path / "later", valid="2015-08-03", test="2015-10-01", holdout="2015-11-02")
    with pytest.raises(aq.AquaError, match='holdout to "2015-12-03"'):
        inherit(later, old)


def test_a_folder_that_is_no_study_does_not_stand_for_the_study_around_it(study):
    (study / "dvc.yaml").touch()
    before = stored(study)
    command = [sys.executable, "-m", "aqua_kit", "inherit", "data"]
    done = subprocess.run(command, cwd=study.folder, capture_output=True, text=True)
    assert done.returncode and "data is not a study" in done.stderr and stored(study) == before


def test_a_memory_that_is_copied_by_hand_is_said_to_lack_its_history(study, tmp_path, capsys):
    shutil.copy(study / "results/mine/memory.json", (later := successor(tmp_path / "later")) / "research")
    seal(later.folder)
    mine(later.folder)
    assert "Run `aqua-kit inherit DIR`" in capsys.readouterr().err


def test_a_daily_memory_has_seen_the_whole_of_its_last_day(study):
    last = pd.Timestamp(DAYS[454])
    hours = pd.date_range(end=last + pd.Timedelta(hours=12), periods=700, freq="h")
    hourly = FRAME.assign(timestamp=FRAME["timestamp"].map(dict(zip(pd.to_datetime(DAYS), hours, strict=True))))
    shutil.copy(study / "results/mine/memory.json", study / "research")
    with pytest.raises(aq.AquaError, match="would leak"):
        read_inheritance(study / "research", aq.read_panel(hourly))


def test_lines_that_git_takes_away_still_count_and_come_back(study):
    before = now(study).trials
    with discarded(study):
        try_formula(study, "close")
    said = check(study, "looks")
    assert f"{before + 2} trials, not {before}" in said and "trials.jsonl has lost 3 lines" in said
    assert report(study.folder).metrics.factors.trials == before + 2
    assert not History(study).uncommitted()


def test_two_clones_merge_by_union(study, tmp_path):
    before = now(study).trials
    git(study, "clone", ".", tmp_path / "clone")
    for place, formula in ((study, "close"), (StudyFolder(tmp_path / "clone"), "-close")):
        try_formula(place, formula)
        commit(place)
    git(study, "pull", "--no-rebase", tmp_path / "clone", "main")
    assert try_formula(study, "returns") == 6
    assert report(study.folder).metrics.factors.trials == before + 6
    assert "same figures" in check(study, "report")


@pytest.mark.parametrize("place", ["worktree", "experiment"])
def test_a_worktree_and_a_temporary_experiment_share_the_history(study, tmp_path, place):
    other = StudyFolder(tmp_path / "other" if place == "worktree" else study / ".dvc/tmp/exps/standalone/tmp1")
    git(study, *(["worktree", "add"] if place == "worktree" else ["clone", "."]), other.folder)
    set_params(other, seed=1)
    counted = finish(other.folder).metrics.history
    shutil.rmtree(other.folder)
    assert now(study) == counted and counted.looks == 2


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("looks.jsonl", "<<<<<<< HEAD\n", "line 1, is not a look"),
        ("searches.jsonl", '{"format": 1, "stage": "mine", "run": "", "first": "soon", "until": ""}', "not a search"),
        ("searches.jsonl", '{"format": 9}', "Upgrade aqua-kit"),
        ("trials.jsonl", "{}", "chain breaks at packet 1"),
    ],
)
def test_a_damaged_file_is_named_and_does_not_reach_the_safe_copy(study, name, text, says):
    before = contents(study / ".git/aqua-kit")
    (study / name).write_text(text)
    with pytest.raises(aq.AquaError, match=says):
        report(study.folder)
    assert contents(study / ".git/aqua-kit") == before


@pytest.mark.parametrize(
    ("name", "only", "says"),
    [("looks.jsonl", "looks", "lacks the look"), ("searches.jsonl", "report", "lacks a search")],
)
def test_a_clone_whose_history_was_emptied_fails(study, name, only, says):
    shutil.rmtree(study / ".git/aqua-kit")
    (study / name).write_text("")
    with pytest.raises(aq.AquaError, match=says):
        check(study, only)


def test_a_lapsed_claim_is_neither_verified_nor_published_and_its_site_is_withdrawn(study, monkeypatch, tmp_path):
    monkeypatch.setattr(Site, "files", lambda self, redact: [("index.html", b"It made money.")])
    (study / "results/notebooks").mkdir()
    nbformat.write(nbformat.v4.new_notebook(), study / "results/notebooks/report.ipynb")
    commit(study)
    site = shutil.copytree(publish(study), tmp_path / "site")
    assert not withdraw_if_lapsed(study)
    search_on_the_holdout(study)
    site.rename(study / "site")
    with pytest.raises(aq.AquaError, match="no longer stand: factors predictive, factors profitable"):
        check(study, "looks")
    with pytest.raises(aq.AquaError, match="does not allow for every look"):
        publish(study)
    (study / "site/CNAME").write_text("mine")
    assert "left as it is" in withdraw_if_lapsed(study)[0] and (study / "site/CNAME").exists()
    (study / "site/CNAME").unlink()
    assert "It is withdrawn" in withdraw_if_lapsed(study)[0]
    assert "made money" not in (study / "site/index.html").read_text() and "withdrawn" in check(study, "site")
