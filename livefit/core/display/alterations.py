"""What a change of options does for the rows that came before it."""

from livefit.core.options import Options

_FOR_LATER_ROWS = "applies to later rows. Past rows stay in the fit until forget removes them"
_IN_A_WINDOW = (
    "applies to later rows and to those that came while it had a window. Earlier ones, and all in "
    "the history, stay until forget removes them"
)
_NOT_SCORED_AGAIN = "applies to later rows. Past rows are not scored again"
_SCREENING = ("missing", "x_range", "y_range")


def notes(old: Options, new: Options, is_exact: bool) -> list[str]:
    """A sentence for each option. `is_exact` says that the rows themselves were refitted."""
    return [f"{name} {_effect(name, old, new, is_exact)}." for name in old.differing(new)]


def _effect(name: str, old: Options, new: Options, is_exact: bool) -> str:
    if name == "outliers":
        return _FOR_LATER_ROWS if new.outliers else "are kept from now on"
    if name in _SCREENING:
        return _IN_A_WINDOW if new.window else _FOR_LATER_ROWS
    if name in ("window", "half_life"):
        return _of_memory(name, new, is_exact)
    if name == "restart_after" and not new.restart_after:
        return "is off. Past rows from before a restart count again, if the history has them"
    if name in ("alarm_level", "restart_after"):
        return _NOT_SCORED_AGAIN if new.alarm_level else "is off, and past alarms are forgotten"
    if name == "history" and not new.has_history:
        return "no longer keeps past rows apart. The fit stays as it is"
    if name == "history":
        return "applies from now on. Past stretches can get wider, but never finer"
    if name in ("sample", "robust", "max_lead"):
        return "applies from now on. What was not kept of past rows cannot be made up"
    return "applies to past rows too"


def _of_memory(name: str, new: Options, is_exact: bool) -> str:
    if not getattr(new, name):
        return "is off" + ". The fit has every past row that was kept" * (not new.memory)
    if is_exact:
        return "applies to past rows too, as far as they were kept"
    if name == "half_life":
        return "applies to past rows by their stretches: the rows of each fade together"
    start = (
        "the past stretches that lie wholly inside it"
        if new.has_history
        else "all past rows, which are kept only as one summary"
    )
    return (
        f"starts with {start}, and is exact once later rows have filled it. Alarms, traces and "
        "model checks see only those rows"
    )
