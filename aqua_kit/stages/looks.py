"""Count the looks at the holdout, and correct a report's claims for every look and search in the study's history."""

import hashlib
from datetime import datetime

import numpy as np
import pandas as pd

from aqua_kit.errors import IntegrityError
from aqua_kit.findings import ReportMetrics, Tally
from aqua_kit.metrics.significance import LEVEL
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History, Look
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.sandbox.store import Store
from aqua_kit.stages import searches
from aqua_kit.stages.candidates import Candidate
from aqua_kit.stages.strategy import Strategy
from aqua_kit.storage import digest
from aqua_kit.views.formatting import plural

UPDATE = "Run `dvc repro`, or if that does nothing, `dvc repro --force --single-item report`."
_CHUNK = 4_000_000


def look_at(whole: Store, strategy: Strategy) -> Look:
    """Other bars on the same dates make another look, or a holdout could be cleaned until it gave a claim."""
    holdout = whole.panel.bars(whole.through("holdout")[1])
    first, last = (time.isoformat(" ") for time in holdout.times[[0, -1]])
    bars = hashlib.sha256()
    step = max(_CHUNK // len(holdout.symbols), 1)
    for grid in (holdout.universe, *(holdout.grids[name] for name in sorted(holdout.grids))):
        for rows in (grid[start : start + step] for start in range(0, len(grid), step)):
            # A missing value has many bit patterns.
            bars.update(np.where(np.isnan(rows), np.float32(np.inf), rows).tobytes())
    traded = whole.backtester
    terms = [it.model_dump(mode="json", exclude_defaults=True) for it in (traded.label, traded.book, traded.costs)]
    setting = [first, last, bars.hexdigest(), holdout.symbols, terms]
    frozen: list[Strategy | Candidate] = [strategy, *strategy.candidates.values()]
    judged = [digest([setting, it.recipe]) for it in frozen if it.size]
    # The other candidates claim no more than a strategy that trades, so they take none of the level.
    return Look(name=digest([setting, judged]), first=first, last=last, candidates=judged[: strategy.size or None])


def verdict_end(history: History, first_bar: pd.Timestamp) -> str | None:
    """The last bar of the first look at a holdout that starts at this bar. Later bars are live."""
    return min((it.last for it in history.own_looks() if it.first == first_bar.isoformat(" ")), default=None)


def tally(history: History, name: str) -> Tally:
    """The looks, candidates and trials that the look of this name must be corrected for."""
    looks, runs = history.looks(), history.searches()
    if (own := next((look for look in looks if look.name == name), None)) is None:
        raise IntegrityError(f"{at.LOOKS} lacks the look that made the report. Restore it from git.")
    shared = [it for it in looks if not is_before(it.last, own.first) and not is_before(own.last, it.first)]
    # Format 1 kept no searches, but each of its looks followed one on the bars before it.
    ends = [it.until for it in runs if not is_before(own.last, it.first)] + [it.first for it in looks if it.format == 1]
    seen = [end for end in ends if is_before(own.first, end)]
    return Tally(
        looks=len({(it.name, *it.candidates) for it in shared}),
        # A look at no candidate still shows the libraries' figures.
        candidates=len({candidate for it in shared for candidate in it.candidates or [it.name]}),
        trials=searches.formula_trials(runs) + len(trials_in(history.own_trials())),
        variants=searches.model_variants(runs),
        searched_until=max(seen, default=None),
    )


def is_before(one: str, other: str) -> bool:
    """By the market's own clock, if either has no time zone."""
    early, late = datetime.fromisoformat(one), datetime.fromisoformat(other)
    return early < late if early.tzinfo and late.tzinfo else early.replace(tzinfo=None) < late.replace(tzinfo=None)


def lapsed(history: History, metrics: ReportMetrics) -> list[str]:
    """The claims of a stored report that the history does not support."""
    standing = metrics.allowing_for(tally(history, metrics.look)).claims
    return [claim for claim in metrics.claims if claim not in standing]


def statement(counted: Tally) -> list[str]:
    if counted.looks == 1:
        sentences = [
            "The holdout has had 1 look" + ("." if counted.searched_until else ", so the verdict stands as stated.")
        ]
    else:
        sentences = [
            f"The holdout's dates have had {counted.looks} looks, at {plural(counted.candidates, 'candidate')} in "
            f"all. The verdict corrects for them all: a claim needs a p-value under {LEVEL / counted.candidates:.2g}."
        ]
    if counted.searched_until:
        start = counted.searched_until.partition(" 00:00:00")[0]
        sentences.append(
            f"No claim is made, because this study has searched on bars before {start}, and some of them are now in "
            f'the holdout. Set splits.holdout to "{start}" or later, for a holdout that no search has seen.'
        )
    return sentences
