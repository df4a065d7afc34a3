"""The only code that handles holdout bars: cutting them off, and joining them on again for the report."""

from dataclasses import dataclass
from pathlib import Path

from aqua_kit.errors import DataError, SettingsError
from aqua_kit.market.calendar import moment
from aqua_kit.market.lookahead import look_ahead
from aqua_kit.market.panel import Panel
from aqua_kit.market.quality import Finding, quality_report
from aqua_kit.market.reading.reader import Market
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.labels import Label, forward_returns
from aqua_kit.metrics.target import Method
from aqua_kit.sandbox.splits import DEVELOPMENT, Splits
from aqua_kit.sandbox.store import Store, Terms, open_store, write_store


@dataclass(frozen=True)
class Cut:
    """A market checked and cut in two, ready to seal."""

    development: Panel
    holdout: Panel
    terms: Terms
    quality: list[Finding]
    """The quality findings of the development bars only, since agents see them."""
    holdout_quality: list[Finding]
    synthetic: bool

    def seal(self, development: Path, holdout: Path) -> Store:
        seal = write_store(development, self.development, self.terms, self.synthetic, self.quality)
        write_store(holdout, self.holdout, self.terms, self.synthetic, self.holdout_quality, follows=seal.hash)
        return Store(seal, self.development)


@dataclass(frozen=True)
class Panels:
    """Two panels, up to the holdout and to its end. Both are cleaned by rules fitted before the holdout."""

    development: Panel
    whole: Panel
    quality: list[Finding]
    holdout_quality: list[Finding]
    synthetic: bool

    @classmethod
    def of(cls, market: Market, holdout: str) -> "Panels":
        """Cut the rows first and clean them after, so that nothing in the development panel depends on the holdout."""
        early = market.before(holdout)
        if not len(early.rows):
            raise DataError(f"Too little history: the data has no bar before splits.holdout, {holdout}.")
        rules = early.rules()
        times = rules.clock.bars(market.rows).kept
        boundary = moment(holdout, times)
        starts = rules.clock.coarse(times[len(rules.clock.bars(early.rows).kept) :][:1])
        if (starts < boundary).any():
            raise SettingsError(
                f"splits.holdout is {holdout}, which falls inside a resampled bar, so that bar would mix in holdout "
                f'data. Move it to that bar\'s start, "{starts[0].isoformat(" ")}".'
            )
        development, whole = early.panel(rules), market.panel(rules)
        start = len(development.times)
        later = quality_report(market.rows, rules, whole, start) if start < len(whole.times) else []
        return cls(development, whole, quality_report(early.rows, rules, development), later, market.synthetic)


def cut(panels: Panels, splits: Splits, label: Label) -> Cut:
    development, whole = panels.development, panels.whole
    label.check(development)
    for split in (*DEVELOPMENT, "holdout"):
        splits.check_length(split, whole.times, label)

    train = development.bars(*splits.span("train", development.times))
    labelled = (forward_returns(train, label) > -2).sum(axis=1)
    if not labelled.any():
        remedy = "Shorten label.horizon, or set label.overnight." if train.calendar.has_hours else "Check the volumes."
        raise DataError(f"No bar of train has a label: none can be traded and held for {label.horizon} bars. {remedy}")
    bars_labelled, bars_wide = (labelled > 0).sum(), (labelled >= MIN_PAIRS).sum()
    method: Method = "rank_ic" if bars_wide >= bars_labelled / 2 else "timing_ic"
    terms = Terms(splits=splits, label=label, method=method)
    valid_start, holdout_start = splits.span("train", whole.times)[1], splits.span("test", whole.times)[1]
    # A leak may begin at any date. The holdout alone shows a late one, and a longer span a faint one.
    later = look_ahead(whole, label.reach, holdout_start, valid_start)
    # Agents see what is found in development, so that screen reads train alone.
    quality = [*look_ahead(train, label.reach), *panels.quality]
    holdout = whole.bars(holdout_start)
    return Cut(development, holdout, terms, quality, [*later, *panels.holdout_quality], panels.synthetic)


def open_holdout(folder: Path, development: Store) -> Store:
    """The holdout, with the development bars before it as history."""
    holdout = open_store(folder, follows=development.seal.hash)
    return Store(holdout.seal, development.panel.followed_by(holdout.panel), development.trading)
