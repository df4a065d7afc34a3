format: 2
seed: 0                           # Every random draw derives from it
workers: 2                        # Threads, or a Dask scheduler as tcp://HOST:PORT; they change no result

splits:
  valid: "2015-07-30"             # First date or time of valid; train is everything before
  test: "2015-10-01"              # First date or time of test
  holdout: "2015-12-03"           # First date or time of the holdout
  live: null                      # First date or time after it; null for bars that came after the verdict
  embargo: 0                      # Bars left unscored at the start of valid, test and holdout

label:
  horizon: 1                      # Bars from entry to exit
  delay: 1                        # Bars from the signal to entry
  price: "close"                  # Price of entry and exit
  overnight: false                # Whether an intraday label may span the night

book:
  weighting: "optimal"            # The policy: optimal, rank, quantile, threshold, topk or brain
  side: "long_short"              # Long-only is net of a benchmark
  holding: null                   # Bars that a rank, quantile or threshold book holds; null for the horizon
  quantile: 0.2                   # Share of the symbols on each side of a quantile book
  threshold: 1.0                  # Z-score beyond which a threshold book holds a symbol
  leverage: null                  # Gross exposure of a long-short book. Null is 1, or no cap if volatility is set
  volatility: null                # Yearly volatility that a long-short book aims for, such as 0.1
  tracking_error: null            # Yearly tracking error that a long-only book aims for. Null is 0.02
  benchmark: null                 # Field holding a long-only book's index weights. Null for the universe in equal weights
  max_position: null              # Largest weight of a symbol, or its index weight if that is larger
  max_turnover: null              # Most that is bought plus sold in a bar, as a share of capital
  max_sector: null                # Largest net weight of a sector, less the index's
  max_style: null                 # Largest sum of weights, less the index's, times a style's z-scores
  screen: true                    # Whether to avoid symbols whose prices are stale or bounce, and hold little of thin ones
  max_stale: 20                   # Bars with no trade until a position counts as written off
  top_k: null                     # Symbols that a top-k book holds. Null is 50, or a sixth of a smaller universe
  drop: null                      # Most of them replaced a bar. Null is a tenth of top_k
  brain:
    neutralization: "MARKET"      # Whose mean is taken off: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY
    decay: 0                      # Bars of linear decay; 0 for none
    truncation: 0.08              # Largest share of the book in one symbol; 0 for no cap

costs:
  buy_bps: 5.0                    # Cost of buying, in basis points of the value
  sell_bps: 5.0                   # Cost of selling
  spread: null                    # Field holding the bid-ask spread as a share of the price. A trade also pays half of it
  capital: null                   # Size of the book, in the currency of the prices. Null leaves out impact and its cap
  impact: 1.0                     # Deviations of a bar's return that it costs to trade a whole bar's usual value
  participation: 0.05             # Largest trade, as a share of a bar's usual traded value. Null for no cap
  borrow_bps: 0.0                 # Yearly fee on short positions
  no_short: []                    # Symbols that can't be shorted, or patterns such as `SH688*`
  shortable: null                 # Field that is above 0 where a symbol can be shorted
  funding: null                   # Field holding the rate that longs pay shorts at each bar

mine:
  goal: "reversal"                # The research question in words; empty for a broad search
  events: {}                      # Events of your own: a name and its trigger formula
  objective: "returns"            # The aim: returns, ic, residual_ic (styles removed), brain_local or brain_remote
  libraries: []                   # Libraries whose formulas are tried first: alpha158, alpha101
  runs: 1                         # Rounds of plan, search and record
  pipelines: 3                    # Hypotheses tested in each run, each by a tournament
  in_flight: 2                    # Pipelines in progress at once; it changes the search
  candidates: 4                   # Formulas in a tournament's first pass
  widening: 7.0                   # The scheduler's k: the root may open k × √visits lineages
  reward: "train"                 # The gain that is rewarded: train, or held (capped by the gain on valid)
  max_correlation: 0.85           # Highest correlation between two factors; of a closer pair, the better stays
  min_train_t: 1.0                # Lowest t-statistic of a factor's gain on train
  min_valid_t: 0.0                # The gain on valid needs the same sign, and a t-statistic above this
  pool_size: 100                  # Most factors kept; the least useful is evicted first
  shrinkage: 1.5                  # Ridge penalty on the pool's weights; exposures have variance 1
  half_life: 0.3                  # Half-life of the sample weights, as a fraction of the fitting period
  roles:
    plan: "policy"                # Who plans each run: `policy`, or a name under llm.models
    propose: "policy"             # Who states hypotheses, and writes and revises formulas
    review: "policy"              # Who adds warnings to the reviewer's own checks
  brain:
    neutralization: "MARKET"      # Whose mean is taken off: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY
    decay: 0                      # Bars of linear decay; 0 for none
    truncation: 0.08              # Largest share of the book in one symbol; 0 for no cap
    region: "USA"                 # BRAIN's market, for remote simulations
    universe: "TOP3000"           # BRAIN's universe, for remote simulations
    fields: {}                    # BRAIN's name for each field of yours beyond prices and volume

