"""What is being fitted: the options, and what the first rows showed of the predictors."""

import dataclasses
import math
import reprlib
import time
from functools import cached_property

import numpy as np

from livefit.core import estimate, layout, transforms
from livefit.core.inputs import epoch
from livefit.core.inputs.rows import UNLABELLED, ColumnNames, Labels, Rows
from livefit.core.layout import Floats
from livefit.core.options import MAX_PREDICTORS, UNBOUNDED, Options, check_labels, most_window_rows

_FREE_IN_A_MERGE = ("x_names", "y_name", "alarm_level", "restart_after", "sample", "robust")
_NOTATION = {None: "{}", "square": "{}^2", "reciprocal": "1/{}"}


@dataclasses.dataclass(frozen=True)
class Model:
    options: Options
    predictors: int = 0  # 0 until the options or the first row say.
    labels: Labels = UNLABELLED

    p: int = dataclasses.field(init=False)
    k: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", self.predictors or 1)
        object.__setattr__(self, "k", self.p * self.options.degree)

    @classmethod
    def blank(cls, options: Options) -> "Model":
        return cls(options, options.predictors())

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        return estimate.offsets(self.p, self.k)

    def admit(self, p: int, labels: Labels) -> tuple["Model", list[int] | None]:
        """The model that also describes such rows, and their columns' order if it is not ours."""
        if p == self.predictors and labels in (self.labels, UNLABELLED):
            return self, None
        if self.predictors and p != self.predictors:
            raise ValueError(f"x must have {_count(self.predictors)} in a row, got {p}")
        if not 1 <= p <= MAX_PREDICTORS:
            raise ValueError(f"x must have 1 to {MAX_PREDICTORS} predictors in a row, got {p}")
        names, y_name, time_column = labels
        check_labels(names or (), "x_names")
        check_labels(y_name or (), "y_name")
        if isinstance(self.options.window, int) and self.options.window > most_window_rows(p):
            raise ValueError(f"window may be at most {most_window_rows(p):,} for {_count(p)}")
        if (names and len(names) != p) or not 0 <= (time_column or 0) < p:
            raise ValueError(f"x_names and time_column must describe {_count(p)}")
        if time_column is not None and self.options.degree > 1 and not self.options.x_offset:
            raise ValueError("a polynomial in timestamps needs x_offset, such as the first one")
        # The name of a lone predictor is only a label, unless it is that of a table's column.
        order = self._order(names) if names and (p > 1 or isinstance(names, ColumnNames)) else None
        labels = labels.reordered(order)
        if labels.x_names == self.options.x_names and p > 1:
            labels = labels._replace(x_names=None)
        labels = self.labels.filled_from(labels)
        unchanged = p == self.predictors and labels == self.labels
        return self if unchanged else Model(self.options, p, labels), order

    def _order(self, names: tuple[str, ...]) -> list[int] | None:
        learned, given = self.labels.x_names or (), self.options.x_names
        for known in (learned, given):
            if set(known) == set(names):
                return None if known == names else [names.index(name) for name in known]
        # Names from the options may be mere labels, unless one of them turns up elsewhere.
        if learned or any(name in given and given[j] != name for j, name in enumerate(names)):
            known = learned or given
            raise ValueError(
                f"x must have the columns {reprlib.repr(known)}, got {reprlib.repr(names)}"
            )
        return None

    def conform(self, rows: Rows) -> tuple["Model", Rows]:
        """As `admit`, and the rows with their columns in our order."""
        model, order = self.admit(rows.x.shape[1], rows.labels)
        undated = len(rows.y) and rows.at is None and rows.labels.time_column is None
        if undated and self.options.by_time:
            raise ValueError("at is needed: the window or half-life is a time, and x is not")
        if self.options.by_time and not rows.received:
            rows = rows._replace(received=time.time())
        if order:
            rows = rows._replace(x=rows.x[:, order], labels=rows.labels.reordered(order))
        return model, model.in_seconds(rows)

    def in_seconds(self, rows: Rows) -> Rows:
        """With every time in seconds, by the rule of `epoch`."""
        if rows.at is not None and not epoch.are_seconds(rows.at):
            rows = rows._replace(at=epoch.in_seconds(rows.at))
        x = self.x_in_seconds(rows.x)
        return rows if x is rows.x else rows._replace(x=x)

    def x_in_seconds(self, x: Floats) -> Floats:
        j = self.labels.time_column
        if j is not None and not epoch.are_seconds(x[:, j]):
            x = x.copy()
            x[:, j] = epoch.in_seconds(x[:, j])
        return x

    def conform_query(self, x: Floats, labels: Labels) -> Floats:
        """Predictors that are asked about and not learned, with their columns in our order."""
        model, order = self.admit(x.shape[1], labels)
        names, known = labels.x_names, self.labels.x_names or self.options.x_names
        if (
            isinstance(names, ColumnNames)
            and self.p == 1
            and known
            and names not in (known, self.x_names)
        ):
            raise ValueError(f"x must have the column {known[0]!r}, got {names[0]!r}")
        if labels.time_column is not None:
            self.require_time(labels.reordered(order).time_column or 0)
        return model.x_in_seconds(x[:, order] if order else x)

    def require_time(self, j: int) -> None:
        if self.predictors and self.labels.time_column != j:
            raise ValueError(
                f"{self.x_names[j]} is not a time in this fit, and got a timestamp: pass a number, "
                "or fit it on timestamps"
            )

    def merged(self, other: "Model") -> "Model":
        """The model of both summaries together."""
        if differences := self.options.differences(other.options, ignore=_FREE_IN_A_MERGE):
            raise ValueError(f"other must have the same options to be merged: here {differences}")
        if self.options.memory and not self.options.by_time:
            raise ValueError(
                "a window or half_life in points cannot be merged: which rows came last is unknown"
            )
        if not other.predictors:
            return self
        if self.predictors not in (0, other.predictors):
            raise ValueError(f"other must have {_count(self.predictors)}, got {other.predictors}")
        names = other.labels.x_names
        labels = other.labels._replace(x_names=names and tuple(names))
        model, order = self.admit(other.predictors, labels)
        if order or any(
            a != b and a in other.x_names for a, b in zip(model.x_names, other.x_names, strict=True)
        ):
            raise ValueError("other must have its predictors in the same order to be merged")
        return model

    @cached_property
    def rules(self) -> Floats:
        """The screening rules for the kernels: see `layout`."""
        options = self.options
        sentinels = set(options.missing)
        # A float32 column holds -9.99 as another number than the one that the caller wrote.
        sentinels |= {
            float(np.float32(value)) for value in sentinels if 1e-37 < abs(value) < 3.4028236e38
        }
        rules = np.empty((self.p + 1, layout.SENTINELS + len(sentinels)))
        chosen = (*self.x_transforms, options.y_transform)
        rules[:, layout.TRANSFORM] = [transforms.NAMES.index(name) for name in chosen]
        rules[:-1, layout.OFFSET], rules[-1, layout.OFFSET] = options.x_offset, 0
        rules[:-1, layout.LOW : layout.HIGH + 1] = options.x_range or UNBOUNDED
        rules[-1, layout.LOW : layout.HIGH + 1] = options.y_range
        rules[:, layout.SENTINELS :] = list(sentinels)
        return rules

    def horizon(self, now: float) -> float:
        """The latest time that a row may have if it arrives now."""
        return min(now + self.options.lead, layout.LARGEST) if now else layout.LARGEST

    @cached_property
    def is_plain_line(self) -> bool:
        """Whether there is one term, and every sane value passes as it is."""
        return self.k == 1 and self.rules.tolist() == [[0, 0, *UNBOUNDED]] * 2

    @np.errstate(all="ignore")
    def scaled(self, raw: Floats, column: int, is_reading: bool = True) -> Floats:
        """A raw predictor, or y if `column` is -1, as it is fitted. NaN if it has no such value.

        Only a reading can be one of the `missing` values: a threshold is a number like any other.
        """
        rule = self.rules[column]
        fitted = transforms.apply(int(rule[layout.TRANSFORM]), raw - rule[layout.OFFSET])
        usable = (abs(raw) <= layout.LARGEST) & (abs(fitted) <= layout.LARGEST)
        for sentinel in rule[layout.SENTINELS :] if is_reading else ():
            usable &= raw != sentinel
        return np.where(usable, fitted, math.nan)

    def readable(self, raw: Floats, column: int) -> Floats:
        """Raw values as they are, but NaN where a fit would skip them."""
        low, high = self.rules[column, layout.LOW : layout.HIGH + 1]
        usable = (low <= raw) & (raw <= high) & ~np.isnan(self.scaled(raw, column))
        return np.where(usable, raw, math.nan)

    @np.errstate(all="ignore")
    def terms(self, x: Floats) -> Floats:
        """The (n, k) terms of (n, p) raw predictors."""
        columns = [self.scaled(x[:, j], j) for j in range(self.p)]
        for _ in range(self.options.degree - 1):
            columns.append(columns[-1] * columns[0])
        return np.array(columns).T

    @cached_property
    def x_transforms(self) -> tuple[str | None, ...]:
        chosen = self.options.x_transform or (None,)
        return chosen * self.p if len(chosen) == 1 else chosen

    @cached_property
    def x_names(self) -> tuple[str, ...]:
        numbered = tuple(f"x{j + 1}" for j in range(self.p)) if self.p > 1 else ("x",)
        return self.options.x_names or self.labels.x_names or numbered

    @cached_property
    def y_name(self) -> str:
        return self.options.y_name or self.labels.y_name or "y"

    @cached_property
    def response_name(self) -> str:
        return _notate(self.options.y_transform, self.y_name)

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        names, offset = self.x_names, self.options.x_offset
        if offset:
            names = (f"({names[0]} {'-' if offset > 0 else '+'} {abs(offset):.15g})",)
        first = tuple(map(_notate, self.x_transforms, names))
        base = f"({first[0]})" if self.x_transforms[0] in ("square", "reciprocal") else first[0]
        return (*first, *(f"{base}^{power}" for power in range(2, self.options.degree + 1)))


def _notate(transform: str | None, name: str) -> str:
    return _NOTATION.get(transform, f"{transform}({{}})").format(name)


def _count(predictors: int) -> str:
    return "1 predictor" if predictors == 1 else f"{predictors} predictors"
