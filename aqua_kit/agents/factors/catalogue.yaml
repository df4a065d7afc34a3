# Economic mechanisms, by family. Each has a hypothesis, the reason it might hold, the sign with which its forms should
# predict returns, and forms over the words of vocabulary.py. {s}, {m} and {l} are a short, a medium and a long window.
# A mechanism is offered where the panel can compute one of its forms. No form may read the level of an adjusted price.
reversal:
  short_term_reversal:
    hypothesis: Recent losers outperform recent winners.
    reason: Those who absorb urgent orders are paid when the price pressure fades.
    direction: -1
    forms: ["ts_sum(move, {s})", "ts_decay_linear(move, {m})", "ts_sum(move, {m})", "ts_sum(ts_delay(move, 1), {s})"]
  stretch_from_average:
    hypothesis: A price far above its moving average falls back.
    reason: Traders overreact to a run of news, and value buyers and sellers lean against it.
    direction: -1
    forms: ["close / ts_mean(close, {m})", "ts_zscore(close, {m})", "close / ts_decay_linear(close, {l})"]
  risk_scaled_reversal:
    hypothesis: Moves that are large for the symbol's own volatility reverse.
    reason: An unusual move is more likely to be pressure than the ordinary flow of news.
    direction: -1
    forms: ["ts_sum(move, {s}) / ts_std_dev(move, {l})", "ts_sum(normalize(move), {s}) / ts_std_dev(normalize(move), {m})"]
  trend_residual:
    hypothesis: A price that leaves its trend line returns to it.
    reason: The trend carries slow information, and departures from it are noise.
    direction: -1
    forms: ["ts_residual(close, {m}) / close", "ts_residual(close, {l}) / ts_std_dev(close, {l})"]
  range_position:
    hypothesis: A price near the top of its recent range underperforms.
    reason: Holders take profits at recent highs, and bargain hunters buy recent lows.
    direction: -1
    forms:
      - "ts_rank(close, {m})"
      - "close / ts_min(close, {m})"
      - "close / ts_min(low, {m})"
      - "(close - ts_min(low, {m})) / (ts_max(high, {m}) - ts_min(low, {m}))"
      - "close / ts_percentile(close, {m}, 0.2)"
  intraday_reversal:
    hypothesis: Gains made between open and close are given back.
    reason: Speculative demand acts within the bar, while informed demand sets the open.
    direction: -1
    forms: ["ts_sum(body, {s})", "ts_sum(body, {m})", "ts_decay_linear(body, {l})", "ts_sum(max(body, 0), {m})"]
  closing_pressure:
    hypothesis: A close near the bar's high is followed by weakness.
    reason: Orders that must fill by the close push the price away from value.
    direction: -1
    forms: ["ts_mean(finish, {s})", "ts_decay_linear(finish, {m})", "ts_mean(above_vwap, {s})", "ts_sum(finish, {m}) / ts_sum(span, {m})"]
  sector_reversal:
    hypothesis: A symbol that has outrun its sector falls back to it.
    reason: News moves whole sectors, so a move of one member alone is more often pressure.
    direction: -1
    forms: ["group_neutralize(ts_sum(move, {s}), sector)", "group_zscore(ts_sum(move, {m}), sector)"]
  rejected_highs:
    hypothesis: Long upper wicks precede falls.
    reason: Each attempt to rise met a supply that is not yet used up.
    direction: -1
    forms: ["ts_mean(upper_wick, {s})", "ts_mean(upper_wick - lower_wick, {m})", "ts_std_dev(upper_wick, {m})", "ts_sum(upper_wick, {m}) / ts_sum(span, {m})"]
  absorbed_lows:
    hypothesis: Long lower wicks precede rises.
    reason: Each sell-off met a demand that is still there.
    direction: 1
    forms: ["ts_mean(lower_wick, {s})", "ts_sum(lower_wick, {m}) / ts_sum(span, {m})", "ts_std_dev(lower_wick, {m})"]
  panic_rebound:
    hypothesis: After a sell-off, the deepest losers rebound most.
    reason: Forced sellers accept any price, and the discount closes when they are done.
    direction: -1
    event: sell_off
    forms: ["ts_sum(move, {s})", "close / ts_max(close, {m})", "ts_min(move, {s}) / ts_std_dev(move, {l})"]
