# Your own models, with fit and predict. The strategy refits each, and stacks it beside ridge and LightGBM.
# For example:
#
# import aqua_kit as aq
# from sklearn.ensemble import ExtraTreesRegressor
#
# @aq.forecaster
# def forest():
#     return ExtraTreesRegressor(50, min_samples_leaf=200, max_features=0.2)
