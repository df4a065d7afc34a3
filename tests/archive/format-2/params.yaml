format: 2
seed: 0                           # Random seed. The same seed, data and parameters give the same results
workers: 2                        # Number of threads, or a Dask scheduler as tcp://HOST:PORT. It changes speed, never results

splits:                           # Dates that divide the data into train, valid, test and holdout, in that order
  valid: "2015-07-30"             # First date or time of the validation split. Everything earlier is train
  test: "2015-10-01"              # First date or time of the test split, on which you compare experiments
  holdout: "2015-12-03"           # First date or time of the holdout, which only the report scores
  live: null                      # First date or time after the holdout. Null: bars appended after the verdict are live
  embargo: 0                      # Bars left unscored at the start of valid, test and holdout, as a gap between splits

label:                            # The forward return that signals predict. A bar is one time step of the data
  horizon: 1                      # Length of the forward return, in bars from entry to exit
  delay: 1                        # Bars from the signal to the entry. 0 trades at the same close that the signal reads
  price: "close"                  # Price of entry and exit: close, open or vwap. The last two need a delay of 1 or more
  overnight: false                # Intraday bars only: true keeps the returns that span a night, false leaves them unscored

book:                             # How a signal becomes positions. Weights are fractions of capital
  weighting: "optimal"            # Portfolio construction: optimal, rank, quantile, threshold, topk, brain or plugin/NAME
  side: "long_short"              # long_short, or long_only, whose returns are reported in excess of the benchmark
  holding: null                   # Holding period of a rank, quantile or threshold book, in bars. Null: label.horizon
  quantile: 0.2                   # Quantile book: fraction of the symbols on each side. 0.2 is the top and bottom quintiles
  threshold: 1.0                  # Threshold book: z-score that a symbol's signal must pass to be held
  leverage: null                  # Optimiser: gross exposure of a long-short book. Null: 1, or no cap if volatility is set
  volatility: null                # Optimiser: annual volatility target of a long-short book, such as 0.1. Null: none
  tracking_error: null            # Optimiser: annual tracking error target of a long-only book. Null: 0.02
  benchmark: null                 # Data field with the index weights for a long-only book. Null: the equal-weighted universe
  max_position: null              # Optimiser: largest weight of a symbol. Null: 5 times an equal weight, or no cap if long-only
  max_turnover: null              # Optimiser: most buys plus sells in one bar, as a fraction of capital. Null: no cap
  max_sector: null                # Optimiser: largest net weight of a sector, relative to the benchmark. Null: no cap
  max_style: null                 # Optimiser: largest active exposure to a style such as momentum, in z-scores. Null: no cap
  screen: true                    # Optimiser: avoid symbols with stale prices or bid-ask bounce, and cap illiquid positions
  max_stale: 20                   # Bars without a trade after which a halted position stops counting as exposure
  top_k: null                     # Top-k book: number of symbols held. Null: 50, or a sixth of the universe if that is less
  drop: null                      # Top-k book: most holdings replaced in one bar. Null: a tenth of top_k
  brain:                          # For `weighting: brain`, which builds positions as WorldQuant BRAIN does
    neutralization: "MARKET"      # Group to demean the signal within: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY
    decay: 0                      # Window of a linearly weighted average of the signal, in bars. 0 for none
    truncation: 0.08              # Largest weight of one symbol, as a fraction of the book. 0 for no cap

costs:                            # Trading costs, which the backtest charges and the optimiser allows for
  buy_bps: 5.0                    # Fees and taxes on a purchase, in basis points of the value traded
  sell_bps: 5.0                   # Fees and taxes on a sale, in basis points of the value traded
  spread: null                    # Data field with the bid-ask spread as a fraction of price. Each trade also pays half of it
  capital: null                   # Size of the book, in the prices' currency. Setting it turns on impact and participation
  impact: 1.0                     # Market impact: a trade costs this × a bar's volatility × √(its value / average traded value)
  participation: 0.05             # Largest trade, as a fraction of the average value traded in a bar. Null: no cap
  borrow_bps: 0.0                 # Borrow fee on short positions, in basis points a year
  no_short: []                    # Symbols that can't be shorted, or patterns such as `SH688*`
  shortable: null                 # Data field that is above 0 when a symbol can be shorted. Null: no such restriction
  funding: null                   # Data field with the funding rate that longs pay shorts in each bar, as in perpetual futures