momentum:
  price_momentum:
    hypothesis: Long-run winners keep winning, apart from their latest move.
    reason: News spreads slowly, and holders sell winners too early.
    direction: 1
    forms: ["ts_delay(close, {m}) / ts_delay(close, {l})", "close / ts_delay(close, {l})", "ts_mean(close, {m}) / ts_mean(close, {l})"]
  steady_momentum:
    hypothesis: Gains that came in many small steps persist.
    reason: Small pieces of news draw little attention, so they are priced late.
    direction: 1
    forms: ["ts_mean(sign(move), {l})", "ts_mean(move, {l}) / ts_std_dev(move, {l})", "ts_mean(rank(move), {l})", "ts_percentile(move, {m}, 0.5)"]
  clean_trend:
    hypothesis: A price that keeps close to a rising line goes on rising.
    reason: A large order worked over time leaves a straight trail.
    direction: 1
    forms: ["ts_slope(close, {m}) / close", "ts_r2(close, {m}) * sign(ts_slope(close, {m}))", "ts_r2(close, {l})", "ts_sum(move, {m}) / ts_sum(size_of_move, {m})"]
  near_the_high:
    hypothesis: Symbols near their long-run high outperform.
    reason: Traders anchor on the high and are slow to bid through it on good news.
    direction: 1
    forms: ["close / ts_max(close, {l})", "close / ts_max(high, {m})", "-ts_arg_max(close, {l})", "ts_arg_min(close, {m}) - ts_arg_max(close, {m})"]
  opening_momentum:
    hypothesis: Gains made between bars persist.
    reason: The same clientele trades at each open, on news that it is first to read.
    direction: 1
    forms: ["ts_sum(gap, {s})", "ts_sum(gap, {m})", "ts_sum(gap, {l})", "ts_mean(sign(gap), {m})", "ts_sum(min(gap, 0), {m})"]
  calm_bar_momentum:
    hypothesis: Returns on calm bars persist, while those on wild bars reverse.
    reason: Overreaction needs attention, and attention comes with a wide range.
    direction: 1
    forms: ["-ts_corr(move, span, {m})", "ts_sum(move * (0.5 - ts_rank(span, {m})), {l})", "-ts_covariance(move, size_of_move, {l})"]
  acceleration:
    hypothesis: A trend that is speeding up is near its end.
    reason: Late buyers extrapolate, and no one is left to follow them.
    direction: -1
    forms: ["ts_slope(move, {m})", "ts_delta(ts_sum(move, {m}), {m})", "ts_mean(move, {s}) - ts_mean(move, {l})"]
  sector_momentum:
    hypothesis: Members of a rising sector outperform.
    reason: News about an industry reaches its lesser members late.
    direction: 1
    forms: ["ts_sum(move, {s}) - group_neutralize(ts_sum(move, {s}), sector)", "ts_sum(move, {l}) - group_neutralize(ts_sum(move, {l}), sector)"]
  market_lag:
    hypothesis: Symbols that trail the market catch up with its latest move.
    reason: Common news is priced first where attention and liquidity are greatest.
    direction: 1
    forms: ["ts_corr(move, ts_delay(market, 1), {l}) * ts_sum(market, {s})", "ts_covariance(move, market, {l}) * ts_sum(market, {s})"]
  own_persistence:
    hypothesis: A symbol whose moves have persisted will follow its latest move.
    reason: Its clientele, whether trend followers or market makers, changes slowly.
    direction: 1
    forms: ["ts_corr(move, ts_delay(move, 1), {l}) * ts_sum(move, {s})", "ts_std_dev(ts_sum(move, 5), {l}) / ts_std_dev(move, {l}) * ts_sum(move, {s})"]
  time_of_day:
    hypothesis: Returns repeat at the same time on the next day.
    reason: Funds split large orders over days on a fixed schedule.
    direction: 1
    forms:
      - "ts_delay(ts_sum(move, {horizon}), {yesterday})"
      - "ts_delay(ts_sum(move + ts_delay(move, {day}) + ts_delay(ts_delay(move, {day}), {day}), {horizon}), {yesterday})"
  breakout:
    hypothesis: After a new high, the strongest movers continue.
    reason: Stops and trend followers buy once the old high gives way.
    direction: 1
    event: new_high
    forms: ["ts_sum(move, {s})", "ts_sum(move * activity, {s})", "ts_mean(finish, {s})"]
