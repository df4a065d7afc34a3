stages:
  seal:
    cmd: aqua-kit run seal
    deps:
    - aqua_kit
    - notebooks/seal.ipynb
    - data
    params:
    - splits
    - label
    - book
    - costs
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
    params:
    - seed
    - mine
    - llm
    outs:
    - results/mine/ledger.jsonl
    - results/mine/factors.json
    - results/mine/memory.json
    - results/notebooks/mine.ipynb
    metrics:
    - results/mine/metrics.json
  report:
    cmd: aqua-kit run report
    deps:
    - aqua_kit
    - notebooks/report.ipynb
    - results/development
    - results/holdout
    - results/mine/ledger.jsonl
    - results/mine/factors.json
    - trials.jsonl
    outs:
    - results/notebooks/report.ipynb
    metrics:
    - results/report/metrics.json
