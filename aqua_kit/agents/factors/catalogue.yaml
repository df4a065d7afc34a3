# Economic mechanisms, by family. Each has a hypothesis, the reason it might hold, the sign with which its forms should
# predict returns, and forms over the words of vocabulary.py, each with what it measures, apart from a leading minus.
# {s}, {m} and {l} are a short, a medium and a long window. A mechanism is offered where the panel can compute one of
# its forms. No form may read the level of an adjusted price.
reversal:
  short_term_reversal:
    hypothesis: Recent losers outperform recent winners.
    reason: Those who absorb urgent orders are paid when the price pressure fades.
    direction: -1
    forms:
      "ts_sum(move, {s})": the recent return
      "ts_decay_linear(move, {m})": the recency-weighted return
      "ts_sum(move, {m})": the medium-term return
      "ts_sum(ts_delay(move, 1), {s})": the recent return before the last bar
  stretch_from_average:
    hypothesis: A price far above its moving average falls back.
    reason: Traders overreact to a run of news, and value buyers and sellers lean against it.
    direction: -1
    forms:
      "close / ts_mean(close, {m})": the price over its moving average
      "ts_zscore(close, {m})": the z-score of the price
      "close / ts_decay_linear(close, {l})": the price over its weighted moving average
  risk_scaled_reversal:
    hypothesis: Moves that are large for the symbol's own volatility reverse.
    reason: An unusual move is more likely to be pressure than the ordinary flow of news.
    direction: -1
    forms:
      "ts_sum(move, {s}) / ts_std_dev(move, {l})": the recent return per unit of volatility
      "ts_sum(normalize(move), {s}) / ts_std_dev(normalize(move), {m})": the recent excess return per unit of its volatility
  trend_residual:
    hypothesis: A price that leaves its trend line returns to it.
    reason: The trend carries slow information, and departures from it are noise.
    direction: -1
    forms:
      "ts_residual(close, {m}) / close": the price's distance above its trend line
      "ts_residual(close, {l}) / ts_std_dev(close, {l})": the price's distance above its trend line, in deviations
  range_position:
    hypothesis: A price near the top of its recent range underperforms.
    reason: Holders take profits at recent highs, and bargain hunters buy recent lows.
    direction: -1
    forms:
      "ts_rank(close, {m})": the price's rank among its recent closes
      "close / ts_min(close, {m})": the price over its lowest recent close
      "close / ts_min(low, {m})": the price over its recent low
      "(close - ts_min(low, {m})) / (ts_max(high, {m}) - ts_min(low, {m}))": the price's place in its recent range
      "close / ts_percentile(close, {m}, 0.2)": the price over the low end of its recent closes
  intraday_reversal:
    hypothesis: Gains made between open and close are given back.
    reason: Speculative demand acts within the bar, while informed demand sets the open.
    direction: -1
    forms:
      "ts_sum(body, {s})": the recent open-to-close return
      "ts_sum(body, {m})": the cumulative open-to-close return
      "ts_decay_linear(body, {l})": the recency-weighted open-to-close return
      "ts_sum(max(body, 0), {m})": the sum of open-to-close gains
  closing_pressure:
    hypothesis: A close near the bar's high is followed by weakness.
    reason: Orders that must fill by the close push the price away from value.
    direction: -1
    forms:
      "ts_mean(finish, {s})": the close's distance above the middle of its bar
      "ts_decay_linear(finish, {m})": the close's usual distance above the middle of its bar
      "ts_mean(above_vwap, {s})": the close's premium to VWAP
      "ts_sum(finish, {m}) / ts_sum(span, {m})": the close's usual place in its bar
  sector_reversal:
    hypothesis: A symbol that has outrun its sector falls back to it.
    reason: News moves whole sectors, so a move of one member alone is more often pressure.
    direction: -1
    forms:
      "group_neutralize(ts_sum(move, {s}), sector)": the recent return less the sector's
      "group_zscore(ts_sum(move, {m}), sector)": the return's z-score within the sector
  rejected_highs:
    hypothesis: Long upper wicks precede falls.
    reason: Each attempt to rise met a supply that is not yet used up.
    direction: -1
    forms:
      "ts_mean(upper_wick, {s})": the recent upper wick
      "ts_mean(upper_wick, {m})": the average upper wick
      "ts_mean(upper_wick - lower_wick, {m})": the upper wick less the lower
      "ts_sum(upper_wick, {m}) / ts_sum(span, {m})": the upper wick's share of the range
  absorbed_lows:
    hypothesis: Long lower wicks precede rises.
    reason: Each sell-off met a demand that is still there.
    direction: 1
    forms:
      "ts_mean(lower_wick, {s})": the recent lower wick
      "ts_mean(lower_wick, {m})": the average lower wick
      "ts_sum(lower_wick, {m}) / ts_sum(span, {m})": the lower wick's share of the range
  panic_rebound:
    hypothesis: After a sell-off, the deepest losers rebound most.
    reason: Forced sellers accept any price, and the discount closes when they are done.
    direction: -1
    event: sell_off
    forms:
      "ts_sum(move, {s})": the recent return
      "close / ts_max(close, {m})": the price over its recent high
      "ts_min(move, {s}) / ts_std_dev(move, {l})": the worst recent return per unit of volatility