volatility:
  low_volatility:
    hypothesis: Calm symbols outperform volatile ones.
    reason: Investors who can't borrow overpay for risk.
    direction: -1
    forms: ["ts_std_dev(move, {m})", "ts_std_dev(move, {l})", "ts_decay_linear(size_of_move, {m})", "ts_std_dev(close, {m}) / close"]
  wide_range:
    hypothesis: Symbols with wide bars underperform.
    reason: A wide range shows disagreement, and optimists set the price where shorting is hard.
    direction: -1
    forms: ["ts_mean(span, {s})", "ts_decay_linear(span, {m})", "ts_min(span, {m})", "ts_max(high, {m}) / ts_min(low, {m})"]
  idiosyncratic_risk:
    hypothesis: Symbols that move apart from the market underperform.
    reason: Their own stories attract speculators, and are costly to trade against.
    direction: -1
    forms: ["ts_std_dev(normalize(move), {m})", "-ts_corr(move, market, {m})", "-ts_corr(move, market, {l})", "ts_mean(abs(rank(move) - 0.5), {m})"]
  low_beta:
    hypothesis: Symbols with a low market beta outperform.
    reason: Limits on leverage crowd investors into high beta.
    direction: -1
    forms: ["ts_covariance(move, market, {l}) / ts_std_dev(market, {l}) ^ 2", "ts_covariance(move, min(market, 0), {l})", "ts_covariance(move, abs(market), {l})"]
  lottery:
    hypothesis: Symbols with a recent jackpot bar underperform.
    reason: Gamblers overpay for a small chance of a large gain.
    direction: -1
    forms: ["ts_max(move, {m})", "ts_percentile(move, {m}, 0.9)", "ts_max(high / ts_delay(close, 1), {m})", "ts_mean(rank(move) > 0.95, {m})"]
  skewness:
    hypothesis: Symbols whose risk is mostly upside underperform.
    reason: Investors accept lower returns for positive skew, and want pay for crash risk.
    direction: -1
    forms: ["ts_mean(move * move * move, {m}) / ts_std_dev(move, {m}) ^ 3", "ts_std_dev(max(move, 0), {m}) / ts_std_dev(move, {m})", "ts_min(move, {m})"]
  volatility_shock:
    hypothesis: A rise in volatility is followed by lower returns.
    reason: Risk limits make holders cut positions over the following bars.
    direction: -1
    forms: ["ts_std_dev(move, {m}) / ts_std_dev(move, {l})", "ts_mean(span, {s}) / ts_mean(span, {l})", "ts_slope(span, {m})"]
  unstable_volatility:
    hypothesis: Symbols whose volatility is itself erratic underperform.
    reason: Uncertainty about risk widens disagreement about value.
    direction: -1
    forms: ["ts_std_dev(span, {m}) / ts_mean(span, {m})", "ts_std_dev(size_of_move, {l}) / ts_mean(size_of_move, {l})", "ts_std_dev(span, {m})"]
  gap_risk:
    hypothesis: Symbols that gap often underperform.
    reason: Gaps mark stories that draw speculative orders to the open.
    direction: -1
    forms: ["ts_mean(abs(gap), {s})", "ts_std_dev(gap, {m})", "ts_std_dev(gap, {m}) / ts_std_dev(body, {m})", "ts_corr(gap, body, {m})"]
  bounce_risk:
    hypothesis: Symbols whose highs run further than their lows underperform.
    reason: Eager buying shows in the highs before it shows in the close.
    direction: -1
    forms: ["ts_std_dev(high, {m}) / ts_std_dev(low, {m})", "-ts_corr(high, low, {m})", "ts_corr(span, close, {m})", "ts_mean(high / open - open / low, {m})"]
