"""The five decorators. Each leaves a mark on a function or class, and registers nothing."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast, overload

from aqua_kit.errors import SettingsError
from aqua_kit.plugins.plugin import IN_FORMULAS, Kind, Plugin

Code = TypeVar("Code", bound=Callable[..., Any])
_MARK = "_aqua_kit_plugin"
_WINDOWS = ("n", "window")
_MAX_OPERANDS, _MAX_MEANING = 4, 200


def operator(function: Code | None = None) -> Code:
    """Mark a function as an operator, which formulas call by its name.

    It takes one to four DataFrames of bars × symbols, and returns one of the same shape. A last parameter named `n` or
    `window` is a window, in bars. An operator without one sees only the universe's members, as `rank` does.

    Examples:
        >>> import aqua_kit as aq
        >>> @aq.operator
        ... def ts_range(x, n):
        ...     return x.rolling(n).max() - x.rolling(n).min()
        >>> aq.compute("ts_range(close, 20) / close", aq.with_plugins(panel, ts_range)).shape == panel["close"].shape
        True
    """
    return _marked(function, "operator")


def feature(function: Code | None = None) -> Code:
    """Mark a function as a feature, which formulas name as they do a field.

    Each parameter names a field, and is given it as a DataFrame of bars × symbols. It returns one of the same shape.
    `universe` is given who is a member at each bar, and `sector` or another grouping a Series by symbol.

    Examples:
        >>> import aqua_kit as aq
        >>> @aq.feature
        ... def overnight(open, close):
        ...     return open / close.shift(1) - 1
        >>> aq.score("ts_mean(overnight, 20)", aq.with_plugins(panel, overnight)).columns.tolist()
        ['rank_ic']
    """
    return _marked(function, "feature")


def block(module: Code | None = None) -> Code:
    """Mark a torch module as a block of the network, which a config names as `plugin/NAME`.

    It is built with the `width`. Its `forward` maps series × bars × channels to the same, and that is added to its
    input. A second argument of `forward` is given which symbols are present, as windows × symbols × bars.

    Examples:
        >>> import aqua_kit as aq, torch
        >>> @aq.block
        ... def squashed(width):
        ...     return torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.Tanh())
        >>> aq.with_plugins(panel, squashed).fields == panel.fields
        True
    """
    return _marked(module, "block")


@overload
def forecaster(model: Code, /) -> Code: ...
@overload
def forecaster(*, rows: int = ...) -> Callable[[Code], Code]: ...
def forecaster(model: Any = None, /, *, rows: int = 100_000) -> Any:
    """Mark a class with `fit(X, y)` and `predict(X)`, or a function that returns such a model, as a forecaster.

    The strategy stacks it beside ridge and LightGBM. X has a row for each symbol at each bar and a column for each
    input, in standard deviations. Each refit makes a new model. A `seed` parameter is given a number that follows from
    the study's seed, and so is any `random_state` of a scikit-learn model that is left as None.

    Args:
        rows: The most rows that one refit is given, drawn at random from those whose returns are known.

    Examples:
        >>> import aqua_kit as aq
        >>> from sklearn.linear_model import HuberRegressor
        >>> @aq.forecaster(rows=20_000)
        ... def huber():
        ...     return HuberRegressor(alpha=100)
        >>> aq.with_plugins(panel, huber).fields == panel.fields
        True
    """
    if type(rows) is not int or rows < 1_000:
        raise SettingsError(f"rows is {rows!r}. It should be a whole number from 1,000.")
    return _marked(model, "forecaster", rows)


def policy(function: Code | None = None) -> Code:
    """Mark a function as a policy, which `book.weighting` names as `plugin/NAME`.

    It takes the `signal` as a DataFrame of bars × symbols, and then any fields by name, as a feature does. It returns
    the whole book, as shares of capital: row t is decided at the close of bar t. A missing weight is 0.

    Examples:
        >>> import aqua_kit as aq
        >>> @aq.policy
        ... def best_three(signal):
        ...     return (signal.rank(axis=1, ascending=False) <= 3) / 3
        >>> book = {"weighting": "plugin/best_three", "side": "long_only"}
        >>> aq.backtest("-returns", aq.with_plugins(panel, best_three), book=book).weights.iloc[-1].sum().item()
        1.0
    """
    return _marked(function, "policy")


def _marked(code: Code | None, kind: Kind, rows: int = 0) -> Code:
    """With no `code`, the decorator was written with brackets, and the result is the one that Python applies."""
    if code is None:
        return cast(Code, partial(_marked, kind=kind, rows=rows))
    if not (inspect.isfunction(code) or inspect.isclass(code)):
        raise SettingsError(f"@aq.{kind} goes on the line above a `def` or a `class`, and was given {code!r:.60}.")
    setattr(code, _MARK, (kind, rows))
    return code


def is_marked(thing: object) -> bool:
    # A subclass does not inherit the mark.
    return (inspect.isfunction(thing) or inspect.isclass(thing)) and _MARK in vars(thing)


def name_for(kind: Kind, name: str) -> str:
    """Formulas know no capitals."""
    return name.casefold() if kind in IN_FORMULAS else name


def plugin_of(code: Callable[..., Any], listed: Plugin | None = None, path: str = "") -> Plugin:
    """From marked code. That of a file is `listed` with its name and place."""
    kind, rows = vars(code)[_MARK]
    if listed is None:
        body = next((it for it in (inspect.unwrap(code), *vars(code).values()) if inspect.isfunction(it)), None)
        path, line = (body.__code__.co_filename, body.__code__.co_firstlineno) if body else (code.__module__, 1)
        listed = Plugin(kind, name_for(kind, code.__name__), path, line)
    if not re.fullmatch(r"[A-Za-z]\w{0,39}", listed.name, re.ASCII):
        raise listed.fault("needs another name: a letter, then up to 39 letters, digits and underscores.")
    # A class would otherwise give the docstring of the estimator or module that it extends.
    meaning = " ".join((code.__doc__ or "").strip().split("\n\n")[0].split())[:_MAX_MEANING].rstrip(".")
    parameters = _parameters(listed, code)
    window = parameters[-1] if kind == "operator" and parameters and parameters[-1] in _WINDOWS else None
    plugin = replace(listed, code=code, path=path, meaning=meaning, parameters=parameters, window=window, rows=rows)
    _check_signature(plugin)
    return plugin


def _parameters(plugin: Plugin, code: Callable[..., Any]) -> tuple[str, ...]:
    given = {"operator": _WINDOWS, "forecaster": ("seed",), "block": ("width",)}.get(plugin.kind, ())
    return tuple(
        name
        for name, it in inspect.signature(code).parameters.items()
        if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD) and (it.default is it.empty or name in given)
    )


def _check_signature(plugin: Plugin) -> None:
    names, operands = plugin.parameters, len(plugin.parameters) - bool(plugin.window)
    fits, needed = {
        "operator": (
            1 <= operands <= _MAX_OPERANDS and not set(names[:operands]) & set(_WINDOWS),
            f"1 to {_MAX_OPERANDS} series, and then any window, as in (x, n)",
        ),
        "feature": (set(names) - {"universe", "sector"}, "the fields that it reads, as in (close, volume)"),
        "block": (len(names) == 1, "the width alone, as in (width)"),
        "forecaster": (set(names) <= {"seed"}, "nothing, or (seed)"),
        "policy": (names[:1] == ("signal",), "signal, and then any fields, as in (signal, returns)"),
    }[plugin.kind]
    if not fits:
        raise plugin.fault(f"takes ({', '.join(names)}). It should take {needed}. Give any other parameter a default.")
