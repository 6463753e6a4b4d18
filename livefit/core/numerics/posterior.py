"""The columns of a stretch, and of a posterior: the row that holds what is known of a wander.

A horizon h runs from the newest x, in units of the span of x. Apart from cycles, the level at h is

    state . [1, h, exp(-h / TIME_CONSTANTS[0]), ...]

plus what has yet to happen. The state's first entries are the line's level and its slope by h. The
others are the parts of the present level that die away.
"""

COUNT, WEIGHT, X_LOW, X_HIGH, MEAN_X, MEAN_Y = range(6)
STRETCH_SIZE = 6
HALF_LIVES = (
    4  # Under a half-life, the stretches reach so far back. Older rows have 6% of the weight.
)

TIME_CONSTANTS = (1 / 256, 1 / 64, 1 / 16, 1 / 4)
STATES = 2 + len(TIME_CONSTANTS)

HOUR = 3600.0
DAY_HOURS, WEEK_HOURS = 24, 168

(
    TEXTBOOK,  # 1 if the textbook's answer stands. Then all the rest is 0.
    NOW,  # The newest x.
    SPAN,
    DF,
    LEVEL,  # At the newest x, with cycles.
    TREND,  # Per unit of x.
    TREND_STDERR,
    NOISE,  # The variance about the level of one reading of weight 1.
    WALK,  # The level's variance grows by this times h,
    INTEGRATED_WALK,  # and by this times h^3 / 3.
    LINE_LEVEL,  # At the newest x, of the least-squares line through the stretches' means.
    LINE_SLOPE,  # By h.
    SCATTER,  # The variance of the level about that line.
    DAILY,  # 1 if that cycle was found.
    WEEKLY,
    PERIOD,  # The entries of PROFILE that are used: 0, 24 or 168.
    PHASE,  # The time in seconds that PROFILE's first entry stands for.
    STATE,
) = range(18)
# The lower triangle of the state's covariance, row after row. It is less the variance of each part
# that dies away, which is in the first entry instead: so it gives the variance at any h.
COVARIANCE = STATE + STATES
# What the cycles add to the level, hour by hour. A row may end after its PERIOD entries.
PROFILE = COVARIANCE + STATES * (STATES + 1) // 2
SIZE = PROFILE + WEEK_HOURS
