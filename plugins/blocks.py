# Your own torch blocks. The train stage tries each, and a config names one as plugin/NAME.
# For example:
#
# import aqua_kit as aq
# from torch import nn
#
# @aq.block
# def bottleneck(width):
#     return nn.Sequential(nn.Linear(width, 4), nn.Tanh(), nn.Linear(4, width))
