"""The search tree and a node's record, as the explorer and the published site both show them."""