momentum:
  price_momentum:
    hypothesis: Long-run winners keep winning, apart from their latest move.
    reason: News spreads slowly, and holders sell winners too early.
    direction: 1
    forms:
      "ts_delay(close, {m}) / ts_delay(close, {l})": the long-run return without its latest part
      "close / ts_delay(close, {l})": the long-run return
      "ts_mean(close, {m}) / ts_mean(close, {l})": the fast moving average over the slow
  steady_momentum:
    hypothesis: Gains that came in many small steps persist.
    reason: Small pieces of news draw little attention, so they are priced late.
    direction: 1
    forms:
      "ts_mean(sign(move), {l})": the share of rising bars
      "ts_mean(move, {l}) / ts_std_dev(move, {l})": the long-run Sharpe ratio
      "ts_mean(rank(move), {l})": the average rank of the return
      "ts_percentile(move, {m}, 0.5)": the median return
  clean_trend:
    hypothesis: A price that keeps close to a rising line goes on rising.
    reason: A large order worked over time leaves a straight trail.
    direction: 1
    forms:
      "ts_slope(close, {m}) / close": the slope of the price's trend line
      "ts_r2(close, {m}) * sign(ts_slope(close, {m}))": the trend line's R², signed by its slope
      "ts_sum(move, {m}) / ts_sum(size_of_move, {m})": the net move over the distance travelled
  near_the_high:
    hypothesis: Symbols near their long-run high outperform.
    reason: Traders anchor on the high and are slow to bid through it on good news.
    direction: 1
    forms:
      "close / ts_max(close, {l})": the price over its long-run high
      "close / ts_max(high, {m})": the price over its recent high
      "-ts_arg_max(close, {l})": the age of the long-run high
      "ts_arg_min(close, {m}) - ts_arg_max(close, {m})": the age of the low less that of the high
  opening_momentum:
    hypothesis: Gains made between bars persist.
    reason: The same clientele trades at each open, on news that it is first to read.
    direction: 1
    forms:
      "ts_sum(gap, {s})": the recent close-to-open return
      "ts_sum(gap, {m})": the cumulative close-to-open return
      "ts_sum(gap, {l})": the long-run close-to-open return
      "ts_mean(sign(gap), {m})": the share of bars that open higher
      "ts_sum(min(gap, 0), {m})": the sum of downward gaps
  calm_bar_momentum:
    hypothesis: Returns on calm bars persist, while those on wild bars reverse.
    reason: Overreaction needs attention, and attention comes with a wide range.
    direction: 1
    forms:
      "-ts_corr(move, span, {m})": the correlation of returns with the range
      "ts_sum(move * (0.5 - ts_rank(span, {m})), {l})": the return on narrow bars less that on wide ones
      "-ts_covariance(move, size_of_move, {l})": the covariance of returns with their size
  acceleration:
    hypothesis: A trend that is speeding up is near its end.
    reason: Late buyers extrapolate, and no one is left to follow them.
    direction: -1
    forms:
      "ts_slope(move, {m})": the trend in returns
      "ts_delta(ts_sum(move, {m}), {m})": the latest period's return less the one before
      "ts_mean(move, {s}) - ts_mean(move, {l})": the recent mean return less the long-run one
  sector_momentum:
    hypothesis: Members of a rising sector outperform.
    reason: News about an industry reaches its lesser members late.
    direction: 1
    forms:
      "ts_sum(move - group_neutralize(move, sector), {s})": the sector's recent return
      "ts_sum(move - group_neutralize(move, sector), {l})": the sector's long-run return
  market_lag:
    hypothesis: Symbols that trail the market catch up with its latest move.
    reason: Common news is priced first where attention and liquidity are greatest.
    direction: 1
    forms:
      "ts_corr(move, ts_delay(market, 1), {l}) * ts_sum(market, {s})": the market's recent return times the symbol's tendency to follow it late
      "ts_covariance(move, market, {l}) * ts_sum(market, {s})": the market's recent return times the symbol's beta
  own_persistence:
    hypothesis: A symbol whose moves have persisted will follow its latest move.
    reason: Its clientele, whether trend followers or market makers, changes slowly.
    direction: 1
    forms:
      "ts_corr(move, ts_delay(move, 1), {l}) * ts_sum(move, {s})": the recent return times the autocorrelation of returns
      "ts_std_dev(ts_sum(move, 5), {l}) / ts_std_dev(move, {l}) * ts_sum(move, {s})": the recent return times the variance ratio
  time_of_day:
    hypothesis: Returns repeat at the same time on the next day.
    reason: Funds split large orders over days on a fixed schedule.
    direction: 1
    forms:
      "ts_delay(ts_sum(move, {horizon}), {yesterday})": the return over the same hours yesterday
      "ts_delay(ts_sum(move + ts_delay(move, {day}) + ts_delay(ts_delay(move, {day}), {day}), {horizon}), {yesterday})": the return over the same hours of the last three days
  breakout:
    hypothesis: After a new high, the strongest movers continue.
    reason: Stops and trend followers buy once the old high gives way.
    direction: 1
    event: new_high
    forms:
      "ts_sum(move, {s})": the recent return
      "ts_sum(move * activity, {s})": the recent return weighted by relative volume
      "ts_mean(finish, {s})": the close's distance above the middle of its bar
