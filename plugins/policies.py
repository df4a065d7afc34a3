# Your own policies, from a signal to weights. Choose one with book.weighting: plugin/NAME.
# For example:
#
# import aqua_kit as aq
#
# @aq.policy
# def slow_ranks(signal):
#     ranks = signal.ewm(span=10).mean().where(signal.notna()).rank(axis=1)
#     tilts = ranks.sub(ranks.mean(axis=1), axis=0)
#     return tilts.div(tilts.abs().sum(axis=1), axis=0)
