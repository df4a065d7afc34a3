"""The report stage: the one look at the holdout."""

from dataclasses import dataclass

import numpy as np

from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.chain import bodies, read_ledger
from aqua_kit.mining.frozen import Factors
from aqua_kit.mining.messages import Charter
from aqua_kit.pipeline import study as at
from aqua_kit.sandbox.figures import figure
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import Judgement, judge
from aqua_kit.sandbox.scores import Trial, trials_in
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.verdict import Verdict, passes
from aqua_kit.scoring.overfitting import deflate, expected_best_sharpe
from aqua_kit.storage import Record, read_record, write_record


class ReportMetrics(Record):
    format: int = 1
    factors: Verdict


_CANDIDATES = len(ReportMetrics.model_fields) - 1


@dataclass(frozen=True)
class Report:
    seal: Seal
    charter: Charter
    pool: Factors
    verdict: Verdict
    judgements: dict[Split, Judgement]


def report(folder: str) -> Report:
    study = at.Study(folder)
    development, pool, packets = (
        study.development(),
        read_record(study / at.FACTORS, Factors),
        read_ledger(study / at.LEDGER),
    )
    if pool.seal != development.seal.hash or [pool.ledger] != [packet.hash for packet in packets[-1:]]:
        raise IntegrityError(f"{at.FACTORS} was frozen from other data or another ledger. Run `dvc repro`.")
    [charter] = bodies(packets, Charter)
    trials = trials_in(packets + read_ledger(study / at.TRIALS))

    whole = open_holdout(study / at.HOLDOUT, development)
    signal = pool.signal(whole.panel)
    splits: tuple[Split, ...] = (*DEVELOPMENT, "holdout")
    judgements = {split: judge(signal, whole, split) for split in splits}

    # Either sign of a formula would have done, so the trials' Sharpes are taken to vary about zero.
    on_train = [trial.sharpe**2 for trial in trials if trial.split == "train"]
    count = len(trials) + charter.inherited_trials
    chance = expected_best_sharpe(count, float(np.mean(on_train))) if on_train else np.nan
    hurdle = chance / np.sqrt(whole.panel.calendar.bars_per_year)
    holdout, best = judgements["holdout"].performance, _best_factor(pool, trials, development)
    verdict = Verdict(
        **holdout.model_dump(),
        predictive=passes(holdout.ic_p_value, _CANDIDATES),
        profitable=passes(holdout.net_p_value, _CANDIDATES),
        trials=count,
        chance_sharpe=figure(chance),
        best_factor_sharpe=best.performance.sharpe_gross if best else None,
        deflated_sharpe=figure(deflate(best.book.gross, hurdle)) if best else None,
        synthetic=development.seal.synthetic,
    )
    write_record(study / at.REPORT_METRICS, ReportMetrics(factors=verdict))
    return Report(development.seal, charter, pool, verdict, judgements)


def _best_factor(pool: Factors, trials: list[Trial], development: Store) -> Judgement | None:
    """On train, the factor whose trial had the highest Sharpe."""
    horizon = development.seal.terms.label.horizon
    sharpes = {trial.formula: trial.sharpe for trial in trials if (trial.split, trial.horizon) == ("train", horizon)}
    if not pool.factors:
        return None
    best = max(pool.factors, key=lambda factor: sharpes[factor.formula]).model_copy(update={"weight": 1.0})
    return judge(
        pool.model_copy(update={"factors": [best]}).signal(development.through("train")[0]), development, "train"
    )
