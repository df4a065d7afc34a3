"""From a forecast to what it earns: policies, costs, one backtest and its result."""