mine:                             # The factor search. A formula's gain is its partial IC, given the pool of factors kept so far
  goal: "reversal"                # Your research question, in words, which steers the search. Empty for a broad search
  events: {}                      # Your own events to study, as name and trigger formula: {gap_down: 'returns < -0.05'}
  objective: "returns"            # Score to maximise: returns, ic, residual_ic (styles removed), brain_local or brain_remote
  libraries: []                   # Factor libraries to test before the search's own ideas: alpha158, alpha101
  runs: 1                         # Rounds of search. Each is planned from the results of the earlier ones
  pipelines: 3                    # Hypotheses tested in each run. The stage's time grows with runs × pipelines
  in_flight: 2                    # Hypotheses in progress at once. Unlike workers, it changes the results
  candidates: 4                   # Formulas drafted for each hypothesis. Rounds of revision halve them until one is left
  widening: 7.0                   # Breadth of the search: up to this × √(hypotheses tested) start a new line of ideas
  reward: "train"                 # Gain that steers the search: train, or held (the lesser of the gains on train and valid)
  max_correlation: 0.85           # Highest correlation allowed between two factors. Above it, only the better one stays
  min_train_t: 1.0                # Lowest t-statistic of a new factor's gain on train. Higher admits fewer lucky factors
  min_valid_t: 0.0                # On valid, the gain must keep its sign and have a t-statistic above this
  pool_size: 100                  # Most factors in the pool. When it is full, the least useful is dropped
  shrinkage: 1.5                  # Ridge penalty on the weights of the standardised factors. Higher shrinks them more
  half_life: 0.3                  # Half-life of the sample weights, as a fraction of the fitting period. Null: equal weights
  roles:                          # Who does each job: `policy` (built-in rules), or the name of a model under llm.models
    plan: "policy"                # Chooses the mechanisms that each run explores
    propose: "policy"             # States hypotheses, and writes and revises formulas
    review: "policy"              # Adds warnings to those of the built-in review
  brain:                          # WorldQuant BRAIN's settings, for the two brain objectives
    neutralization: "MARKET"      # Group to demean the signal within: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY
    decay: 0                      # Window of a linearly weighted average of the signal, in bars. 0 for none
    truncation: 0.08              # Largest weight of one symbol, as a fraction of the book. 0 for no cap
    region: "USA"                 # BRAIN's region, for simulations on BRAIN itself
    universe: "TOP3000"           # BRAIN's universe, for simulations on BRAIN itself
    fields: {}                    # BRAIN's name for each of your data fields other than prices and volume, as {yours: theirs}

train:                            # The neural network that forecasts returns, and the search over its config
  enabled: true                   # False skips this stage, and the strategy then has no network
  variants: 2                     # Number of network configs to train and compare, including the first
  seeds: 2                        # Networks trained and averaged for each config. More are slower, and tell luck from skill better
  refits: 2                       # Walk-forward refits before the holdout, continued at that interval. 0 never refits
  steps: 40                       # Gradient steps for each network. Null: 3 epochs, but from 150 to 1,500 steps
  base: "mlp"                     # Architecture to start from: mlp, or hybrid (slower, and reads a window of past bars)
  start: {"sampler.batch": 512, "arch.width": 16}  # Changes to that base for the first variant, such as {optim.lr: 0.002}
  diffs: []                       # Your own variants, each as changes to the first. They are trained before any proposed one
  features: []                    # Your own formulas, added to the network's standard input features
  mined_factors: false            # True adds the mined factors to the network's inputs
  baselines: ["ridge"]            # Simpler models to compare with. Also available, and slower: lstm, xlstm, gru
  in_flight: 2                    # Variants in progress at once. Unlike workers, it changes the results
  device: "cpu"                   # cpu or cuda. CUDA trains in bf16 if the GPU supports it
  processes: 1                    # Processes that share each training batch. With cuda, each needs its own GPU
  threads: 1                      # PyTorch threads for each variant. It changes the weights' last digits
  roles:                          # Who does each job: `policy` (built-in rules), or the name of a model under llm.models
    propose: "policy"             # Proposes changes to the network's config

leap:                             # A second search, which adds factors to the pool. A leap tries several cycles' work in one step
  enabled: true                   # False skips this stage, and the strategy then has none of its factors
  cycles: 6                       # Length of the search, in cycles of proposing and reviewing. A leap uses several at once
  candidates: 2                   # Formulas proposed in each cycle
  holdings: 3                     # Most factors combined in a portfolio, or the pool's size if that is larger
  warmup: 3                       # Ordinary cycles to run before the first leap is tried
  max_horizon: 2                  # Most cycles that one leap covers, an even number. 0 turns leaps off
  min_confidence: 0.0             # A leap is tried only if its predicted probability of being accepted is at least this
  max_uncertainty: 1.0            # A leap is tried only if the standard deviation of that prediction is at most this
  max_severity: "major"           # Worst review finding that an accepted leap may have: none, minor, major or critical
  tolerance: 0.1                  # Fraction by which a leap's IC and Sharpe ratio may trail those expected of ordinary cycles
  roles:                          # Who does each job: `policy` (built-in rules), or the name of a model under llm.models
    alpha_miner: "policy"         # Proposes factors
    evaluation_miner: "policy"    # Proposes metrics for ranking factors, and rules for the portfolio
    alpha_panel: "policy"         # The three reviewers of new factors
    metric_panel: "policy"        # The three reviewers of metrics and portfolios
    report: "policy"              # Reads recent cycles, and advises the two miners

trade:                            # The final strategy, which combines the factors and the network
  enabled: true                   # False skips this stage. The verdict is then on the factors, model and portfolios alone
  min_t: 1.0                      # Trade only if the net return before the holdout has this t-statistic or more. Null: always
  lot: 1.0                        # Lot size: orders are in multiples of this many shares

door:                             # Budgets for your own ideas and outside agents', which limit overfitting to valid
  valid_scores: 200               # Most formulas that `aqua-kit eval` and `study.evaluate` may score on valid, in total
  proposals: 200                  # Most formulas that you or an outside agent may propose to the search, in total
  diffs: 20                       # Most changes to the network's config that may be proposed, in total

llm:                              # Language models. None is used until a key under `roles` names one
  models: {}                      # Models by a name of your choice, as {NAME: {provider: ..., model: ...}}
  max_calls: 10000                # Most requests that the study may send, in total. 0 only replays recorded replies
  max_tokens: 50000000            # Most tokens that the study may use, in total
  timeout: 600.0                  # Seconds to wait for a reply
  retries: 4                      # Retries of a request after a timeout, rate limit or server error
  repairs: 2                      # Times that an invalid reply is sent back for correction before it is dropped
