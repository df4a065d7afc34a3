# Your own operators. Formulas call them by name, and the search tries them.
# For example:
#
# import aqua_kit as aq
#
# @aq.operator
# def ts_range(x, n):
#     """highest less lowest value"""
#     return x.rolling(n).max() - x.rolling(n).min()
