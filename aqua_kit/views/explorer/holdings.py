"""What a book holds at a chosen date."""

import ipywidgets as w
import numpy as np
import pandas as pd

from aqua_kit.errors import SettingsError
from aqua_kit.forecast.recipe import bars_through
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.views.explorer.widgets import Cell, Column, Listing, notice, number, reporting


class Holdings(w.VBox):
    def __init__(self, panel: Panel, signal: Grid):
        self._panel, self._signal, last = panel, signal, len(panel.times) - 1
        self._weights: Grid | None = None
        self.bar = w.IntSlider(value=last, max=last, readout=False, layout={"flex": "1 1 120px", "width": "auto"})
        self.date = w.Text(self._stamp(last), description="Holdings on", continuous_update=False)
        self.about = w.HTML()
        self.listing = Listing(
            "aqua-positions",
            [
                Column("Symbol", "minmax(5em, 1fr)", "text"),
                *[Column("Sector", "minmax(5em, 1.4fr)", "text")] * panel.has_sectors,
                Column("Weight", "5.2em", about="The target, as a share of capital"),
                Column("Change", "5.2em", about="From the bar before"),
                Column("Signal", "5.6em", about="The forecast or factor score behind the weight"),
            ],
        )
        self.bar.observe(lambda _: self._list(), "value")
        self.date.observe(lambda change: self._go_to(change.new), "value")
        super().__init__([w.HBox([self.date, self.bar]), self.about, self.listing])
        self.add_class("aqua-holdings")

    def show(self, weights: Grid) -> None:
        self._weights = weights
        self._list()

    def _go_to(self, text: str) -> None:
        """The last bar at or before a typed date."""
        if text == self._stamp(self.bar.value):
            return
        times = self._panel.times
        span = f"Development runs from {self._stamp(0)} to {self._stamp(-1)}."
        with reporting(self.about):
            try:
                if pd.isna(day := pd.Timestamp(text)):
                    raise ValueError(text)
                bar = bars_through(text, times) - 1
            except (ValueError, OverflowError):
                raise SettingsError(f"{text!r} is not a date. {span}") from None
            if bar < 0 or day.date() > times[-1].date():
                raise SettingsError(f"There is no bar on {text} here. {span} The holdout is never shown.")
            if bar == self.bar.value:
                self._list()  # the slider stays, and the typed text must still give way to the bar's own date
            else:
                self.bar.value = bar

    def _list(self) -> None:
        assert self._weights is not None
        bar, panel = self.bar.value, self._panel
        now = self._weights[bar]
        change = now - self._weights[bar - 1] if bar else now

        def cells(j: int) -> list[Cell]:
            return [
                panel.symbols[j],
                *([panel.sectors[j] or ""] if panel.has_sectors else []),
                number(now[j], "+.2%"),
                number(change[j], "+z.2%"),
                number(self._signal[bar, j], "+.4f"),
            ]

        self.listing.show({int(j): cells(j) for j in np.argsort(-now, kind="stable") if now[j] or change[j]})
        self.date.value = self._stamp(bar)
        self.about.value = notice(
            f"{(now > 0).sum():,} long and {(now < 0).sum():,} short, with a gross exposure of {abs(now).sum():.0%} "
            f"and a net of {now.sum():z.0%}. These targets are set at this bar's close."
            if now.any()
            else "The book is empty at this bar."
        )

    def _stamp(self, bar: int) -> str:
        return self._panel.calendar.stamp(self._panel.times[bar])
