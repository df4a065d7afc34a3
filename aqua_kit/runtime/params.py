"""`params.yaml`: its schema, its defaults for a market, and its text."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.llm.settings import POLICY, Llm
from aqua_kit.agents.models.settings import Training
from aqua_kit.errors import SettingsError
from aqua_kit.market.calendar import DAY
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import method_for
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.trading import Trading
from aqua_kit.storage import Record, parse_yaml

_MAX_THREADS = 1_024
_SCHEDULER = re.compile(r"(?:tcp|tls)://(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", re.ASCII)


class DoorBudget(Record):
    """No stage reads it, so raising it reruns nothing."""

    valid_scores: StrictInt = Field(
        200, ge=0, description="Most formulas that `aqua-kit eval` and `study.evaluate` may score on valid, in total"
    )
    proposals: StrictInt = Field(
        200, ge=0, description="Most formulas that you or an outside agent may propose to the search, in total"
    )
    diffs: StrictInt = Field(
        20, ge=0, description="Most changes to the network's config that may be proposed, in total"
    )


class Params(Record):
    format: Literal[1, 2] = 2
    seed: StrictInt = Field(0, description="Random seed. The same seed, data and parameters give the same results")
    workers: int | str = Field(
        2, description="Number of threads, or a Dask scheduler as tcp://HOST:PORT. It changes speed, never results"
    )
    splits: Splits = Field(description="Dates that divide the data into train, valid, test and holdout, in that order")
    label: Label = Field(
        Label(), description="The forward return that signals predict. A bar is one time step of the data"
    )
    book: Book = Field(Book(), description="How a signal becomes positions. Weights are fractions of capital")
    costs: Costs = Field(Costs(), description="Trading costs, which the backtest charges and the optimiser allows for")
    mine: Mining = Field(
        Mining(),
        description="The factor search. A formula's gain is its partial IC, given the pool of factors kept so far",
    )
    train: Training = Field(
        Training(), description="The neural network that forecasts returns, and the search over its config"
    )
    leap: Leaping = Field(
        Leaping(),
        description="A second search, which adds factors to the pool. A leap tries several cycles' work in one step",
    )
    trade: Trading = Field(Trading(), description="The final strategy, which combines the factors and the network")
    door: DoorBudget = Field(
        DoorBudget(), description="Budgets for your own ideas and outside agents', which limit overfitting to valid"
    )
    llm: Llm = Field(Llm(), description="Language models. None is used until a key under `roles` names one")

    @field_validator("workers", mode="before")
    @classmethod
    def _is_a_count_or_an_address(cls, workers: object) -> object:
        if type(workers) is int and 1 <= workers <= _MAX_THREADS:
            return workers
        if isinstance(workers, str) and (address := _SCHEDULER.fullmatch(workers)) and 0 < int(address[1]) < 2**16:
            return workers
        raise ValueError(
            f"It should be a whole number of threads from 1 to {_MAX_THREADS:,}, or a Dask scheduler's address, "
            "as in tcp://127.0.0.1:8786"
        )

    @model_validator(mode="after")
    def _roles_have_models(self) -> Self:
        for stage in ("mine", "train", "leap"):
            for role, player in getattr(self, stage).roles:
                if player != POLICY and player not in self.llm.models:
                    raise ValueError(
                        f"{stage}.roles.{role} is {player!r}, which is neither `policy` nor a name under llm.models"
                    )
        return self

    @property
    def threads(self) -> int:
        """For work that stays on this machine."""
        return self.workers if isinstance(self.workers, int) else 1

    def text(self) -> str:
        """YAML, with each key's meaning beside it."""
        return "\n".join(_lines(self, "")) + "\n"


def _lines(record: Record, indent: str) -> Iterator[str]:
    values = record.model_dump(mode="json")
    for key, field in type(record).model_fields.items():
        is_block = isinstance(block := getattr(record, key), Record)
        # JSON is YAML, and it quotes the dates, which DVC needs.
        line = f"{indent}{key}:" + ("" if is_block else f" {json.dumps(values[key], ensure_ascii=False)}")
        if is_block and not indent:
            yield ""
        yield f"{line:<32}  # {field.description}" if field.description else line
        if is_block:
            yield from _lines(block, indent + "  ")


def defaults_for(development: Panel) -> dict[str, Any]:
    """A label, book and costs that suit a market's bar size and width, and the network that a new study starts from."""
    calendar = development.calendar
    if calendar.intraday:
        horizon = min(max(round(1_800 / calendar.bar_seconds), 1), 60)
    else:
        horizon = 5 if calendar.bar_seconds == DAY else 1
    label = {"horizon": horizon, "overnight": calendar.has_hours and calendar.bars_per_day < 2 * (horizon + 1)}
    reference = Backtester.default_for(development, Label(), method_for(len(development.symbols)))
    book, costs = (it.model_dump(exclude_unset=True) for it in (reference.book, reference.costs))
    return {"label": label, "book": book | {"weighting": "optimal"}, "costs": costs, "train": {"base": "mlp"}}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`. Values are YAML, but dates and sentences stay text."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key:
            raise SettingsError(f"--set takes KEY=VALUE, as in label.horizon=10, not {assignment!r}.")
        is_text = key.startswith(("splits.valid", "splits.test", "splits.holdout", "splits.live"))
        is_text |= key.startswith(("mine.goal", "mine.events."))
        is_text |= key.startswith(("data.date_format", "data.decimal", "data.columns."))
        value: Any = text if is_text and text[:1] not in ("'", '"') else parse_yaml(text, f"--set {key}")
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = merged(settings, value)
    return settings


def merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}
