"""A formula as a Qlib expression."""

from aqua_kit.errors import FormulaError, some
from aqua_kit.formula.tree import Node, apply, number

RANKED = "  # then rank it across symbols, as CSRankNorm does"
TIES = "  # of equal extremes, Qlib takes the earliest and aqua-kit the latest"

_COMPARISONS = {"less": "Lt", "less_equal": "Le", "equal": "Eq", "not_equal": "Ne"}
_LOGIC = {"and": "And", "or": "Or", "not": "Not"}
_FORMS = {
    **{"add": "({}+{})", "subtract": "({}-{})", "multiply": "({}*{})", "divide": "({}/{})"},
    **{"reverse": "(0-{})", "inverse": "(1/{})", "power": "Power({}, {})", "sqrt": "Power({}, 0.5)"},
    **{"abs": "Abs({})", "sign": "Sign({})", "log": "Log({})", "min": "Less({}, {})", "max": "Greater({}, {})"},
    "signed_power": "(Sign({0})*Power(Abs({0}), {1}))",
    "ts_zscore": "(({0}-Mean({0}, {1}))/Std({0}, {1}))",
    "ts_rank": "((Rank({0}, {1})*{1}-1)/({1}-1))",
    "ts_arg_min": "({1}-IdxMin({0}, {1}))",
    "ts_arg_max": "({1}-IdxMax({0}, {1}))",
    "ts_decay_linear": "(WMA({0}, {1})*{1})",
    "ts_beta": "(Cov({0}, {1}, {2})/Var({1}, {2}))",
    "ts_regression": "({0}-Mean({0}, {2})-Cov({0}, {1}, {2})/Var({1}, {2})*({1}-Mean({1}, {2})))",
    "ts_percentile": "Quantile({}, {}, {})",
    **{"ts_corr": "Corr({}, {}, {})", "ts_covariance": "Cov({}, {}, {})"},
    **{
        f"ts_{ours}": theirs + "({}, {})"
        for ours, theirs in {
            **{"delay": "Ref", "delta": "Delta", "sum": "Sum", "mean": "Mean", "min": "Min", "max": "Max"},
            **{"std_dev": "Std", "variance": "Var", "skewness": "Skew", "kurtosis": "Kurt", "mad": "Mad"},
            **{"slope": "Slope", "residual": "Resi", "r2": "Rsquare", "count": "Count", "ema": "EMA"},
            **{"idx_min": "IdxMin", "idx_max": "IdxMax"},
        }.items()
    },
}
TWINS = frozenset({*_FORMS, *_COMPARISONS, *_LOGIC, "if_else", "is_nan"})
_PYTHON = ("add", "subtract", "multiply")
"""What needs no field, since Python works it out."""


def export(formula: Node) -> str:
    """An outer `rank` is left to Qlib's processors, and a comment says so: its expressions see one symbol at a time."""
    inner = _unranked(formula)
    nodes = [node for node in inner.walk() if node.operator]
    names = {node.operator.name for node in nodes if node.operator}
    if lacking := sorted(names - TWINS):
        raise FormulaError(f"Qlib's expressions have no equivalent of {some(lacking)}.")
    for node in [inner, *(node for node in nodes if not node.operator or node.operator.name not in _PYTHON)]:
        first = node.operands[0] if node.operator and node.operator.name in ("if_else", "signed_power") else node
        rolled = node.operands if node.operator and node.operator.family == "time series" else ()
        if not all(it.fields for it in (first, *rolled)):
            raise FormulaError(f"Qlib can't compute {node}, where a plain number stands for a series.")
    text = _written(inner)
    notes = RANKED * (inner != formula) + TIES * bool(names & {"ts_arg_min", "ts_arg_max"})
    return (text[1:-1] if text[0] == "(" else text) + notes


def _unranked(formula: Node) -> Node:
    """What orders a bar's symbols as the formula does, if that is a rank, perhaps negated or shifted."""
    name, operands = formula.operator and formula.operator.name, formula.operands
    if name == "rank":
        return _unranked(operands[0])
    shifted = name in ("add", "subtract") and operands[1].value is not None
    if (name == "reverse" or shifted) and (inner := _unranked(operands[0])) != operands[0]:
        return inner if shifted else -inner
    return formula


def _written(node: Node) -> str:
    if node.operator is None:
        if node.value is not None:
            return f"({node})" if node.value < 0 else node.text
        return "($close/Ref($close, 1)-1)" if node.text == "returns" else f"${node}"
    name = node.operator.name
    if name == "ts_delta" and not node.window:  # to Qlib, 0 is the first bar
        return _written(apply("multiply", node.operands[0], number(0)))
    if name == "if_else":
        return f"If({_condition(node.operands[0])}, {', '.join(map(_written, node.operands[1:]))})"
    if name not in _FORMS:
        # Qlib's truths are numpy's booleans, whose sum is their `or`.
        return f"If({_condition(node)}, 1.0, 0.0)"
    return _FORMS[name].format(*map(_written, node.operands), *(f"{value:.15g}" for value in node.literals))


def _condition(node: Node) -> str:
    name = node.operator.name if node.operator else ""
    if not node.fields:
        raise FormulaError(f"Qlib can't take {node} for a condition, since it is a plain number.")
    if name in _COMPARISONS:
        return f"{_COMPARISONS[name]}({', '.join(map(_written, node.operands))})"
    if name in _LOGIC:
        return f"{_LOGIC[name]}({', '.join(map(_condition, node.operands))})"
    return "Ne({0}, {0})".format(_written(node.operands[0])) if name == "is_nan" else f"Ne({_written(node)}, 0)"
