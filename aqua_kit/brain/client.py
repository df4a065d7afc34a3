"""Questions for BRAIN. Each is answered from the record if it is there, else by the service."""

import re
import threading
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from aqua_kit.brain.record import Body, Recorder
from aqua_kit.brain.replies import ALPHA_ID, Checked, Correlations, DailyPnl, Details, Outcome, Shape, YearlyStats, read
from aqua_kit.brain.session import Session
from aqua_kit.errors import SettingsError
from aqua_kit.portfolio.alphas import Check

AT_ONCE = 3
"""Simulations that an account may have running."""

Occasion = Literal["search", "review", "now"]
"""A question is asked once for the search and once for its review. `now` always asks, and keeps the latest reply."""


class Client:
    """Threads may share it. Nothing here submits."""

    def __init__(self, folder: Path):
        self.session, self.recorder = Session(), Recorder(folder)
        self._running = threading.Semaphore(AT_ONCE)

    def simulate(self, code: str, settings: dict[str, Any]) -> Outcome:
        content = {"type": "REGULAR", "settings": settings, "regular": code}
        body = self.recorder.recall({"ask": "simulation"} | content, lambda: self._simulate(content))
        self.recorder.forget({"ask": "started"} | content)
        return read(Outcome, body, "/simulations")

    def details(self, alpha: str, occasion: Occasion = "search") -> Details:
        return self._get(Details, alpha, "", occasion)

    def checks(self, alpha: str, occasion: Occasion = "search") -> list[Check]:
        """Once one has failed, those that depend on it stay PENDING for good, so that is not waited out."""
        return self._get(Checked, alpha, "/check", occasion).checks

    def correlations(self, alpha: str, occasion: Occasion = "search") -> pd.DataFrame:
        """With the account's submitted alphas, the closest first."""
        table = self._get(Correlations, alpha, "/correlations/self", occasion).table
        return table.sort_values("correlation", ascending=False)

    def daily_pnl(self, alpha: str) -> pd.Series:
        table = self._get(DailyPnl, alpha, "/recordsets/daily-pnl", "search").table
        return pd.to_numeric(table.drop_duplicates("date").set_index("date")["pnl"], errors="coerce")

    def yearly_fitness(self, alpha: str) -> list[float]:
        table = self._get(YearlyStats, alpha, "/recordsets/yearly-stats", "search").table
        return list(pd.to_numeric(table["fitness"], errors="coerce").dropna().astype(float))

    def _simulate(self, content: Body) -> Body:
        """Where it runs is on record at once, so that a run which is killed waits for it instead of paying again."""
        started = {"ask": "started"} | content
        with self._running:
            if earlier := self.recorder.find(started):
                response = self.session.ask("GET", "/" + str(earlier.get("location")).lstrip("/"), also=(404,))
                if response.status != 404:
                    return self._sound(Outcome, response.body, "/simulations")
            location = self.session.ask("POST", "/simulations", content).location
            if location == "/":
                raise self.session.stop("BRAIN took a simulation and gave no Location. Its interface may have changed.")
            self.recorder.keep(started, {"location": location})
            return self._sound(Outcome, self.session.ask("GET", location).body, location)

    def _get(self, shape: type[Shape], alpha: str, part: str, occasion: Occasion) -> Shape:
        path = path_of(alpha) + part
        request = {"ask": part.rpartition("/")[2] or "alpha", "path": path, "occasion": occasion}

        def ask() -> Body:
            return self._sound(shape, self.session.ask("GET", path).body, path)

        body = self.recorder.keep(request, ask()) if occasion == "now" else self.recorder.recall(request, ask)
        return read(shape, body, path)

    @staticmethod
    def _sound(shape: type[Shape], body: Body | None, path: str) -> Body:
        """A reply that can't be read stays off the record, where it would be replayed for ever."""
        read(shape, body, path)
        return body or {}


def path_of(alpha: str) -> str:
    if not re.fullmatch(ALPHA_ID, alpha):
        raise SettingsError(f"{alpha[:80]!r} is not an alpha's id. `aqua-kit brain simulate --remote` prints one.")
    return f"/alphas/{alpha}"