volatility:
  low_volatility:
    hypothesis: Calm symbols outperform volatile ones.
    reason: Investors who can't borrow overpay for risk.
    direction: -1
    forms:
      "ts_std_dev(move, {m})": volatility
      "ts_std_dev(move, {l})": long-run volatility
      "ts_decay_linear(size_of_move, {m})": the recency-weighted size of moves
      "ts_std_dev(close, {m}) / close": the dispersion of recent closes
  wide_range:
    hypothesis: Symbols with wide bars underperform.
    reason: A wide range shows disagreement, and optimists set the price where shorting is hard.
    direction: -1
    forms:
      "ts_mean(span, {s})": the recent high-low range
      "ts_decay_linear(span, {m})": the recency-weighted high-low range
      "ts_min(span, {m})": the range of the narrowest recent bar
      "ts_max(high, {m}) / ts_min(low, {m})": the recent high over the recent low
  idiosyncratic_risk:
    hypothesis: Symbols that move apart from the market underperform.
    reason: Their own stories attract speculators, and are costly to trade against.
    direction: -1
    forms:
      "ts_std_dev(normalize(move), {m})": the volatility of excess returns
      "-ts_corr(move, market, {m})": the recent correlation with the market
      "-ts_corr(move, market, {l})": the long-run correlation with the market
      "ts_mean(abs(rank(move) - 0.5), {m})": the frequency of extreme ranks among movers
  low_beta:
    hypothesis: Symbols with a low market beta outperform.
    reason: Limits on leverage crowd investors into high beta.
    direction: -1
    forms:
      "ts_covariance(move, market, {l})": market beta
      "ts_covariance(move, min(market, 0), {l})": downside beta
  lottery:
    hypothesis: Symbols with a recent jackpot bar underperform.
    reason: Gamblers overpay for a small chance of a large gain.
    direction: -1
    forms:
      "ts_max(move, {m})": the best recent return
      "ts_percentile(move, {m}, 0.9)": the 90th percentile of returns
      "ts_max(high / ts_delay(close, 1), {m})": the largest recent spike from close to high
      "ts_mean(rank(move) > 0.95, {m})": the share of bars among the top movers
  skewness:
    hypothesis: Symbols whose risk is mostly upside underperform.
    reason: Investors accept lower returns for positive skew, and want pay for crash risk.
    direction: -1
    forms:
      "ts_mean(move ^ 3, {m}) / ts_std_dev(move, {m}) ^ 3": the skewness of returns
      "ts_std_dev(max(move, 0), {m}) / ts_std_dev(move, {m})": the upside's share of volatility
      "ts_min(move, {m})": the worst recent return
  volatility_shock:
    hypothesis: A rise in volatility is followed by lower returns.
    reason: Risk limits make holders cut positions over the following bars.
    direction: -1
    forms:
      "ts_std_dev(move, {m}) / ts_std_dev(move, {l})": recent volatility over long-run volatility
      "ts_mean(span, {s}) / ts_mean(span, {l})": the recent range over the usual range
      "ts_slope(span, {m})": the trend in the high-low range
  unstable_volatility:
    hypothesis: Symbols whose volatility is itself erratic underperform.
    reason: Uncertainty about risk widens disagreement about value.
    direction: -1
    forms:
      "ts_std_dev(span, {m}) / ts_mean(span, {m})": the variability of the range, relative to its mean
      "ts_std_dev(size_of_move, {l}) / ts_mean(size_of_move, {l})": the variability of the size of moves, relative to its mean
      "ts_std_dev(span, {m})": the variability of the high-low range
  gap_risk:
    hypothesis: Symbols that gap often underperform.
    reason: Gaps mark stories that draw speculative orders to the open.
    direction: -1
    forms:
      "ts_mean(abs(gap), {s})": the size of recent opening gaps
      "ts_std_dev(gap, {m})": the volatility of opening gaps
      "ts_std_dev(gap, {m}) / ts_std_dev(body, {m})": close-to-open volatility over open-to-close volatility
  bounce_risk:
    hypothesis: Symbols whose highs run further than their lows underperform.
    reason: Eager buying shows in the highs before it shows in the close.
    direction: -1
    forms:
      "ts_std_dev(high, {m}) / ts_std_dev(low, {m})": the volatility of highs over that of lows
      "ts_corr(span, close, {m})": the correlation of the range with the price
      "ts_mean(high / open - open / low, {m})": the run from open to high less that from open to low
