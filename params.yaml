format: 2
seed: 0                           # Every random draw derives from it
workers: 2                        # Threads, or a Dask scheduler as tcp://HOST:PORT; they change no result

splits:
  valid: "2006-06-26"             # First date or time of valid; train is everything before
  test: "2011-06-08"              # First date or time of test
  holdout: "2016-05-23"           # First date or time of the holdout, which runs to the end of the data
  embargo: 0                      # Bars left unscored at the start of valid, test and holdout

label:
  horizon: 5                      # Bars from entry to exit
  delay: 1                        # Bars from the signal to entry
  price: "close"                  # Price of entry and exit
  overnight: false                # Whether an intraday label may span the night

book:
  weighting: "rank"               # By distance from the middle rank, or equal
  quantile: 0.2                   # Share of the symbols on each side of a quantile book
  side: "long_short"              # Long-only is net of the market
  holding: null                   # Bars held; null for the label's horizon
  max_stale: 20                   # Bars with no price after which a position is closed

costs:
  buy_bps: 5.0                    # Cost of buying, in basis points of the value
  sell_bps: 5.0                   # Cost of selling
  borrow_bps: 0.0                 # Yearly fee on short positions
  funding: null                   # Field holding the rate that longs pay shorts at each bar

mine:
  goal: ""                        # The research question in words; empty for a broad search
  events: {}                      # Events of your own: a name and its trigger formula
  objective: "ic"                 # What is scored: ic, residual_ic (styles removed), brain_local or brain_remote (fitness)
  libraries: []                   # Libraries whose formulas are tried first: alpha158, alpha101
  runs: 6                         # Rounds of plan, search and record
  pipelines: 40                   # Hypotheses a run, each with a tournament
  in_flight: 10                   # Pipelines dispatched before the first must return
  candidates: 16                  # Formulas in a tournament's first pass
  widening: 3.0                   # The scheduler's k: a node may have k × √visits children
  reward: "train"                 # The gain that earns a reward: on train, or as much of it as held on valid
  max_correlation: 0.85           # With a pool factor; a formula above it is dropped
  min_train_t: 3.0                # Least t of what a factor adds to the pool on train
  min_valid_t: 0.0                # The same on valid must have a t above this, with the same sign
  pool_size: 100                  # Most factors kept; the one worth least leaves first
  shrinkage: 1.5                  # Ridge penalty of the combination, beside variances of 1
  half_life: 0.3                  # Share of the bars over which a bar's say in the weights halves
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
  variants: 6                     # Configs trained, the starting one included
  steps: null                     # Of each variant; null for 3 passes over train, from 300 to 2,000 steps
  start: {}                       # A diff from the default config to the first variant
  diffs: []                       # Diffs of your own from the first variant, tried before the proposer's
  features: []                    # Formulas of your own, beside the standard features
  mined_factors: false            # Add the frozen pool's factors as features
  baselines: ["features", "ridge", "lightgbm"]  # Also lstm, xlstm and gru, which each take a variant's steps
  in_flight: 2                    # Variants proposed before the first must return
  device: "cpu"                   # CUDA trains in bf16 where the GPU has it
  processes: 1                    # That share each batch; with CUDA, one a GPU
  threads: 1                      # Of torch, for each variant; they change the last digits
  roles:
    propose: "policy"             # Who proposes config diffs: `policy`, or a name under llm.models

leap:
  enabled: true                   # False skips the work, and the report says so
  cycles: 240                     # Cycles to cover; a leap covers several at once
  candidates: 12                  # Formulas that the alpha miner proposes a cycle
  holdings: 30                    # Most factors in a portfolio
  warmup: 16                      # Ordinary cycles before the first leap may be tried
  max_horizon: 8                  # Most cycles in one leap, an even number; 0 never leaps
  min_confidence: 0.4             # Least forecast chance that a leap will commit
  max_uncertainty: 0.2            # Most deviation among the predictor's samples
  max_severity: "major"           # Worst finding of a panel with which a leap may commit
  tolerance: 0.1                  # Share by which a leap may fall short of what ordinary cycles would reach
  roles:
    alpha_miner: "policy"         # Who proposes factors: `policy`, or a name under llm.models
    evaluation_miner: "policy"    # Who proposes metrics, and the portfolio's rules
    alpha_panel: "policy"         # Who plays the three evaluators of factors
    metric_panel: "policy"        # Who plays the three evaluators of metrics and portfolios
    report: "policy"              # Who advises the two miners

llm:
  models: {}                      # Endpoints, by a name that a role can be set to
  max_calls: 2000                 # Requests that the study may send in all; 0 only replays
  max_tokens: 10000000            # Tokens that the study may use in all
  timeout: 120.0                  # Seconds to wait for a reply
  retries: 4                      # Further tries after a timeout, rate limit or server error
  repairs: 2                      # Times a bad reply is sent back before it is rejected
