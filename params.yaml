format: 1
seed: 0                           # Every random draw derives from it
workers: 2                        # Threads; they change no result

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
  runs: 6                         # Rounds of plan, search and record
  pipelines: 40                   # Hypotheses a run, each with a tournament
  in_flight: 10                   # Pipelines dispatched before the first must return
  candidates: 16                  # Formulas in a tournament's first pass
  widening: 3.0                   # The scheduler's k: a node may have k × √visits children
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

train:
  enabled: true                   # False skips the work, and the report says so
  roles:
    propose: "policy"             # Who proposes: `policy`, or a name under llm.models

leap:
  enabled: true                   # False skips the work, and the report says so
  roles:
    propose: "policy"             # Who proposes: `policy`, or a name under llm.models

llm:
  models: {}                      # Endpoints, by a name that a role can be set to
  max_calls: 2000                 # Requests that the study may send in all; 0 only replays
  max_tokens: 10000000            # Tokens that the study may use in all
  timeout: 120.0                  # Seconds to wait for a reply
  retries: 4                      # Further tries after a timeout, rate limit or server error
  repairs: 2                      # Times a bad reply is sent back before it is rejected
