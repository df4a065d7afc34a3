"""The one judge: sealed data, splits, labels, costs and scoring."""
