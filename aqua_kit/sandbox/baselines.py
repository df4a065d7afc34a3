"""How a formula library did, as the report stores it."""

from aqua_kit.formula.libraries import LibraryName
from aqua_kit.sandbox.judge import Performance
from aqua_kit.sandbox.splits import Split
from aqua_kit.storage import Record


class Baseline(Record):
    library: LibraryName
    formulas: int
    """How many of the library's formulas the panel has the fields for."""
    price_levels: int
    """How many of them read the level of a price or volume, which flatters them on adjusted data."""
    best: str
    """The name of the formula with the highest absolute IC on train."""
    best_formula: str
    single: dict[Split, Performance]
    combined: dict[Split, Performance]
    """The performance of all its formulas combined, with weights fitted on train and valid as the pool's are."""
