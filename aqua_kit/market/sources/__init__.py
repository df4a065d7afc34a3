"""Markets that come from elsewhere than a table: Binance, Qlib, the sample and the synthetic one."""
