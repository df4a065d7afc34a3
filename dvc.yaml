stages:
  history:
    cmd: aqua-kit run history
    outs:
    - .aqua/history/README.txt:
        cache: false
        persist: true
  seal:
    cmd: aqua-kit run seal
    deps:
    - aqua_kit
    - notebooks/seal.ipynb
    - data
    params:
    - splits
    - label
    outs:
    - results/development
    - results/holdout
    - results/notebooks/seal.ipynb
  mine:
    cmd: aqua-kit run mine
    deps:
    - aqua_kit
    - notebooks/mine.ipynb
    - results/development
    - research
    - replies/mine
    - proposals/mine.jsonl
    - plugins/operators.py
    - plugins/features.py
    params:
    - seed
    - mine
    - llm
    outs:
    - results/mine/ledger.jsonl
    - results/mine/factors.json
    - results/mine/memory.json
    - results/mine/curves.json
    - results/notebooks/mine.ipynb
    metrics:
    - results/mine/metrics.json
  train:
    cmd: aqua-kit run train
    deps:
    - aqua_kit
    - notebooks/train.ipynb
    - results/development
    - results/mine/factors.json
    - replies/train
    - proposals/train.jsonl
    - plugins/operators.py
    - plugins/features.py
    - plugins/blocks.py
    params:
    - seed
    - train
    - llm
    outs:
    - results/train/ledger.jsonl
    - results/train/model.json
    - results/train/model.safetensors
    - results/train/curves.json
    - results/notebooks/train.ipynb
    metrics:
    - results/train/metrics.json
  leap:
    cmd: aqua-kit run leap
    deps:
    - aqua_kit
    - notebooks/leap.ipynb
    - results/development
    - results/mine/factors.json
    - replies/leap
    - plugins/operators.py
    - plugins/features.py
    params:
    - seed
    - book
    - costs
    - mine
    - leap
    - llm
    outs:
    - results/leap/ledger.jsonl
    - results/leap/portfolios.json
    - results/leap/curves.json
    - results/notebooks/leap.ipynb
    metrics:
    - results/leap/metrics.json
  trade:
    cmd: aqua-kit run trade
    deps:
    - aqua_kit
    - notebooks/trade.ipynb
    - results/development
    - results/mine/factors.json
    - results/train/model.json
    - results/train/model.safetensors
    - results/leap/portfolios.json
    - plugins/operators.py
    - plugins/features.py
    - plugins/blocks.py
    - plugins/forecasters.py
    - plugins/policies.py
    params:
    - seed
    - book
    - costs
    - trade
    outs:
    - results/trade/strategy.json
    - results/trade/book.safetensors
    - results/trade/curves.json
    - results/notebooks/trade.ipynb
    metrics:
    - results/trade/metrics.json
  report:
    cmd: aqua-kit run report
    deps:
    - aqua_kit
    - notebooks/report.ipynb
    - results/development
    - results/holdout
    - results/mine/ledger.jsonl
    - results/mine/factors.json
    - results/train/ledger.jsonl
    - results/train/model.json
    - results/train/model.safetensors
    - results/leap/ledger.jsonl
    - results/leap/portfolios.json
    - results/trade/strategy.json
    - looks.jsonl
    - searches.jsonl
    - trials.jsonl
    - .aqua/history
    - plugins/operators.py
    - plugins/features.py
    - plugins/blocks.py
    - plugins/forecasters.py
    - plugins/policies.py
    params:
    - book
    - costs
    outs:
    - results/report/curves.json
    - results/notebooks/report.ipynb
    metrics:
    - results/report/metrics.json
plots:
- test_ic:
    x: bar
    y:
      results/trade/curves.json: strategy_ic
      results/mine/curves.json: factors_ic
      results/train/curves.json: model_ic
      results/leap/curves.json: portfolios_ic
    y_label: cumulative IC
    title: On test
- holdout_ic:
    x: bar
    y:
      results/report/curves.json:
      - strategy_ic
      - factors_ic
      - model_ic
      - portfolios_ic
    y_label: cumulative IC
    title: On holdout
- test_net:
    x: bar
    y:
      results/trade/curves.json: strategy_net
      results/mine/curves.json: factors_net
      results/train/curves.json: model_net
      results/leap/curves.json: portfolios_net
    y_label: cumulative net return
    title: On test
- holdout_net:
    x: bar
    y:
      results/report/curves.json:
      - strategy_net
      - factors_net
      - model_net
      - portfolios_net
    y_label: cumulative net return
    title: On holdout
