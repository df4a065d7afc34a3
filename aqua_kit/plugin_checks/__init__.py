"""What a plug-in must pass before it is used: it reads no later bar, repeats itself, and leaves its input alone."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from aqua_kit.errors import DataError, PluginError
from aqua_kit.market.panel import Panel
from aqua_kit.plugin_checks.forecasters import check_forecaster
from aqua_kit.plugin_checks.frames import check_feature, check_operator, check_policy
from aqua_kit.plugin_checks.names import check_name
from aqua_kit.plugins.decorators import is_marked, plugin_of
from aqua_kit.plugins.files import read_sources
from aqua_kit.plugins.plugin import FOLDER, Plugin


def checked(plugin: Plugin, panel: Panel) -> Plugin:
    """With what the checks measured of it. They read `panel` alone."""
    if plugin.kind in ("feature", "policy"):
        groupings = (it for it in plugin.parameters if it.casefold() in panel.groups and it not in panel)
        plugin = replace(plugin, groupings=tuple(groupings))
    check_name(plugin, panel)
    if plugin.kind == "block":
        from aqua_kit.plugin_checks.blocks import check_block  # torch is slow to import

        return check_block(plugin)
    check = {"operator": check_operator, "feature": check_feature, "forecaster": check_forecaster}
    with threadpool_limits(1):
        return check.get(plugin.kind, check_policy)(plugin, panel)


def with_plugins(panel: Panel, *plugins: Callable[..., Any] | str | PathLike[str]) -> Panel:
    """The same bars, on which `compute`, `score`, `backtest` and `tear_sheet` know these plug-ins too.

    Give decorated functions and classes, or the folder of a study whose code you trust, which is then run. Each
    plug-in is checked on the panel first. One that reads a later bar raises `AquaError`, which names that bar.

    Examples:
        >>> import aqua_kit as aq
        >>> @aq.feature
        ... def tomorrow(returns):
        ...     return returns.shift(-1)
        >>> try:
        ...     aq.with_plugins(panel, tomorrow)
        ... except aq.AquaError as error:
        ...     print("the feature tomorrow looks ahead" in str(error))
        True
    """
    if not isinstance(panel, Panel):
        raise DataError(f"Plug-ins go with a Panel, not a {type(panel).__name__}. Make one with read_panel.")
    for plugin in (plugin for given in plugins for plugin in _found(given)):
        panel = replace(panel, plugins=panel.plugins.joined([checked(plugin, panel)]))
    return panel


def _found(given: Any) -> list[Plugin]:
    if is_marked(given):
        return [plugin_of(given)]
    if not isinstance(given, str | PathLike):
        raise PluginError(
            f"{getattr(given, '__name__', type(given).__name__)} is not a plug-in. Write @aq.operator, @aq.feature, "
            "@aq.forecaster, @aq.block or @aq.policy above its `def` or `class`."
        )
    if not (sources := read_sources(Path(given).expanduser())):
        raise PluginError(f"{given} has no plug-in in {FOLDER}/. Name a study's own folder.")
    return [plugin for source in sources.values() for plugin in source.run()]