liquidity:
  illiquidity:
    hypothesis: Symbols whose price moves much on little trading outperform.
    reason: Holders want pay for the cost of getting out.
    direction: 1
    forms: ["log(ts_sum(size_of_move, {m}) / ts_sum(traded, {m}))", "log(ts_sum(span, {s}) / ts_sum(traded, {s}))"]
  neglect:
    hypothesis: Thinly traded symbols outperform.
    reason: Few follow them, so they are priced for a higher return.
    direction: -1
    forms: ["ts_mean(turnover, {s})", "ts_mean(turnover, {l})", "ts_min(turnover, {m})", "ts_max(turnover, {m})"]
  abnormal_turnover:
    hypothesis: Symbols that trade far more than usual underperform.
    reason: Attention brings buyers more than sellers, and it fades.
    direction: -1
    forms: ["ts_mean(volume, {s}) / ts_mean(volume, {l})", "ts_mean(volume, {m}) / ts_mean(volume, {l})", "ts_zscore(turnover, {m})", "ts_slope(turnover, {m})"]
  erratic_turnover:
    hypothesis: Symbols with steady volume outperform.
    reason: Bursts of trading mark speculation rather than lasting demand.
    direction: -1
    forms: ["ts_std_dev(activity, {m})", "ts_std_dev(turnover, {m})", "ts_std_dev(turnover_change, {m})", "log(ts_std_dev(traded, {m}))", "ts_max(volume, {m}) / ts_mean(volume, {l})"]
  liquidity_shock:
    hypothesis: A symbol whose price impact has just risen underperforms.
    reason: The higher return that illiquidity demands is priced in slowly.
    direction: -1
    forms: ["ts_zscore(log(ts_sum(size_of_move, {s}) / ts_sum(traded, {s})), {l})", "ts_mean(span, {s}) / ts_mean(span, {l}) / ts_mean(activity, {s})"]
  wide_spread:
    hypothesis: Symbols whose price bounces back and forth outperform.
    reason: The bounce reveals a wide spread, which holders are paid for.
    direction: -1
    forms: ["ts_corr(move, ts_delay(move, 1), {m})", "ts_covariance(move, ts_delay(move, 1), {l})", "ts_sum(size_of_move, {m}) / ts_sum(span, {m})"]
price_volume:
  price_volume_divergence:
    hypothesis: Symbols whose volume peaks with their price underperform.
    reason: The crowd bought at the top, and sells into any recovery.
    direction: -1
    forms: ["ts_corr(close, volume, {m})", "ts_corr(high, turnover, {m})", "ts_corr(ts_rank(close, {m}), rank(activity), {m})", "ts_corr(close, turnover, {l})"]
  chased_moves:
    hypothesis: Symbols whose rises draw volume underperform.
    reason: Return chasers are uninformed, and their orders reverse.
    direction: -1
    forms: ["ts_corr(move, turnover_change, {m})", "ts_corr(move, turnover, {m})", "ts_corr(ts_delay(move, 1), turnover, {m})", "ts_corr(body, activity, {m})"]
  volume_leads_price:
    hypothesis: Where volume comes before rises, the symbol outperforms.
    reason: Informed traders build positions before the news is out.
    direction: 1
    forms: ["ts_corr(move, ts_delay(turnover, 1), {m})", "ts_corr(gap, ts_delay(turnover, 1), {m})", "-ts_corr(abs(gap), ts_delay(turnover, 1), {m})"]
  heavy_volume_reversal:
    hypothesis: Moves on heavy volume reverse more than those on light volume.
    reason: Heavy volume shows inventory that market makers must unwind.
    direction: -1
    forms: ["ts_sum(move * activity, {s})", "ts_sum(move * volume, {m}) / ts_sum(volume, {m})", "ts_sum(body * activity, {m})", "ts_covariance(move, activity, {l})"]
  paper_gains:
    hypothesis: A price far above what holders paid underperforms.
    reason: Holders with gains are the readiest sellers.
    direction: -1
    forms: ["close * ts_sum(volume, {m}) / ts_sum(vwap * volume, {m})", "close * ts_sum(volume, {l}) / ts_sum(close * volume, {l})", "ts_sum(vwap * volume, {m}) / ts_sum(volume, {m}) / ts_mean(vwap, {m})"]
  accumulation:
    hypothesis: Symbols whose volume falls on strong closes outperform.
    reason: A patient buyer is absorbing the supply.
    direction: 1
    forms: ["ts_sum(finish * volume, {m}) / ts_sum(span * volume, {m})", "ts_sum(sign(move) * volume, {m}) / ts_sum(volume, {m})", "ts_corr(finish, turnover, {m})"]
  excitable_volume:
    hypothesis: Symbols whose range widens with volume underperform.
    reason: Their volume is urgent speculation, not patient supply and demand.
    direction: -1
    forms: ["ts_corr(span, turnover, {m})", "ts_corr(size_of_move, turnover, {m})", "ts_corr(upper_wick, activity, {m})", "ts_corr(turnover, ts_delay(turnover, 1), {m})"]
  quiet_burst_acceptance:
    hypothesis: A volume burst in a quiet market continues where the price accepts it.
    reason: Trading that wakes a quiet market is more often informed.
    direction: 1
    event: quiet_burst
    forms: ["ts_sum(move, {s})", "ts_mean(finish, {s})", "ts_mean(imbalance, {s})"]