liquidity:
  illiquidity:
    hypothesis: Symbols whose price moves much on little trading outperform.
    reason: Holders want pay for the cost of getting out.
    direction: 1
    forms:
      "log(ts_sum(size_of_move, {m}) / ts_sum(traded, {m}))": the price move per unit of value traded
      "log(ts_sum(span, {s}) / ts_sum(traded, {s}))": the range per unit of value traded
  neglect:
    hypothesis: Thinly traded symbols outperform.
    reason: Few follow them, so they are priced for a higher return.
    direction: -1
    forms:
      "ts_mean(turnover, {s})": the value recently traded
      "ts_mean(turnover, {l})": the value usually traded
      "ts_min(turnover, {m})": the value traded on the quietest recent bar
      "ts_max(turnover, {m})": the value traded on the busiest recent bar
  abnormal_turnover:
    hypothesis: Symbols that trade far more than usual underperform.
    reason: Attention brings buyers more than sellers, and it fades.
    direction: -1
    forms:
      "ts_mean(volume, {s}) / ts_mean(volume, {l})": recent volume over usual volume
      "ts_mean(volume, {m}) / ts_mean(volume, {l})": medium-term volume over usual volume
      "ts_zscore(turnover, {m})": the z-score of the value traded
      "ts_slope(turnover, {m})": the trend in the value traded
  erratic_turnover:
    hypothesis: Symbols with steady volume outperform.
    reason: Bursts of trading mark speculation rather than lasting demand.
    direction: -1
    forms:
      "ts_std_dev(activity, {m})": the variability of relative volume
      "ts_std_dev(turnover, {m})": the variability of the log value traded
      "ts_std_dev(turnover_change, {m})": the variability of changes in the value traded
      "log(ts_std_dev(traded, {m}))": the standard deviation of the value traded
      "ts_max(volume, {m}) / ts_mean(volume, {l})": the largest recent volume over usual volume
  liquidity_shock:
    hypothesis: A symbol whose price impact has just risen underperforms.
    reason: The higher return that illiquidity demands is priced in slowly.
    direction: -1
    forms:
      "ts_zscore(log(ts_sum(size_of_move, {s}) / ts_sum(traded, {s})), {l})": the z-score of recent price impact
      "ts_mean(span, {s}) / ts_mean(span, {l}) / ts_mean(activity, {s})": the relative range per unit of relative volume
  wide_spread:
    hypothesis: Symbols whose price bounces back and forth outperform.
    reason: The bounce reveals a wide spread, which holders are paid for.
    direction: -1
    forms:
      "ts_corr(move, ts_delay(move, 1), {m})": the autocorrelation of returns
      "ts_covariance(move, ts_delay(move, 1), {l})": the autocovariance of returns
      "ts_sum(size_of_move, {m}) / ts_sum(span, {m})": the share of the range that the close keeps
