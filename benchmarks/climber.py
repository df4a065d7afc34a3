"""How often does an agent that climbs on valid's feedback get a claim in a market with nothing to find?

    python -m benchmarks.climber OUT

A script works through the door alone, and spends its whole budget of scores on valid. There is no built-in search.
The pool is then judged on the holdout as the only candidate, so it has the whole 5%, and no strategy can stand aside.
Each market's result is kept in OUT, so the command resumes.
"""

import argparse
import tempfile
from pathlib import Path
from random import Random

import pandas as pd

import aqua_kit as aq
from aqua_kit.evidence.trials import start_trials
from aqua_kit.market.reading.reader import read_market
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from benchmarks.nulls import KINDS, null_market
from benchmarks.repeats import kept, print_table, share, shown
from benchmarks.searches import params_for, verdict_on

_SERIES = ["returns", "ts_delta(high / low, 1)", "ts_delta(log(volume), 1)", "open / ts_delay(close, 1)"]
_LAGS, _TERMS = 40, 15


def climb(study, rng):
    """Sums of whatever scored well on both train and valid, grown while valid's figure does not fall."""
    budget = study.ask("brief")["budget_left"]["valid_scores"]
    terms = [f"rank(ts_delay({it}, {lag}))" for it in _SERIES for lag in range(_LAGS)]
    scores = study.evaluate(rng.sample(terms, budget * 3 // 4)).dropna(subset=["gain_t", "valid_gain_t"])
    scores["both"] = scores.gain_t + scores.valid_gain_t
    agreeing = scores.query("gain_t * valid_gain_t > 0").sort_values("both", key=abs, ascending=False, kind="stable")
    total, best, size, parent = "", 0, 0, None
    for term, both in agreeing["both"].head(budget // 4).items():
        trial = f"{total} {'+' if both > 0 else '-'} {term}"
        if (t := study.evaluate(trial)["valid_gain_t"].iloc[0]) >= best:
            total, best, size = trial, t, size + 1
        if size == _TERMS:
            parent, total, best, size = _propose(study, total, parent), "", 0, 0
    if total:
        _propose(study, total, parent)


def _propose(study, formula, parent):
    idea = {"hypothesis": "It scores well on valid.", "formula": formula, "parent": parent}
    return study.propose(idea, origin="climber")["name"].iloc[0]


def climbed(kind, seed, symbols=30, bars=1_000, **settings):
    frame = null_market(kind, seed, symbols, bars)
    own = {"label": {"horizon": 1}, "mine": {"runs": 1, "pipelines": 0}}
    params = params_for(read_market(frame), seed=seed, workers=1, **own | settings)
    with tempfile.TemporaryDirectory() as folder:
        study = at.StudyFolder(folder)
        (study / at.DATA).mkdir()
        frame.to_parquet(study / at.DATA / "bars.parquet")
        (study / "params.yaml").write_text(params.text(), encoding="utf-8")
        start_trials(study / at.TRIALS)
        seal(folder)
        climb(aq.open_study(folder), Random(seed))
        mined, development = mine(folder), study.development()
        whole, pool = open_holdout(study / at.HOLDOUT, development), mined.pool
        verdict = verdict_on(pool.signal, pool.forecaster().formulas(whole.panel), development, whole)
    return {
        "claim": verdict.predictive or verdict.profitable,
        "factors": len(pool.factors),
        "valid_ic": mined.metrics.valid.ic,
        "holdout_ic": verdict.ic,
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--markets", type=int, default=70, help="they take turns over the kinds of null market")
    args = parser.parse_args(arguments)
    kinds = [*KINDS] * args.markets
    frame = pd.DataFrame(kept(args.out / f"{seed}.json", climbed, kinds[seed], seed) for seed in range(args.markets))
    ics = [shown(frame[key].dropna(), 4) for key in ("valid_ic", "holdout_ic")]
    row = [len(frame), (frame.factors > 0).sum(), *ics]
    columns = ["Markets", "With a pool", "IC on valid", "IC on the holdout", "Any claim"]
    print_table(columns, [[*row, share(frame.claim)]])


if __name__ == "__main__":
    main()
