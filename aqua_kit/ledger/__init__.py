"""The ledger: a hash-chained log of typed messages (packets). All search state is rebuilt by replaying it."""