price_volume:
  price_volume_divergence:
    hypothesis: Symbols whose volume peaks with their price underperform.
    reason: The crowd bought at the top, and sells into any recovery.
    direction: -1
    forms:
      "ts_corr(close, volume, {m})": the correlation of price with volume
      "ts_corr(high, turnover, {m})": the correlation of the high with the value traded
      "ts_corr(ts_rank(close, {m}), rank(activity), {m})": the correlation of the price's rank with that of relative volume
      "ts_corr(close, turnover, {l})": the long-run correlation of price with the value traded
  chased_moves:
    hypothesis: Symbols whose rises draw volume underperform.
    reason: Return chasers are uninformed, and their orders reverse.
    direction: -1
    forms:
      "ts_corr(move, turnover_change, {m})": the correlation of returns with changes in the value traded
      "ts_corr(move, turnover, {m})": the correlation of returns with the value traded
      "ts_corr(ts_delay(move, 1), turnover, {m})": the correlation of returns with the next bar's value traded
      "ts_corr(body, activity, {m})": the correlation of open-to-close returns with relative volume
  volume_leads_price:
    hypothesis: Where volume comes before rises, the symbol outperforms.
    reason: Informed traders build positions before the news is out.
    direction: 1
    forms:
      "ts_corr(move, ts_delay(turnover, 1), {m})": the correlation of the value traded with the next return
      "ts_corr(gap, ts_delay(turnover, 1), {m})": the correlation of the value traded with the next opening gap
  heavy_volume_reversal:
    hypothesis: Moves on heavy volume reverse more than those on light volume.
    reason: Heavy volume shows inventory that market makers must unwind.
    direction: -1
    forms:
      "ts_sum(move * activity, {s})": the recent return weighted by relative volume
      "ts_sum(move * volume, {m}) / ts_sum(volume, {m})": the volume-weighted return
      "ts_sum(body * activity, {m})": the open-to-close return weighted by relative volume
      "ts_covariance(move, activity, {l})": the covariance of returns with relative volume
  paper_gains:
    hypothesis: A price far above what holders paid underperforms.
    reason: Holders with gains are the readiest sellers.
    direction: -1
    forms:
      "close * ts_sum(volume, {m}) / ts_sum(vwap * volume, {m})": the price over its recent VWAP
      "close * ts_sum(volume, {l}) / ts_sum(close * volume, {l})": the price over its long-run volume-weighted mean
  accumulation:
    hypothesis: Symbols whose volume falls on strong closes outperform.
    reason: A patient buyer is absorbing the supply.
    direction: 1
    forms:
      "ts_sum(finish * volume, {m}) / ts_sum(span * volume, {m})": the volume-weighted place of the close in its bar
      "ts_sum(sign(move) * volume, {m}) / ts_sum(volume, {m})": the share of volume on rising bars
      "ts_corr(finish, turnover, {m})": the correlation of strong closes with the value traded
  excitable_volume:
    hypothesis: Symbols whose range widens with volume underperform.
    reason: Their volume is urgent speculation, not patient supply and demand.
    direction: -1
    forms:
      "ts_corr(span, turnover, {m})": the correlation of the range with the value traded
      "ts_corr(size_of_move, turnover, {m})": the correlation of the size of moves with the value traded
      "ts_corr(upper_wick, activity, {m})": the correlation of the upper wick with relative volume
  quiet_burst_acceptance:
    hypothesis: A volume burst in a quiet market continues where the price accepts it.
    reason: Trading that wakes a quiet market is more often informed.
    direction: 1
    event: quiet_burst
    forms:
      "ts_sum(move, {s})": the recent return
      "ts_mean(finish, {s})": the close's distance above the middle of its bar
      "ts_mean(imbalance, {s})": recent net taker buying
