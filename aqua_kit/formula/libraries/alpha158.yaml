# Qlib's 158 features under Qlib's names. docs/reference/formulas.md says where ours differ.
title: Alpha158
credit: After the Alpha158 features of Microsoft's Qlib
windows: [5, 10, 20, 30, 60]
entries:
  # The shape of one bar
  kmid: close / open - 1
  klen: (high - low) / open
  kmid2: (close - open) / (high - low)
  kup: (high - max(open, close)) / open
  kup2: (high - max(open, close)) / (high - low)
  klow: (min(open, close) - low) / open
  klow2: (min(open, close) - low) / (high - low)
  ksft: (2 * close - high - low) / open
  ksft2: (2 * close - high - low) / (high - low)
  open0: open / close
  high0: high / close
  low0: low / close
  vwap0: vwap / close

  # Trend, and the price's place in its range
  roc{n}: ts_delay(close, {n}) / close
  ma{n}: ts_mean(close, {n}) / close
  std{n}: ts_std_dev(close, {n}) / close
  beta{n}: ts_slope(close, {n}) / close
  rsqr{n}: ts_r2(close, {n})
  resi{n}: ts_residual(close, {n}) / close
  max{n}: ts_max(high, {n}) / close
  min{n}: ts_min(low, {n}) / close
  qtlu{n}: ts_percentile(close, {n}, 0.8) / close
  qtld{n}: ts_percentile(close, {n}, 0.2) / close
  rank{n}: ts_rank(close, {n})
  rsv{n}: (close - ts_min(low, {n})) / (ts_max(high, {n}) - ts_min(low, {n}))
  # Qlib counts an extreme's place from the window's first bar, which is 1.
  imax{n}: 1 - ts_arg_max(high, {n}) / {n}
  imin{n}: 1 - ts_arg_min(low, {n}) / {n}
  imxd{n}: (ts_arg_min(low, {n}) - ts_arg_max(high, {n})) / {n}

  # Rises against falls
  cntp{n}: ts_mean(returns > 0, {n})
  cntn{n}: ts_mean(returns < 0, {n})
  cntd{n}: ts_mean(sign(returns), {n})
  sump{n}: ts_sum(max(ts_delta(close, 1), 0), {n}) / ts_sum(abs(ts_delta(close, 1)), {n})
  sumn{n}: -ts_sum(min(ts_delta(close, 1), 0), {n}) / ts_sum(abs(ts_delta(close, 1)), {n})
  sumd{n}: ts_delta(close, {n}) / ts_sum(abs(ts_delta(close, 1)), {n})

  # Volume
  corr{n}: ts_corr(close, log(volume), {n})
  cord{n}: ts_corr(returns, log(volume / ts_delay(volume, 1) + 1), {n})
  vma{n}: ts_mean(volume, {n}) / volume
  vstd{n}: ts_std_dev(volume, {n}) / volume
  wvma{n}: ts_std_dev(abs(returns) * volume, {n}) / ts_mean(abs(returns) * volume, {n})
  vsump{n}: ts_sum(max(ts_delta(volume, 1), 0), {n}) / ts_sum(abs(ts_delta(volume, 1)), {n})
  vsumn{n}: -ts_sum(min(ts_delta(volume, 1), 0), {n}) / ts_sum(abs(ts_delta(volume, 1)), {n})
  vsumd{n}: ts_delta(volume, {n}) / ts_sum(abs(ts_delta(volume, 1)), {n})