order_flow:
  taker_pressure:
    hypothesis: Net buying by takers is followed by rises.
    reason: Large orders are split, so the flow that has come foretells the rest.
    direction: 1
    forms: ["ts_mean(imbalance, {s})", "ts_decay_linear(imbalance, {m})", "ts_sum(imbalance * activity, {s})", "ts_mean(imbalance, {l})"]
  flow_surprise:
    hypothesis: Taker buying that is unusual for the symbol is followed by rises.
    reason: Only the unexpected part of the flow carries information.
    direction: 1
    forms: ["ts_zscore(ts_mean(imbalance, {s}), {l})", "ts_mean(imbalance, {s}) - ts_mean(imbalance, {l})"]
  unconfirmed_move:
    hypothesis: A rise without taker buying behind it reverses.
    reason: The price drifted through a thin book, with no demand to hold it.
    direction: -1
    forms: ["ts_zscore(ts_sum(move, {s}), {l}) - ts_zscore(ts_sum(imbalance, {s}), {l})", "ts_corr(move, imbalance, {m}) * ts_sum(move, {s})"]
  flow_impact:
    hypothesis: Symbols whose price follows taker flow closely underperform.
    reason: Their book is thin, and their holders are impatient.
    direction: -1
    forms: ["ts_corr(move, imbalance, {m})", "ts_std_dev(imbalance, {m})", "ts_corr(imbalance, ts_delay(move, 1), {l})"]
  large_tickets:
    hypothesis: Moves made by large trades continue.
    reason: Large trades come from better informed traders.
    direction: 1
    forms: ["ts_corr(move, ticket_size, {m})", "ts_zscore(ticket_size, {l})", "ts_mean(ts_zscore(ticket_size, {l}) * sign(move), {s})"]
  retail_frenzy:
    hypothesis: A surge in the number of trades is followed by falls.
    reason: Many small orders mark a crowd that is late.
    direction: -1
    forms: ["ts_mean(tickets, {s}) / ts_mean(tickets, {l})", "ts_corr(close, tickets, {m})", "-ts_mean(ticket_size, {m})"]
open_interest:
  weak_rebound:
    hypothesis: After a crash in open interest, a rebound that taker flow does not confirm fails.
    reason: Deleveraging ends the forced selling, but without fresh buyers the price can't hold.
    direction: -1
    event: open_interest_crash
    forms:
      - "ts_zscore(ts_sum(move, {s}), {l}) - ts_zscore(ts_sum(imbalance, {s}), {l})"
      - "ts_decay_linear(ts_zscore(move, {l}) - ts_zscore(imbalance, {l}), {s})"
      - "ts_zscore(ts_sum(move, {s}), {l}) - ts_zscore(ts_delta(carry, {s}), {l})"
  leverage_build_up:
    hypothesis: Fast growth of open interest is followed by falls.
    reason: New leveraged positions are the first to be liquidated.
    direction: -1
    forms: ["ts_sum(interest_change, {m})", "ts_zscore(interest, {l})", "ts_std_dev(interest_change, {m})"]
  committed_trend:
    hypothesis: A move on rising open interest continues.
    reason: New positions show conviction, where closing ones only end old bets.
    direction: 1
    forms: ["ts_sum(move, {s}) * ts_zscore(ts_sum(interest_change, {s}), {l})", "ts_corr(move, interest_change, {m})"]
  crowded_longs:
    hypothesis: Where most accounts are long, the price falls.
    reason: A crowded side has no new buyers and many stops.
    direction: -1
    forms: ["ts_zscore(crowding, {l})", "ts_delta(crowding, {s})", "ts_mean(crowding, {m})"]
basis:
  rich_basis:
    hypothesis: A contract that trades rich to its index underperforms.
    reason: Longs pay for leverage, and arbitrage closes the gap.
    direction: -1
    forms: ["ts_mean(carry, {s})", "ts_zscore(carry, {l})", "ts_mean(carry, {l})"]
  basis_momentum:
    hypothesis: A widening basis is followed by rises.
    reason: Informed traders reach for the derivative first.
    direction: 1
    forms: ["ts_delta(carry, {s})", "ts_slope(carry, {m})"]
  leveraged_rally:
    hypothesis: A rise that is led by the basis reverses.
    reason: It rests on borrowed money rather than on spot demand.
    direction: -1
    forms: ["ts_corr(move, ts_delta(carry, 1), {m}) * ts_sum(move, {s})", "ts_zscore(ts_sum(move, {s}), {l}) + ts_zscore(carry, {l})"]
