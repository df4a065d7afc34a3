"""Recompute a study's claims from its data and ledgers. DVC's hashes play no part, since anyone can pin them again."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import groupby
from random import Random
from types import MappingProxyType
from typing import Any

import numpy as np

from aqua_kit.errors import AquaError, IntegrityError
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.ledger.routes import Protocol
from aqua_kit.market import lookahead
from aqua_kit.market.panel import Panel
from aqua_kit.market.reader import read_market
from aqua_kit.mining import messages as mine_messages
from aqua_kit.mining.frozen import Factors
from aqua_kit.pipeline import leap, looks, mine, report, train
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.candidates import CANDIDATES, Candidate
from aqua_kit.pipeline.seal import cut_market
from aqua_kit.sandbox.evaluator import Desk, Evaluator
from aqua_kit.sandbox.scores import SANDBOX, Trial
from aqua_kit.sandbox.store import Store, open_store
from aqua_kit.storage import Record, read_record
from aqua_kit.views.words import plural

IC_TOLERANCE, TOLERANCE, STRATEGY_TOLERANCE = 2e-5, 1e-3, 2e-2
"""Absolute: for ICs and weights, for other figures, and for sums that a last digit can move by a trade."""
_TRIAL_CELLS, _LEAST_TRIALS = 200_000_000, 100


def verify(study: at.Study) -> Iterator[str]:
    """Yields each check as it passes, and raises at the first that fails."""
    for name, check in CHECKS.items():
        try:
            yield f"{name}: {check(study)}"
        except AquaError as error:
            version = " The study was run with another version of aqua-kit." * looks.by_other_code(study)
            raise IntegrityError(f"FAILED {name}: {error}{version}") from None


def _seal(study: at.Study) -> str:
    development = study.development()
    holdout = open_store(study / at.HOLDOUT, follows=development.seal.hash)
    if not (study / at.DATA).exists():
        raise IntegrityError(f"{at.DATA}/ is missing. Run `dvc pull`.")
    cut = cut_market(read_market(study / at.DATA), study.params)
    stores = {at.DEVELOPMENT: (development, cut.development), at.HOLDOUT: (holdout, cut.holdout)}
    for folder, (store, panel) in stores.items():
        if (store.seal.terms, store.seal.synthetic) != (cut.terms, cut.synthetic) or not _same(store.panel, panel):
            raise IntegrityError(f"{folder} is not what {at.DATA}/ and params.yaml give.")
    passed = "both stores are intact, and are what the data and parameters give."
    return " ".join([passed, *lookahead.warnings(development.seal.quality)])


def _same(stored: Panel, fresh: Panel) -> bool:
    return (
        stored.times.equals(fresh.times)
        and all(
            getattr(stored, key) == getattr(fresh, key) for key in ("symbols", "sectors", "price_limits", "calendar")
        )
        and np.array_equal(stored.universe, fresh.universe)
        and stored.fields == fresh.fields
        and all(np.allclose(stored.grids[f], fresh.grids[f], 1e-6, 1e-9, equal_nan=True) for f in stored.fields)
    )


def _ledgers(study: at.Study) -> str:
    seal, total = study.seal(), len(read_ledger(study / at.TRIALS))
    for name, source in CANDIDATES.items():
        packets = Candidate.read(study, name, seal.hash).ledger()
        _replay(packets, source.protocol, source.ledger)
        total += len(packets)
    return f"{plural(total, 'packet')} in four unbroken chains; each stage's keep to their routes and causes."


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


def _factors(study: at.Study) -> str:
    mined = mine.refreeze(study)
    _check(study, mined.files)
    return (
        f"the ledger gives the same {plural(len(mined.pool.factors), 'factor')}, weights, memory and development "
        "figures."
    )


def _trials(study: at.Study) -> str:
    """Scores on record are measured again: those of the frozen factors, and as many others as is quick."""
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
    _measure(store, study.params.mine.residual, {address: trials[address] for address in chosen})
    return f"{len(chosen):,} of the search's {len(trials):,} were scored again, the frozen factors' among them."


def _measure(store: Store, residual: bool, trials: dict[str, Trial]) -> None:
    evaluator = Evaluator(store, residual)
    with closing(Ledger(mine_messages.PROTOCOL)) as scratch:
        desk = Desk(scratch.begin(SANDBOX), mine_messages.REVIEWER)
    for address, trial in sorted(trials.items(), key=lambda item: item[1].horizon):
        formula = evaluator.language.parse(trial.formula)
        if trial.horizon == evaluator.terms.label.horizon:
            again = evaluator.trial(desk, formula, split=trial.split)
        else:
            again = evaluator.at_horizon(desk, formula, trial.horizon)
        stored, fresh = (it.model_dump(include={"ic", "t", "coverage", "sharpe"}) for it in (trial, again))
        _compare(stored, fresh, f"{at.LEDGER}, packet {address}")


def _model(study: at.Study) -> str:
    trained = train.refreeze(study)
    _check(study, trained.files)
    if not (best := trained.knowledge.winner):
        return "none was frozen, as the ledger says."
    _compare({"ic": best.ic}, {"ic": trained.metrics.valid.ic}, f"{at.TRAIN_LEDGER}, variant {best.number}")
    return f"variant {best.number} is the ledger's winner, and its weights give the same development figures."


def _portfolios(study: at.Study) -> str:
    leapt = leap.refreeze(study)
    _check(study, leapt.files)
    return f"the ledger gives the same {plural(len(leapt.portfolios.portfolios), 'portfolio')} and development figures."


def _report(study: at.Study) -> str:
    result = report.recompute(study)
    _check(study, result.files)
    since = read_ledger(study / at.TRIALS)[-1].hash != result.metrics.own_trials
    return "the holdout gives the same figures and verdicts." + " Trials were made by hand since then." * since


def _check(study: at.Study, records: dict[str, Record]) -> None:
    for file, fresh in records.items():
        stored, again = read_record(study / file, type(fresh)), fresh.model_dump(mode="json")
        figures = file.endswith("metrics.json")  # one that a later version added is no claim of this study's
        claims = stored.model_dump(mode="json", exclude_unset=figures)
        _compare(claims, _only(again, claims) if figures else again, file)


def _only(fresh: Any, stored: Any) -> Any:
    """`fresh` without the keys that `stored` lacks."""
    if isinstance(fresh, dict) and isinstance(stored, dict):
        return {key: _only(value, stored[key]) for key, value in fresh.items() if key in stored}
    if isinstance(fresh, list) and isinstance(stored, list) and len(fresh) == len(stored):
        return list(map(_only, fresh, stored))
    return fresh


def _compare(stored: Any, fresh: Any, file: str, path: tuple[str, ...] = ()) -> None:
    if isinstance(stored, dict) and isinstance(fresh, dict) and stored.keys() == fresh.keys():
        for key in stored:
            _compare(stored[key], fresh[key], file, (*path, key))
    elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        for place in range(len(stored)):
            _compare(stored[place], fresh[place], file, (*path, str(place)))
    elif stored != fresh and not (type(stored) is type(fresh) is float and abs(stored - fresh) <= _allowed(path)):
        raise IntegrityError(f"{file}: {'.'.join(path)} is {_brief(stored)}, but recomputing gives {_brief(fresh)}.")


def _allowed(path: tuple[str, ...]) -> float:
    if "strategy" in path or "points" in path:
        return STRATEGY_TOLERANCE
    fine = path[-1] in ("weight", "ic", "rank_ic", "timing_ic", "ts_ic", "r2", "train_ic", "valid_ic")
    return IC_TOLERANCE if fine else TOLERANCE


def _brief(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else repr(value)[:200]


CHECKS: Mapping[str, Callable[[at.Study], str]] = MappingProxyType(
    {
        "seal": _seal,
        "ledgers": _ledgers,
        "factors": _factors,
        "trials": _trials,
        "model": _model,
        "portfolios": _portfolios,
        "report": _report,
        "looks": lambda study: " ".join(looks.statement(study)),
    }
)
