"""Model development: config diffs, their networks, training and baselines. It never imports `mining`."""
