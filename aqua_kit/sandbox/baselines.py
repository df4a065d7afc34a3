"""How a formula library did, as the report stores it."""

from aqua_kit.formula.libraries import LibraryName
from aqua_kit.sandbox.judge import Performance
from aqua_kit.sandbox.splits import Split
from aqua_kit.storage import Record


class Baseline(Record):
    library: LibraryName
    formulas: int
    """Those that the panel's fields allow."""
    price_levels: int
    """How many of them read the level of a price or volume, which flatters them on adjusted data."""
    best: str
    """The name of the one with the highest IC on train, either way up."""
    best_formula: str
    single: dict[Split, Performance]
    combined: dict[Split, Performance]
    """Of them all, with weights fitted on train and valid as a pool's are."""
