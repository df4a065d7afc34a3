"""A backtest as a user would write it in pandas, to hold the real one to."""

import pandas as pd


def traded_by_hand(weights, panel, delay=1, buy_bps=5, sell_bps=5, funding=None, start=None):
    close, can_trade = panel["close"].astype(float), panel.frame(panel.traded)
    moves, targets = close.ffill().pct_change().fillna(0), weights.astype(float).reindex(close.index).shift(delay)
    held, rows = pd.Series(0.0, close.columns), {}
    for time in close.loc[start:].index:
        gross = (held * moves.loc[time]).sum()
        held = held * (1 + moves.loc[time])
        paid = (held * panel[funding].loc[time]).sum() if funding else 0
        orders = (targets.loc[time].fillna(0) - held).where(can_trade.loc[time], 0)
        cost = paid + (orders.clip(lower=0).sum() * buy_bps - orders.clip(upper=0).sum() * sell_bps) / 1e4
        held = held + orders
        rows[time] = {"gross": gross, "cost": cost, "net": gross - cost, "turnover": orders.abs().sum()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("timestamp")
