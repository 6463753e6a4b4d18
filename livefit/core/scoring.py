"""When a row's error can be an alarm. Like `transforms`, it serves arrays and the kernels alike."""

from typing import Any

# An error below this share of the values that made it is their rounding.
ROUNDING = 2e-15
# Fewer degrees of freedom say little of the noise: rounded readings often lie on a line by chance.
SETTLED_DF = 8


def noise(mse: float, df: float, old_mse: float) -> tuple[float, float]:
    """Just after a restart, the old fit's mse makes up the degrees of freedom that this lacks."""
    if df < SETTLED_DF and old_mse >= 0:
        own = df * mse if df > 0 else 0.0
        return (own + (SETTLED_DF - df) * old_mse) / SETTLED_DF, float(SETTLED_DF)
    return mse, df


def can_judge(stderr: Any, rounding: Any, df: Any) -> Any:
    return (df >= 1) & (stderr >= 0) & ((stderr > rounding) | (df >= SETTLED_DF))
