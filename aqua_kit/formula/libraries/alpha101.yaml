# The formulas of "101 Formulaic Alphas" (Kakushadze, Lauprete and Tulchinsky, 2015, arXiv:1601.00991), under the
# paper's numbers, put into our language and simplified. The paper says that WorldQuant LLC keeps the rights to them.
# Fractional windows are rounded down, every industry level is the panel's sector, and number 56 is left out, as it
# needs market capitalisation. docs/reference/formulas.md has the rest.
title: 101 Formulaic Alphas
credit: By Zura Kakushadze, Geoffrey Lauprete and Igor Tulchinsky
entries:
  alpha001: rank(ts_arg_max(signed_power(if_else(returns < 0, ts_std_dev(returns, 20), close), 2), 5)) - 0.5
  alpha002: -ts_corr(rank(ts_delta(log(volume), 2)), rank((close - open) / open), 6)
  alpha003: -ts_corr(rank(open), rank(volume), 10)
  alpha004: -ts_rank(rank(low), 9)
  alpha005: -rank(open - ts_mean(vwap, 10)) * rank(close - vwap)
  alpha006: -ts_corr(open, volume, 10)
  alpha007: if_else(adv20 < volume, -ts_rank(abs(ts_delta(close, 7)), 60) * sign(ts_delta(close, 7)), -1)
  alpha008: -rank(ts_delta(ts_sum(open, 5) * ts_sum(returns, 5), 10))
  alpha009: ts_delta(close, 1) * if_else(ts_min(ts_delta(close, 1), 5) > 0 || ts_max(ts_delta(close, 1), 5) < 0, 1, -1)
  alpha010: >-
    rank(ts_delta(close, 1) * if_else(ts_min(ts_delta(close, 1), 4) > 0 || ts_max(ts_delta(close, 1), 4) < 0, 1, -1))
  alpha011: (rank(ts_max(vwap - close, 3)) + rank(ts_min(vwap - close, 3))) * rank(ts_delta(volume, 3))
  alpha012: -sign(ts_delta(volume, 1)) * ts_delta(close, 1)
  alpha013: -rank(ts_covariance(rank(close), rank(volume), 5))
  alpha014: -rank(ts_delta(returns, 3)) * ts_corr(open, volume, 10)
  alpha015: -ts_sum(rank(ts_corr(rank(high), rank(volume), 3)), 3)
  alpha016: -rank(ts_covariance(rank(high), rank(volume), 5))
  alpha017: -rank(ts_rank(close, 10)) * rank(ts_delta(ts_delta(close, 1), 1)) * rank(ts_rank(volume / adv20, 5))
  alpha018: -rank(ts_std_dev(abs(close - open), 5) + (close - open) + ts_corr(close, open, 10))
  alpha019: -sign(ts_delta(close, 7)) * (1 + rank(ts_sum(returns, 250)))
  alpha020: -rank(open - ts_delay(high, 1)) * rank(open - ts_delay(close, 1)) * rank(open - ts_delay(low, 1))
  alpha021: >-
    if_else(ts_mean(close, 8) + ts_std_dev(close, 8) < ts_mean(close, 2), -1, if_else(ts_mean(close, 2) < ts_mean(close,
    8) - ts_std_dev(close, 8) || volume / adv20 >= 1, 1, -1))
  alpha022: -ts_delta(ts_corr(high, volume, 5), 5) * rank(ts_std_dev(close, 20))
  alpha023: if_else(ts_mean(high, 20) < high, -ts_delta(high, 2), 0)
  alpha024: >-
    if_else(ts_delta(ts_mean(close, 100), 100) / ts_delay(close, 100) <= 0.05, ts_min(close, 100) - close,
    -ts_delta(close, 3))
  alpha025: rank(-returns * adv20 * vwap * (high - close))
  alpha026: -ts_max(ts_corr(ts_rank(volume, 5), ts_rank(high, 5), 5), 3)
  alpha027: if_else(rank(ts_mean(ts_corr(rank(volume), rank(vwap), 6), 2)) > 0.5, -1, 1)
  alpha028: scale(ts_corr(adv20, low, 5) + (high + low) / 2 - close)
  alpha029: ts_min(rank(scale(log(ts_min(rank(-ts_delta(close, 5)), 2)))), 5) + ts_rank(ts_delay(-returns, 6), 5)
  alpha030: (1 - rank(ts_sum(sign(ts_delta(close, 1)), 3))) * ts_sum(volume, 5) / ts_sum(volume, 20)
  alpha031: >-
    rank(ts_decay_linear(-rank(ts_delta(close, 10)), 10)) + rank(-ts_delta(close, 3)) + sign(ts_corr(adv20, low, 12))
  alpha032: scale(ts_mean(close, 7) - close) + 20 * scale(ts_corr(vwap, ts_delay(close, 5), 230))
  alpha033: rank(open / close - 1)
  alpha034: rank(2 - rank(ts_std_dev(returns, 2) / ts_std_dev(returns, 5)) - rank(ts_delta(close, 1)))
  alpha035: ts_rank(volume, 32) * (1 - ts_rank(close + high - low, 16)) * (1 - ts_rank(returns, 32))
  alpha036: >-
    2.21 * rank(ts_corr(close - open, ts_delay(volume, 1), 15)) + 0.7 * rank(open - close) + 0.73 *
    rank(ts_rank(ts_delay(-returns, 6), 5)) + rank(abs(ts_corr(vwap, adv20, 6))) + 0.6 * rank((ts_mean(close, 200) -
    open) * (close - open))
  alpha037: rank(ts_corr(ts_delay(open - close, 1), close, 200)) + rank(open - close)
  alpha038: -rank(ts_rank(close, 10)) * rank(close / open)
  alpha039: >-
    -rank(ts_delta(close, 7) * (1 - rank(ts_decay_linear(volume / adv20, 9)))) * (1 + rank(ts_sum(returns, 250)))
  alpha040: -rank(ts_std_dev(high, 10)) * ts_corr(high, volume, 10)
  alpha041: sqrt(high * low) - vwap
  alpha042: rank(vwap - close) / rank(vwap + close)
  alpha043: ts_rank(volume / adv20, 20) * ts_rank(-ts_delta(close, 7), 8)
  alpha044: -ts_corr(high, rank(volume), 5)
  alpha045: >-
    -rank(ts_mean(ts_delay(close, 5), 20)) * ts_corr(close, volume, 2) * rank(ts_corr(ts_sum(close, 5), ts_sum(close,
    20), 2))
  alpha046: >-
    if_else(ts_delta(ts_delta(close, 10), 10) / 10 > 0.25, -1, if_else(ts_delta(ts_delta(close, 10), 10) < 0, 1,
    -ts_delta(close, 1)))
  alpha047: rank(1 / close) * volume / adv20 * (high * rank(high - close) / ts_mean(high, 5)) - rank(ts_delta(vwap, 5))
  alpha048: >-
    group_neutralize(ts_corr(ts_delta(close, 1), ts_delay(ts_delta(close, 1), 1), 250) * ts_delta(close, 1) / close,
    sector) / ts_sum(returns ^ 2, 250)
  alpha049: if_else(ts_delta(ts_delta(close, 10), 10) / 10 < -0.1, 1, -ts_delta(close, 1))
  alpha050: -ts_max(rank(ts_corr(rank(volume), rank(vwap), 5)), 5)
  alpha051: if_else(ts_delta(ts_delta(close, 10), 10) / 10 < -0.05, 1, -ts_delta(close, 1))
  alpha052: -ts_delta(ts_min(low, 5), 5) * rank(ts_delay(ts_mean(returns, 220), 20)) * ts_rank(volume, 5)
  alpha053: -ts_delta((close - low - (high - close)) / (close - low), 9)
  alpha054: (close - low) / (low - high) * (open / close) ^ 5
  alpha055: -ts_corr(rank((close - ts_min(low, 12)) / (ts_max(high, 12) - ts_min(low, 12))), rank(volume), 6)
  alpha057: (vwap - close) / ts_decay_linear(rank(ts_arg_max(close, 30)), 2)
  alpha058: -ts_rank(ts_decay_linear(ts_corr(group_neutralize(vwap, sector), volume, 3), 7), 5)
  alpha059: -ts_rank(ts_decay_linear(ts_corr(group_neutralize(vwap, sector), volume, 4), 16), 8)
  alpha060: scale(rank(ts_arg_max(close, 10))) - 2 * scale(rank((close - low - (high - close)) / (high - low) * volume))
  alpha061: rank(vwap - ts_min(vwap, 16)) < rank(ts_corr(vwap, adv180, 17))
  alpha062: -(rank(ts_corr(vwap, ts_sum(adv20, 22), 9)) < rank(2 * rank(open) < rank((high + low) / 2) + rank(high)))
  alpha063: >-
    rank(ts_decay_linear(ts_corr(0.318108 * vwap + 0.681892 * open, ts_sum(adv180, 37), 13), 12)) -
    rank(ts_decay_linear(ts_delta(group_neutralize(close, sector), 2), 8))
  alpha064: >-
    -(rank(ts_corr(ts_sum(0.178404 * open + 0.821596 * low, 12), ts_sum(adv120, 12), 16)) < rank(ts_delta(0.178404 *
    (high + low) / 2 + 0.821596 * vwap, 3)))
  alpha065: -(rank(ts_corr(0.00817205 * open + 0.99182795 * vwap, ts_sum(adv60, 8), 6)) < rank(open - ts_min(open, 13)))
  alpha066: >-
    -rank(ts_decay_linear(ts_delta(vwap, 3), 7)) - ts_rank(ts_decay_linear((low - vwap) / (open - (high + low) / 2),
    11), 6)
  alpha067: >-
    -(rank(high - ts_min(high, 2)) ^ rank(ts_corr(group_neutralize(vwap, sector), group_neutralize(adv20, sector), 6)))
  alpha068: -(ts_rank(ts_corr(rank(high), rank(adv15), 8), 13) < rank(ts_delta(0.518371 * close + 0.481629 * low, 1)))
  alpha069: >-
    -(rank(ts_max(ts_delta(group_neutralize(vwap, sector), 2), 4)) ^ ts_rank(ts_corr(0.490655 * close + 0.509345 * vwap,
    adv20, 4), 9))
  alpha070: -(rank(ts_delta(vwap, 1)) ^ ts_rank(ts_corr(group_neutralize(close, sector), adv50, 17), 17))
  alpha071: >-
    max(ts_rank(ts_decay_linear(ts_corr(ts_rank(close, 3), ts_rank(adv180, 12), 18), 4), 15),
    ts_rank(ts_decay_linear(rank(low + open - 2 * vwap) ^ 2, 16), 4))
  alpha072: >-
    rank(ts_decay_linear(ts_corr((high + low) / 2, adv40, 8), 10)) / rank(ts_decay_linear(ts_corr(ts_rank(vwap, 3),
    ts_rank(volume, 18), 6), 2))
  alpha073: >-
    -max(rank(ts_decay_linear(ts_delta(vwap, 4), 2)), ts_rank(ts_decay_linear(-ts_delta(0.147155 * open + 0.852845 *
    low, 2) / (0.147155 * open + 0.852845 * low), 3), 16))
  alpha074: >-
    -(rank(ts_corr(close, ts_sum(adv30, 37), 15)) < rank(ts_corr(rank(0.0261661 * high + 0.9738339 * vwap),
    rank(volume), 11)))
  alpha075: rank(ts_corr(vwap, volume, 4)) < rank(ts_corr(rank(low), rank(adv50), 12))
  alpha076: >-
    -max(rank(ts_decay_linear(ts_delta(vwap, 1), 11)), ts_rank(ts_decay_linear(ts_rank(ts_corr(group_neutralize(low,
    sector), adv81, 8), 19), 17), 19))
  alpha077: >-
    min(rank(ts_decay_linear((high + low) / 2 - vwap, 20)), rank(ts_decay_linear(ts_corr((high + low) / 2, adv40, 3),
    5)))
  alpha078: >-
    rank(ts_corr(ts_sum(0.352233 * low + 0.647767 * vwap, 19), ts_sum(adv40, 19), 6)) ^ rank(ts_corr(rank(vwap),
    rank(volume), 5))
  alpha079: >-
    rank(ts_delta(group_neutralize(0.60733 * close + 0.39267 * open, sector), 1)) < rank(ts_corr(ts_rank(vwap, 3),
    ts_rank(adv150, 9), 14))
  alpha080: >-
    -(rank(sign(ts_delta(group_neutralize(0.868128 * open + 0.131872 * high, sector), 4))) ^ ts_rank(ts_corr(high,
    adv10, 5), 5))
  alpha081: >-
    -(rank(log(ts_product(rank(ts_corr(vwap, ts_sum(adv10, 49), 8)), 14))) < rank(ts_corr(rank(vwap), rank(volume), 5)))
  alpha082: >-
    -min(rank(ts_decay_linear(ts_delta(open, 1), 14)), ts_rank(ts_decay_linear(ts_corr(group_neutralize(volume, sector),
    open, 17), 6), 13))
  alpha083: >-
    rank(ts_delay((high - low) / ts_mean(close, 5), 2)) * rank(volume) / ((high - low) / ts_mean(close, 5) / (vwap -
    close))
  alpha084: signed_power(ts_rank(vwap - ts_max(vwap, 15), 20), ts_delta(close, 4))
  alpha085: >-
    rank(ts_corr(0.876703 * high + 0.123297 * close, adv30, 9)) ^ rank(ts_corr(ts_rank((high + low) / 2, 3),
    ts_rank(volume, 10), 7))
  alpha086: -(ts_rank(ts_corr(close, ts_sum(adv20, 14), 6), 20) < rank(close - vwap))
  alpha087: >-
    -max(rank(ts_decay_linear(ts_delta(0.369701 * close + 0.630299 * vwap, 1), 2)),
    ts_rank(ts_decay_linear(abs(ts_corr(group_neutralize(adv81, sector), close, 13)), 4), 14))
  alpha088: >-
    min(rank(ts_decay_linear(rank(open) + rank(low) - (rank(high) + rank(close)), 8)),
    ts_rank(ts_decay_linear(ts_corr(ts_rank(close, 8), ts_rank(adv60, 20), 8), 6), 2))
  alpha089: >-
    ts_rank(ts_decay_linear(ts_corr(low, adv10, 6), 5), 3) - ts_rank(ts_decay_linear(ts_delta(group_neutralize(vwap,
    sector), 3), 10), 15)
  alpha090: -(rank(close - ts_max(close, 4)) ^ ts_rank(ts_corr(group_neutralize(adv40, sector), low, 5), 3))
  alpha091: >-
    rank(ts_decay_linear(ts_corr(vwap, adv30, 4), 2)) -
    ts_rank(ts_decay_linear(ts_decay_linear(ts_corr(group_neutralize(close, sector), volume, 9), 16), 3), 4)
  alpha092: >-
    min(ts_rank(ts_decay_linear((high + low) / 2 + close < low + open, 14), 18),
    ts_rank(ts_decay_linear(ts_corr(rank(low), rank(adv30), 7), 6), 6))
  alpha093: >-
    ts_rank(ts_decay_linear(ts_corr(group_neutralize(vwap, sector), adv81, 17), 19), 7) /
    rank(ts_decay_linear(ts_delta(0.524434 * close + 0.475566 * vwap, 2), 16))
  alpha094: -(rank(vwap - ts_min(vwap, 11)) ^ ts_rank(ts_corr(ts_rank(vwap, 19), ts_rank(adv60, 4), 18), 2))
  alpha095: >-
    rank(open - ts_min(open, 12)) < ts_rank(rank(ts_corr(ts_sum((high + low) / 2, 19), ts_sum(adv40, 19), 12)), 11)
  alpha096: >-
    -max(ts_rank(ts_decay_linear(ts_corr(rank(vwap), rank(volume), 3), 4), 8),
    ts_rank(ts_decay_linear(ts_arg_max(ts_corr(ts_rank(close, 7), ts_rank(adv60, 4), 3), 12), 14), 13))
  alpha097: >-
    ts_rank(ts_decay_linear(ts_rank(ts_corr(ts_rank(low, 7), ts_rank(adv60, 17), 4), 18), 15), 6) -
    rank(ts_decay_linear(ts_delta(group_neutralize(0.721001 * low + 0.278999 * vwap, sector), 3), 20))
  alpha098: >-
    rank(ts_decay_linear(ts_corr(vwap, ts_sum(adv5, 26), 4), 7)) -
    rank(ts_decay_linear(ts_rank(ts_arg_min(ts_corr(rank(open), rank(adv15), 20), 8), 6), 8))
  alpha099: -(rank(ts_corr(ts_sum((high + low) / 2, 19), ts_sum(adv60, 19), 8)) < rank(ts_corr(low, volume, 6)))
  alpha100: >-
    (scale(group_neutralize(ts_corr(close, rank(adv20), 5) - rank(ts_arg_min(close, 30)), sector)) - 1.5 *
    scale(group_neutralize(rank((close - low - (high - close)) / (high - low) * volume), sector))) * volume / adv20
  alpha101: (close - open) / (high - low + 0.001)
