"""The one record: typed packets in a hash chain. Pools, beliefs and search trees are folds over it."""