train:
  enabled: true                   # False skips the work, and the report says so
  variants: 2                     # Configs trained, the starting one included
  seeds: 2                        # Networks averaged; a variant must win by more than they differ
  refits: 2                       # Fits for the strategy over development, and as often later; 0 keeps the winner's
  steps: 40                       # Training steps of a network; null for 3 passes over its labels (150 to 1,500)
  base: "mlp"                     # The config to start from; `init` chooses mlp
  start: {"sampler.batch": 512, "arch.width": 16}  # A diff from that config to the first variant
  diffs: []                       # Diffs of your own from the first variant, tried before the proposer's
  features: []                    # Formulas of your own, beside the standard features
  mined_factors: false            # Add the frozen pool's factors as features
  baselines: ["ridge"]            # Also lstm, xlstm and gru, which each take a variant's steps
  in_flight: 2                    # Variants in training at once; it changes the search
  device: "cpu"                   # CUDA trains in bf16 where the GPU has it
  processes: 1                    # Processes that share each batch; with CUDA, one per GPU
  threads: 1                      # Torch threads per variant; it changes the last digits
  roles:
    propose: "policy"             # Who proposes config diffs: `policy`, or a name under llm.models

leap:
  enabled: true                   # False skips the work, and the report says so
  cycles: 6                       # Budget in cycles; a leap uses up several at once
  candidates: 2                   # Formulas that the alpha miner proposes in each cycle
  holdings: 3                     # Most factors in a portfolio, unless the pool has more
  warmup: 3                       # Ordinary cycles before the first leap may be tried
  max_horizon: 2                  # Most cycles in one leap, an even number; 0 never leaps
  min_confidence: 0.0             # Lowest predicted probability of a commit to try a leap
  max_uncertainty: 1.0            # Highest standard deviation among the predictor's samples
  max_severity: "major"           # Worst finding of a panel with which a leap may commit
  tolerance: 0.1                  # Share by which a leap may fall short of what ordinary cycles would reach
  roles:
    alpha_miner: "policy"         # Who proposes factors: `policy`, or a name under llm.models
    evaluation_miner: "policy"    # Who proposes metrics, and the portfolio's rules
    alpha_panel: "policy"         # Who plays the three evaluators of factors
    metric_panel: "policy"        # Who plays the three evaluators of metrics and portfolios
    report: "policy"              # Who advises the two miners

trade:
  enabled: true                   # False skips the work, and the other candidates share the verdict
  min_t: 1.0                      # Least t of its net return in development for the strategy to trade; null always trades
  lot: 1.0                        # Orders are in multiples of this many shares

door:
  valid_scores: 200               # Formulas that `evaluate` may score on valid, in all
  proposals: 200                  # Formulas that may be proposed from outside, in all
  diffs: 20                       # Config diffs that may be proposed to train

llm:
  models: {}                      # Endpoints, by a name that a role can be set to
  max_calls: 10000                # Requests that the study may send in all; 0 only replays
  max_tokens: 50000000            # Tokens that the study may use in all
  timeout: 600.0                  # Seconds to wait for a reply
  retries: 4                      # Further tries after a timeout, rate limit or server error
  repairs: 2                      # Times a bad reply is sent back before it is rejected
