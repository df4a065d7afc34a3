"""What BRAIN's replies hold, under its own field names. It adds keys at will, so unknown ones are passed over."""

from typing import Any, ClassVar, Self, TypeVar

import pandas as pd
from pydantic import BaseModel, Field, ValidationError, model_validator

from aqua_kit.errors import AquaError
from aqua_kit.portfolio.alphas import Check

ALPHA_ID = r"^[A-Za-z0-9_-]{1,64}$"
Shape = TypeVar("Shape", bound=BaseModel)


def read(shape: type[Shape], body: object, path: str) -> Shape:
    try:
        return shape.model_validate(body)
    except ValidationError as error:
        fault = error.errors()[0]
        raise AquaError(
            f"BRAIN's reply to {path} is not as this version expects: {'.'.join(map(str, fault['loc'])) or 'body'}: "
            f"{fault['msg']}. Its interface may have changed."
        ) from None


class Outcome(BaseModel):
    """A finished simulation."""

    status: str = "COMPLETE"
    alpha: str | None = Field(None, pattern=ALPHA_ID)
    message: str | None = None

    @property
    def fault(self) -> str | None:
        if self.alpha and self.status in ("COMPLETE", "WARNING"):
            return None
        return f"BRAIN's simulation ended in {self.status}: {self.message or 'no alpha came of it'}"[:300]


class _Check(BaseModel):
    name: str
    result: str
    limit: Any = None
    value: Any = None


class InSample(BaseModel):
    """Figures are null where an alpha never trades."""

    sharpe: float | None = None
    fitness: float | None = None
    returns: float | None = None
    turnover: float | None = None
    drawdown: float | None = None
    margin: float | None = None
    checks: list[_Check]


class Checked(BaseModel):
    in_sample: InSample = Field(alias="is")

    @property
    def checks(self) -> list[Check]:
        """With BRAIN's own limits, which vary by account and region."""

        def number(value: object) -> float | None:
            return value if isinstance(value, int | float) else None

        return [
            Check(name=it.name, result=it.result, limit=number(it.limit), value=number(it.value))
            for it in self.in_sample.checks
        ]


class _Regular(BaseModel):
    code: str


class Details(Checked):
    status: str | None = None
    settings: dict[str, Any]
    regular: _Regular

    def differs(self, code: str, settings: dict[str, Any]) -> str | None:
        """A simulation may resolve to an older alpha, whose figures count only if it is the one asked for."""
        if "".join(self.regular.code.split()) != "".join(code.split()):
            return "BRAIN answered with an alpha of another formula"
        others = [key for key, value in settings.items() if key != "visualization" and self.settings.get(key) != value]
        return f"BRAIN answered with an alpha of another {', '.join(others)}" if others else None


class _Column(BaseModel):
    name: str


class _Schema(BaseModel):
    properties: list[_Column]


class RecordSet(BaseModel):
    """Rows by position, whose columns the schema names."""

    layout: _Schema = Field(alias="schema")
    records: list[list[Any]]

    columns: ClassVar[tuple[str, ...]]
    """Those that we read."""

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        names = [column.name for column in self.layout.properties]
        if not set(self.columns) <= set(names) or any(len(row) != len(names) for row in self.records):
            raise ValueError(f"each row should have {', '.join(self.columns)}")
        return self

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.records, columns=[it.name for it in self.layout.properties])[list(self.columns)]


class Correlations(RecordSet):
    columns = ("id", "correlation")


class DailyPnl(RecordSet):
    columns = ("date", "pnl")


class YearlyStats(RecordSet):
    columns = ("fitness",)
