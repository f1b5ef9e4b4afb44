"""The search over places: every pose that a drive still allows, where no single reading can give one.

It is a Gaussian sum filter: a small Kalman filter for each place and heading, with the wheels' errors, the
level and the daylight (`filters`). `mixture` keeps them fine enough and few enough, and `search` judges them.
"""