order_flow:
  taker_pressure:
    hypothesis: Net buying by takers is followed by rises.
    reason: Large orders are split, so the flow that has come foretells the rest.
    direction: 1
    forms:
      "ts_mean(imbalance, {s})": recent net taker buying
      "ts_decay_linear(imbalance, {m})": recency-weighted net taker buying
      "ts_sum(imbalance * activity, {s})": net taker buying weighted by relative volume
      "ts_mean(imbalance, {l})": long-run net taker buying
  flow_surprise:
    hypothesis: Taker buying that is unusual for the symbol is followed by rises.
    reason: Only the unexpected part of the flow carries information.
    direction: 1
    forms:
      "ts_zscore(ts_mean(imbalance, {s}), {l})": the z-score of recent net taker buying
      "ts_mean(imbalance, {s}) - ts_mean(imbalance, {l})": recent net taker buying less the usual
  unconfirmed_move:
    hypothesis: A rise without taker buying behind it reverses.
    reason: The price drifted through a thin book, with no demand to hold it.
    direction: -1
    forms:
      "ts_zscore(ts_sum(move, {s}), {l}) - ts_zscore(ts_sum(imbalance, {s}), {l})": the recent return in excess of taker buying
      "ts_corr(move, imbalance, {m}) * ts_sum(move, {s})": the recent return times the price's sensitivity to taker flow
  flow_impact:
    hypothesis: Symbols whose price follows taker flow closely underperform.
    reason: Their book is thin, and their holders are impatient.
    direction: -1
    forms:
      "ts_corr(move, imbalance, {m})": the correlation of returns with net taker buying
      "ts_corr(imbalance, ts_delay(move, 1), {l})": the correlation of returns with the next bar's net taker buying
  large_tickets:
    hypothesis: Moves made by large trades continue.
    reason: Large trades come from better informed traders.
    direction: 1
    forms:
      "ts_corr(move, ticket_size, {m})": the correlation of returns with the size of trades
      "ts_mean(ts_zscore(ticket_size, {l}) * sign(move), {s})": the size of recent trades, signed by the move
  retail_frenzy:
    hypothesis: A surge in the number of trades is followed by falls.
    reason: Many small orders mark a crowd that is late.
    direction: -1
    forms:
      "ts_mean(tickets, {s}) / ts_mean(tickets, {l})": the recent number of trades over the usual
      "ts_corr(close, tickets, {m})": the correlation of price with the number of trades
      "-ts_mean(ticket_size, {m})": the size of trades
open_interest:
  weak_rebound:
    hypothesis: After a crash in open interest, a rebound that taker flow does not confirm fails.
    reason: Deleveraging ends the forced selling, but without fresh buyers the price can't hold.
    direction: -1
    event: open_interest_crash
    forms:
      "ts_zscore(ts_sum(move, {s}), {l}) - ts_zscore(ts_sum(imbalance, {s}), {l})": the recent return in excess of taker buying
      "ts_decay_linear(ts_zscore(move, {l}) - ts_zscore(imbalance, {l}), {s})": the recency-weighted return in excess of taker buying
      "ts_zscore(ts_sum(move, {s}), {l}) - ts_zscore(ts_delta(carry, {s}), {l})": the recent return in excess of the rise in the basis
  leverage_build_up:
    hypothesis: Fast growth of open interest is followed by falls.
    reason: New leveraged positions are the first to be liquidated.
    direction: -1
    forms:
      "ts_sum(interest_change, {m})": the growth of open interest
      "ts_zscore(interest, {l})": the z-score of open interest
  committed_trend:
    hypothesis: A move on rising open interest continues.
    reason: New positions show conviction, where closing ones only end old bets.
    direction: 1
    forms:
      "ts_sum(move, {s}) * ts_zscore(ts_sum(interest_change, {s}), {l})": the recent return times the growth of open interest
      "ts_corr(move, interest_change, {m})": the correlation of returns with the growth of open interest
  crowded_longs:
    hypothesis: Where most accounts are long, the price falls.
    reason: A crowded side has no new buyers and many stops.
    direction: -1
    forms:
      "ts_zscore(crowding, {l})": the z-score of the long-short ratio
      "ts_delta(crowding, {s})": the recent change in the long-short ratio
      "ts_mean(crowding, {m})": the average long-short ratio
basis:
  rich_basis:
    hypothesis: A contract that trades rich to its index underperforms.
    reason: Longs pay for leverage, and arbitrage closes the gap.
    direction: -1
    forms:
      "ts_mean(carry, {s})": the recent basis
      "ts_zscore(carry, {l})": the z-score of the basis
      "ts_mean(carry, {l})": the long-run basis
  basis_momentum:
    hypothesis: A widening basis is followed by rises.
    reason: Informed traders reach for the derivative first.
    direction: 1
    forms:
      "ts_delta(carry, {s})": the recent change in the basis
      "ts_slope(carry, {m})": the trend in the basis
  leveraged_rally:
    hypothesis: A rise that is led by the basis reverses.
    reason: It rests on borrowed money rather than on spot demand.
    direction: -1
    forms:
      "ts_corr(move, ts_delta(carry, 1), {m}) * ts_sum(move, {s})": the recent return times its correlation with changes in the basis
      "ts_zscore(ts_sum(move, {s}), {l}) + ts_zscore(carry, {l})": the sum of the z-scores of the recent return and the basis
