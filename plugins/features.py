# Your own features. Each parameter names a field. The search, the network and the strategy read them.
# For example:
#
# import aqua_kit as aq
#
# @aq.feature
# def up_days(returns):
#     """the share of recent bars that rose"""
#     return (returns > 0).astype(float).where(returns.notna()).rolling(20).mean()
