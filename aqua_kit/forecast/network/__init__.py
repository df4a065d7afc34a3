"""The neural network: its config, blocks and training. Every module here but `config` and `schedule` loads torch."""
