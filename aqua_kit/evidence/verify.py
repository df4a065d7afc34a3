"""Recompute a study's claims from its data and ledgers. DVC's hashes play no part, since anyone can pin them again."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import groupby
from random import Random
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from aqua_kit.agents.factors import messages as mine_messages
from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.leap.frozen import Portfolios, formulas_held
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.messages import Submission
from aqua_kit.errors import AquaError, DataError, IntegrityError, UntrustedError, some
from aqua_kit.evidence import publish, redrawing
from aqua_kit.evidence.audit import Audit
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import OUTSIDE, Packet
from aqua_kit.ledger.routes import Protocol
from aqua_kit.market import lookahead
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.quality import Finding
from aqua_kit.plugins.plugin import IN_FORMULAS, KINDS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import STAGES, executed_notebook
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.holdout import Cut
from aqua_kit.sandbox.scores import SANDBOX, Trial, TrialRecorder
from aqua_kit.sandbox.store import Store, open_store
from aqua_kit.stages import looks, report, searches
from aqua_kit.stages.candidates import CANDIDATES, Candidate
from aqua_kit.stages.inputs import FORMULAS, MEMORY, READINGS, own_readings, read_inheritance
from aqua_kit.stages.proposals import Proposed, read_proposals
from aqua_kit.stages.seal import cut_study
from aqua_kit.stages.strategy import Strategy, kinds_traded
from aqua_kit.storage import read_record
from aqua_kit.views.formatting import plural
from aqua_kit.views.verdict import headline

_TRIAL_CELLS, _LEAST_TRIALS = 200_000_000, 100
_CORRECTED = "aqua-kit has been corrected since this study was run. `aqua-kit upgrade` and `dvc repro` run it again."
_REFITTED = (
    "the strategy's refits end in other digits here, as on another CPU. Its claims are the same, but its figures are "
    "only near, so take the recomputed ones."
)
_FACTS = ("symbols", "sectors", "groups", "calendar", "fields", "derived", "causal_levels")
_SHOWN = 8


class Outcome(NamedTuple):
    text: str
    status: Literal["ok", "corrected", "unchecked"] = "ok"


def verify(study: at.StudyFolder) -> Iterator[str]:
    """Yields a line for each check, and raises at the first that fails."""
    audit = Audit(study)
    for name, check in CHECKS.items():
        try:
            outcome = check(audit)
        except UntrustedError as error:
            outcome = Outcome(f"skipped, since it needs {error.needed}.", "unchecked")
        except AquaError as error:
            raise IntegrityError(f"FAILED {name}: {error}") from None
        yield f"{outcome.status} {name}: {outcome.text}"


def _outcome(passed: str, corrections: list[str], first: str = "", refitted: bool = False) -> Outcome:
    if not corrections:
        return Outcome(passed)
    # The figures that a reader quotes go first.
    corrections.sort(key=lambda it: not re.search(r": \w+\.(predictive|profitable|\w+_ic|sharpe_net) is", it))
    shown = "".join(f"\n  {it}" for it in corrections[:_SHOWN])
    shown += f"\n  and {len(corrections) - _SHOWN:,} more" * (len(corrections) > _SHOWN)
    return Outcome(f"{_REFITTED}{shown}", "unchecked") if refitted else Outcome(first + _CORRECTED + shown, "corrected")


def _plugins(audit: Audit) -> Outcome:
    study = audit.study
    if not study.plugins:
        return Outcome("the study has no code of its own.")
    for name, source in CANDIDATES.items():
        study.check_pins(source.file, Candidate.read(study, name, study.seal().hash).frozen.plugins, source.plugins)
    strategy = Strategy.read(study, study.seal()).frozen
    study.check_pins(at.STRATEGY, strategy.plugins, kinds_traded(strategy.book) if strategy.enabled else ())
    pinned = f"{some(study.plugins.hashes)} hold{'s' * (len(study.plugins.hashes) == 1)} the code that is on record"
    if not study.trusted:
        return Outcome(
            f"{pinned}. It was not run, so it was not checked for look-ahead, and the checks that need it are skipped. "
            "If you have read it and trust it, pass --trust, or trust=True to open_study.",
            "unchecked",
        )
    study.development(KINDS)
    return Outcome(f"{pinned}, and no plug-in was found to look ahead.")


def _seal(audit: Audit) -> Outcome:
    study, development = audit.study, audit.study.development()
    holdout = open_store(study / at.HOLDOUT, follows=development.seal.hash)
    for key in ("book", "costs"):  # format 1 sealed them, and an edit must not pass for a correction
        if getattr(development.seal.terms, key) not in (None, getattr(study.params, key)):
            raise IntegrityError(f"`{key}` in params.yaml has changed since the data was sealed. Run `dvc repro`.")
    if not (study / at.DATA).exists():
        raise IntegrityError(f"{at.DATA}/ is missing. Run `dvc pull`.")
    try:
        cut = cut_study(study)
        stores = {
            at.DEVELOPMENT: (development, cut.development, cut.quality),
            at.HOLDOUT: (holdout, cut.holdout, cut.holdout_quality),
        }
        faults = [
            f"{folder} is not what {at.DATA}/ and params.yaml give: it differs in {some(parts)}"
            for folder, (store, panel, quality) in stores.items()
            if (parts := _unlike(store, cut, panel, quality, audit.format_1))
        ]
    except DataError as error:
        faults = [str(error).rstrip(".")]
    if faults and not audit.format_1:
        raise IntegrityError(f"{faults[0]}.")
    passed = "both stores are intact, and are what the data and parameters give."
    first = "the checks below use the bars as they were sealed. Unless the data was edited, "
    return _outcome(" ".join([passed, *lookahead.warnings(development.seal.quality)]), faults, first)


def _unlike(store: Store, cut: Cut, fresh: Panel, quality: list[Finding], format_1: bool) -> list[str]:
    seal, stored = store.seal, store.panel
    grids = {"grids": (stored.grids, fresh.grids), "trading": (stored.trading, fresh.trading)}
    same = {
        "terms": seal.terms.model_copy(update={"book": None, "costs": None}) == cut.terms,
        "synthetic": seal.synthetic == cut.synthetic,
        "times": stored.times.equals(fresh.times),
        "universe": np.array_equal(stored.universe, fresh.universe),
        "quality": seal.quality == quality,
        **{key: getattr(stored, key) == getattr(fresh, key) for key in _FACTS},
        **{
            key: one.keys() == other.keys() and all(_close(one[name], other[name]) for name in one)
            for key, (one, other) in grids.items()
        },
    }
    unknown = ("quality", "trading", "causal_levels", "groups") if format_1 else ()
    return [key for key in same if not same[key] and key not in unknown]


def _close(one: Grid, other: Grid) -> bool:
    return one.shape == other.shape and np.allclose(one, other, 1e-6, 1e-9, equal_nan=True)


def _ledgers(audit: Audit) -> Outcome:
    study = audit.study
    seal, total = study.seal(), len(History(study).own_trials())
    for name, source in CANDIDATES.items():
        packets = Candidate.read(study, name, seal.hash).ledger()
        _replay(packets, source.protocol, source.ledger)
        total += len(packets)
    return Outcome(f"{plural(total, 'packet')} in four unbroken chains; each stage's keep to their routes and causes.")


def _replay(packets: list[Packet], protocol: Protocol, file: str) -> None:
    with closing(Ledger(protocol)) as ledger:
        for address, group in groupby(packets, lambda packet: packet.transaction):
            transaction = ledger.begin(address)
            transaction.packets += group
            try:
                (ledger.commit if transaction.packets[0].status == "committed" else ledger.roll_back)(transaction)
            except AquaError as error:
                raise IntegrityError(f"{file}: {error}") from None
        if ledger.packets != packets:
            raise IntegrityError(f"{file} has a transaction that is committed only in part.")


def _factors(audit: Audit) -> Outcome:
    count = plural(len(audit.mined.pool.factors), "factor")
    passed = f"the ledger gives the same {count}, weights, memory and development figures."
    return _outcome(passed, audit.compare_files(audit.mined.files))


def _research(audit: Audit) -> Outcome:
    study, store = audit.study, audit.study.development()
    research = Research(read_ledger(study / at.LEDGER))
    given, charter = read_inheritance(study / at.RESEARCH, store.through("valid")[0]), research.charter
    remedy = "Put it back as it was, or run `dvc repro`."
    # A library's formulas come after the user's, and may be among them.
    tested = [it.idea for it in research.assignments.values() if it.idea and not it.idea.origin.startswith(OUTSIDE)]
    own, others = tested[: len(given.ideas)], tested[len(given.ideas) :]
    if [it.formula for it in own] != [it.formula for it in given.ideas] or not all(it.source for it in others):
        files = f"{at.RESEARCH}/{FORMULAS}" + f" with {MEMORY}" * (study / at.RESEARCH / MEMORY).exists()
        raise IntegrityError(f"{files} does not hold the formulas that {at.LEDGER} was given. {remedy}")
    if (dict(given.beliefs), given.trials) != (charter.beliefs, charter.inherited_trials):
        raise IntegrityError(f"{at.RESEARCH}/{MEMORY} is not the memory that {at.LEDGER} started from. {remedy}")
    _check_proposals(study, research)
    read = {name for it in research.assignments.values() for name in it.readings if name.startswith("own/")}
    search = searches.finished("mine", store, read_ledger(study / at.LEDGER), run="")
    hashes = {it.readings for it in History(study).searches() if it.tried == search.tried and it.readings}
    if read - given.readings.keys() or (hashes and own_readings(given) not in hashes):
        raise IntegrityError(f"{at.RESEARCH}/{READINGS}/ is not what the search was given. {remedy}")
    passed = f"the search was given the {plural(len(own), 'formula')} and any memory in {at.RESEARCH}/."
    if not hashes and any(name.startswith("own/") for name in given.readings):
        return Outcome(f"{passed} The text of its readings is not on record.", "unchecked")
    return Outcome(passed)


def _check_proposals(study: at.StudyFolder, research: Research) -> None:
    ideas = [it.idea for it in research.assignments.values() if it.idea and it.idea.origin.startswith(OUTSIDE)]
    symbols = study.seal().symbols
    kept = [it.placed(research) for it in read_proposals(study / at.PROPOSALS["mine"], Proposed, symbols)]
    # The ledger's own parents stand, since a later node may have a lost parent's formula.
    same = {"mine": [dict(it, parent=0) for it in ideas] == [dict(it, parent=0) for it in kept]}
    if (study / at.TRAIN_LEDGER).exists():  # the check of the ledgers reports one that is missing
        diffs = Knowledge(read_ledger(study / at.TRAIN_LEDGER)).charter.submitted
        same["train"] = diffs == read_proposals(study / at.PROPOSALS["train"], Submission, symbols)
    for stage in (stage for stage in same if not same[stage]):
        raise IntegrityError(f"{at.PROPOSALS[stage]} does not hold the proposals that {stage} ran. Run `dvc repro`.")


def _trials(audit: Audit) -> Outcome:
    """Scores on record are measured again: those of the frozen factors, and as many others as is quick."""
    study = audit.study
    store, packets = study.development(), read_ledger(study / at.LEDGER)
    pooled = {factor.formula for factor in read_record(study / at.FACTORS, Factors).factors}
    trials = {
        packet.address: trial
        for packet in packets
        if packet.kind == Trial.kind
        if (trial := packet.read(Trial)).split == "train" or trial.horizon == store.seal.terms.label.horizon
    }
    # The draw follows from the ledger's own hash, so it is the same for every reader.
    count = min(max(_TRIAL_CELLS // store.panel.universe.size, _LEAST_TRIALS), len(trials))
    drawn = set(Random(packets[-1].hash).sample(list(trials), count))
    chosen = [address for address in trials if address in drawn or trials[address].formula in pooled]
    unrun = {it.name for it in store.panel.plugins.of(*IN_FORMULAS) if not it.code}
    skipped = {address for address in chosen if unrun.intersection(re.findall(r"\w+", trials[address].formula))}
    corrections = _measure(audit, store, {address: trials[address] for address in chosen if address not in skipped})
    if skipped:
        scored = f"{len(chosen) - len(skipped):,} of the search's {len(trials):,} were scored again"
        return Outcome(
            f"{scored}. Another {len(skipped):,} were skipped, since they need {some(sorted(unrun))}.", "unchecked"
        )
    passed = f"{len(chosen):,} of the search's {len(trials):,} were scored again, the frozen factors' among them."
    return _outcome(passed, corrections)


def _measure(audit: Audit, store: Store, trials: dict[str, Trial]) -> list[str]:
    evaluator, corrections = Evaluator(store, objective_of(audit.study.params.mine).aim), []
    with closing(Ledger(mine_messages.PROTOCOL)) as scratch:
        recorder = TrialRecorder(scratch.begin(SANDBOX), mine_messages.REVIEWER)
    for address, trial in sorted(trials.items(), key=lambda item: item[1].horizon):
        formula = evaluator.language.parse(trial.formula)
        if trial.horizon == evaluator.terms.label.horizon:
            again = evaluator.trial(recorder, formula, split="sample" if trial.sampled else trial.split)
        else:
            again = evaluator.at_horizon(recorder, formula, trial.horizon)
        stored, fresh = (it.model_dump(include={"ic", "t", "coverage", "sharpe"}) for it in (trial, again))
        corrections += audit.compare(f"{at.LEDGER}, packet {address}", stored, fresh)
    return corrections


def _model(audit: Audit) -> Outcome:
    trained = audit.trained
    corrections = audit.compare_files(trained.files)
    if not (best := trained.knowledge.winner):
        return _outcome("none was frozen, as the ledger says.", corrections)
    place = f"{at.TRAIN_LEDGER}, variant {best.number}"
    corrections += audit.compare(place, {"ic": best.ic}, {"ic": trained.metrics.valid.ic})
    passed = f"variant {best.number} is the ledger's winner, and its weights give the same development figures."
    return _outcome(passed, corrections)


def _portfolios(audit: Audit) -> Outcome:
    leapt, stored = audit.leapt, read_record(audit.study / at.PORTFOLIOS, Portfolios)
    corrections = audit.compare_files(leapt.files)
    # Corrected scores may choose other portfolios, but those that were chosen must be the ledger's.
    built = {(state.cycle, *state.holdings): state for state in leapt.course.portfolios}
    chosen = [built.get((it.cycle, *it.factors)) for it in stored.portfolios]
    states = [state for state in chosen if state]
    if (
        len({state.cycle for state in states}) != len(chosen)
        or len(chosen) != len(leapt.portfolios.portfolios)
        or stored.formulas != formulas_held(states)
        or [it.weights for it in stored.portfolios] != [it.composites["train"].weights for it in states]
    ):
        raise IntegrityError(f"{at.PORTFOLIOS} does not hold the portfolios that {at.LEAP_LEDGER} built.")
    return _outcome(
        f"the ledger gives the same {plural(len(chosen), 'portfolio')} and development figures.", corrections
    )


def _strategy(audit: Audit) -> Outcome:
    if audit.study.seal().format == 1:
        return Outcome("the study is from before the trade stage, and has none.")
    corrections, frozen = audit.compare_files(audit.traded.files), audit.traded.strategy
    passed = "the same recipe is frozen again, and refitting it gives the same development figures."
    passed = passed if frozen.recipe else "none was built, as the parameters and data say."
    return _outcome(passed, corrections, refitted=audit.refits_differ("trade"))


def _report(audit: Audit) -> Outcome:
    stored, fresh = report.read_report(audit.study), audit.reported.metrics
    if stored.format == 1 and not audit.format_1:
        raise IntegrityError(f"{at.REPORT_METRICS} has an earlier format than the data's seal. Run `dvc repro`.")
    corrections = audit.compare_files(audit.reported.files)
    undone = [claim for claim in stored.claims if claim not in fresh.claims]
    first = f"these claims no longer stand: {some(undone)}. " * bool(undone)
    return _outcome(
        "the holdout gives the same figures and verdicts.", corrections, first, audit.refits_differ("report")
    )


def _looks(audit: Audit) -> Outcome:
    stored, history = report.read_report(audit.study), History(audit.study)
    now, then = looks.tally(history, stored.look), stored.history
    if then is None:
        if not any(it.name == stored.look and it.format == 1 for it in history.looks()):
            raise IntegrityError(f"{at.REPORT_METRICS} has an earlier format than its look. Run `dvc repro`.")
        standing = audit.reported.metrics.allowing_for(now).claims
        said = f"{plural(now.looks, 'look')} on these dates, at {plural(now.candidates, 'candidate')} in all."
        if undone := [claim for claim in stored.claims if claim not in standing]:
            return Outcome(f"{said} These claims no longer stand: {some(undone)}. {_CORRECTED}", "corrected")
        return Outcome(f"{said} Allowing for that undoes no claim.")
    if undone := looks.lapsed(history, stored):
        raise IntegrityError(
            f"the report does not allow for every look and search, and these of its claims no longer stand: "
            f"{some(undone)}. {looks.UPDATE}"
        )
    counts = {key: (getattr(then, key), getattr(now, key)) for key in ("looks", "candidates", "trials", "variants")}
    if lost := [key for key, (counted, known) in counts.items() if known < counted]:
        raise IntegrityError(f"the history has lost {some(lost)} that the report counted. Restore it from git.")
    sentences = looks.statement(now)
    if later := [f"{known:,} {key}, not {counted:,}" for key, (counted, known) in counts.items() if known > counted]:
        sentences.append(f"The history has grown since the report, which undoes no claim: {'; '.join(later)}.")
    if lacking := [f"{file} has lost {plural(count, 'line')}" for file, count in history.uncommitted().items()]:
        sentences.append(f"{some(lacking)}, which still count.")
    return Outcome(" ".join(sentences + [looks.UPDATE] * bool(later or lacking)))


def _notebooks(audit: Audit) -> Outcome:
    study = audit.study
    stages = [stage for stage in STAGES if (study / executed_notebook(stage)).exists()]
    if not stages:
        return Outcome("the study has no executed notebook.")
    if audit.format_1:
        if "report" in stages:
            redrawing.check_earlier_report(study, report.read_report(study))
        return Outcome(
            f"an earlier version drew them, and only the verdict's figures were compared. {_CORRECTED}", "unchecked"
        )
    results: dict[str, object] = {"seal": study.development()}
    recomputed = {"mine": "mined", "train": "trained", "leap": "leapt", "trade": "traded", "report": "reported"}
    for stage, result in recomputed.items():
        with suppress(UntrustedError):
            results[stage] = getattr(audit, result)
    stages, skipped = [it for it in stages if it in results], [it for it in stages if it not in results]
    checked = redrawing.Notebooks(study, audit.exact)
    for stage in stages:
        checked.check(stage, results[stage], audit.refits_differ(stage))
    caveats = [
        f"{file} is its owner's own version"
        + f", and its cells {some(cells, 20)} were neither run nor checked" * bool(cells)
        + "."
        for file, cells in checked.own_cells.items()
    ]
    caveats += [
        f"{file} differs in its cells {some(cells, 20)}, as the strategy's refits on another CPU would make it."
        for file, cells in checked.refitted_cells.items()
    ]
    if skipped:
        caveats.append(f"Those of {some(skipped)} were skipped, since they need the study's plug-ins.")
    elif caveats:
        caveats.append(f"The recomputed verdict is: {headline(audit.reported.metrics)}")
    if not checked.pictures_agree():
        caveats.append(
            "The charts' data agree, but their pictures differ from those drawn here, as other fonts would "
            "make them. Read the live charts."
        )
    passed = f"{plural(checked.outputs, 'output')} in {plural(len(stages), 'notebook')} are what the results give."
    return Outcome(" ".join([*caveats, passed]), "unchecked" if caveats else "ok")


def _site(audit: Audit) -> Outcome:
    folder = audit.study / at.SITE
    if not (folder / publish.MANIFEST).exists() and not (folder / "index.html").exists():
        return Outcome("none is published here.")
    try:
        manifest = read_record(folder / publish.MANIFEST, publish.Manifest)
    except IntegrityError:
        raise IntegrityError(f"{at.SITE}/ has no sound {publish.MANIFEST}. Move it away, and publish again.") from None
    if audit.format_1:
        publish.check_ours(folder)
        return Outcome(
            f"an earlier version published it, and only its own hashes were checked. {_CORRECTED}", "unchecked"
        )
    if manifest.format == 1 and any(look.format == 1 for look in History(audit.study).looks()):
        publish.check_ours(folder)
        return Outcome(
            "an earlier version published it, and the study has been run since. `aqua-kit publish` replaces it.",
            "unchecked",
        )
    if publish.is_withdrawn(folder):
        return Outcome("it is withdrawn, and shows no claim.")
    if manifest.ran_plugins and not audit.study.trusted:
        publish.check_ours(folder)
        return Outcome("it was drawn with the study's plug-ins, so only its own hashes were checked.", "unchecked")
    count = redrawing.check_site(
        audit.study if manifest.ran_plugins else at.StudyFolder(audit.study.folder), manifest, audit.exact
    )
    return Outcome(f"its {plural(count, 'file')} are what these results and notebooks give.")


CHECKS: Mapping[str, Callable[[Audit], Outcome]] = MappingProxyType(
    {
        "plugins": _plugins,
        "seal": _seal,
        "ledgers": _ledgers,
        "factors": _factors,
        "research": _research,
        "trials": _trials,
        "model": _model,
        "portfolios": _portfolios,
        "strategy": _strategy,
        "report": _report,
        "looks": _looks,
        "notebooks": _notebooks,
        "site": _site,
    }
)
