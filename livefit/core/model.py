"""What is being fitted: the options, and what the first rows showed of the predictors."""

import dataclasses
import reprlib
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from livefit.core import levels
from livefit.core.inputs import epoch
from livefit.core.inputs.categories import Categories, positions
from livefit.core.inputs.rows import UNLABELLED, ColumnNames, Labels, Rows
from livefit.core.numerics import estimate
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.numerics.screening import KEPT_COLUMNS, Batch
from livefit.core.options import MAX_PREDICTORS, Options, check_labels, most_window_rows
from livefit.core.terms import Levels, Terms, terms_of
from livefit.errors import RowsConflictError

_FREE_IN_A_MERGE = (
    "x_names",
    "y_name",
    "alarm_level",
    "restart_after",
    "outliers",
    "sample",
    "robust",
    "history",
    "ceiling",
    "floor",
)
_ABSENT = np.empty(0)
_FIRST_ROWS_A_COLUMN, _MOST_FIRST_ROWS = 24, 256


def _derived() -> Any:
    return dataclasses.field(init=False, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Model:
    options: Options
    predictors: int = 0  # 0 until the options or the first row say.
    labels: Labels = UNLABELLED

    # These follow from those. They are read for every point, and plain attributes are quickest.
    p: int = _derived()
    k: int = _derived()
    x_names: tuple[str, ...] = _derived()
    y_name: str = _derived()
    terms: Terms = _derived()
    offsets: tuple[int, ...] = _derived()  # Of the parts of an estimate.
    slope_term: int | None = _derived()  # That of "the slope": the only one, or else time.
    axis: int | None = _derived()  # The same, if a level can wander along it.
    axis_column: int = _derived()  # The predictor of that term.
    only_term: int | None = _derived()  # If just one is shown.
    categories: Categories = _derived()
    levels: Levels = _derived()
    has_categories: bool = _derived()  # Or will have, by its formula.

    def __post_init__(self) -> None:
        options, labels, p = self.options, self.labels, self.predictors or 1
        numbered = tuple(f"x{j + 1}" for j in range(p)) if p > 1 else ("x",)
        x_names = tuple(options.x_names or labels.x_names or numbered)
        y_name = options.y_name or labels.y_name or "y"
        categories = labels.categories or (None,) * p
        known = tuple(each.levels if each else () for each in categories)
        terms = terms_of(options, x_names, y_name, known)
        only = terms.shown[0] if len(terms.shown) == 1 else None
        j = 0 if p == 1 else labels.time_column
        along = None if j is None else terms.trend_term(j)
        is_straight = along is not None and options.intercept and not terms[j or 0].transform
        derived = (
            *(p, terms.k, x_names, y_name, terms, estimate.offsets(p, terms.k)),
            *(along if only is None else only, along if is_straight else None, j or 0, only),
            *(categories, known, bool(labels.categories or terms.factor_columns)),
        )
        for field, value in zip(dataclasses.fields(self)[3:], derived, strict=True):
            object.__setattr__(self, field.name, value)

    @classmethod
    def blank(cls, options: Options) -> Model:
        return cls(options, options.predictors())

    def admit(self, p: int, labels: Labels) -> tuple[Model, list[int] | None]:
        """The model that also describes such rows, and their columns' order if it is not ours.

        It has none of their levels yet.
        """
        if p == self.predictors and labels in (self.labels, UNLABELLED):
            return self, None
        if self.predictors and p != self.predictors:
            raise RowsConflictError(f"x must have {_count(self.p)} in a row, got {p}")
        if not 1 <= p <= MAX_PREDICTORS:
            raise ValueError(f"x must have 1 to {MAX_PREDICTORS} predictors in a row, got {p}")
        names, y_name, time_column, *_ = labels
        check_labels(names or (), "x_names")
        check_labels(y_name or (), "y_name")
        if isinstance(self.options.window, int) and self.options.window > most_window_rows(p):
            raise ValueError(f"window may be at most {most_window_rows(p):,} for {_count(p)}")
        if (names and len(names) != p) or not 0 <= (time_column or 0) < p:
            raise ValueError(f"x_names and time_column must describe {_count(p)}")
        if time_column is not None and self.options.degree > 1 and not self.options.x_offset:
            raise ValueError("a polynomial in timestamps needs x_offset, such as the first one")
        # The name of a lone predictor is only a label, unless a table or a formula gave it.
        must_match = p > 1 or isinstance(names, ColumnNames) or self._has_formula
        order = self._order(names) if names and must_match else None
        labels = labels.reordered(order)._replace(categories=None)
        if labels.x_names == self.options.x_names and p > 1:
            labels = labels._replace(x_names=None)
        labels = self.labels.filled_from(labels)
        unchanged = p == self.predictors and labels == self.labels
        return self if unchanged else Model(self.options, p, labels), order

    @property
    def _has_formula(self) -> bool:
        """`y ~ 1` does not count, since it takes any x."""
        return bool(self.options.formula and self.terms.formula.terms)

    def _order(self, names: tuple[str, ...]) -> list[int] | None:
        learned, given = self.labels.x_names or (), self.options.x_names
        for known in (learned, given):
            if set(known) == set(names):
                return None if known == names else [names.index(name) for name in known]
        # Names from the options may be mere labels, unless one of them turns up elsewhere.
        is_strict = learned or self._has_formula
        if is_strict or any(name in given and given[j] != name for j, name in enumerate(names)):
            known = learned or given
            raise RowsConflictError(
                f"x must have the columns {reprlib.repr(known)}, got {reprlib.repr(names)}"
            )
        return None

    def conform(self, rows: Rows) -> tuple[Model, Rows]:
        """As `admit`, and the rows with their columns in our order."""
        model, order = self.admit(rows.x.shape[1], rows.labels)
        undated = len(rows.y) and rows.at is None and rows.labels.time_column is None
        if undated and self.options.by_time:
            raise RowsConflictError("at is needed: the window or half-life is a time, and x is not")
        if self.options.by_time and not rows.received:
            rows = rows._replace(received=time.time())
        if order:
            rows = rows._replace(x=rows.x[:, order], labels=rows.labels.reordered(order))
        if rows.labels.categories or model.has_categories:
            categories, x = levels.learned(model.terms, model.categories, rows)
            model = model.with_categories(categories)
            rows = rows._replace(
                x=x, labels=rows.labels._replace(categories=model.labels.categories)
            )
        return model, model.in_seconds(rows)

    def with_categories(self, categories: Categories) -> Model:
        if categories == self.categories:
            return self
        labels = self.labels._replace(categories=categories if any(categories) else None)
        return Model(self.options, self.predictors, labels)

    def coded(self, point: list[float], given: Categories | None) -> list[float] | None:
        """One row in our codes. None unless `conform` would find nothing new or amiss in it."""
        coded = []
        for value, category, known in zip(point, given or (), self.levels, strict=False):
            code = (
                positions(known).get(category.levels[0]) if category else None if known else value
            )
            if code is None:
                return None
            coded.append(code)
        return coded if given and self.labels.categories else None

    def in_seconds(self, rows: Rows) -> Rows:
        """With every time in seconds, by the rule of `epoch`."""
        if rows.at is not None and not epoch.are_seconds(rows.at):
            rows = rows._replace(at=epoch.in_seconds(rows.at))
        if self.labels.time_column is None or (x := self.x_in_seconds(rows.x)) is rows.x:
            return rows
        return rows._replace(x=x)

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
        is_lone_column = isinstance(names, ColumnNames) and self.p == 1
        if is_lone_column and names and known and names not in (known, self.x_names):
            raise ValueError(f"x must have the column {known[0]!r}, got {names[0]!r}")
        if labels.time_column is not None:
            self.require_time(labels.reordered(order).time_column or 0)
        x, given = x[:, order] if order else x, labels.reordered(order).categories
        if given or self.has_categories:
            x = levels.asked(
                model.terms,
                model.categories,
                x,
                given,
                bool(self.predictors and not self.options.formula),
            )
        return model.x_in_seconds(x)

    def require_time(self, j: int) -> None:
        if self.predictors and self.labels.time_column != j:
            raise ValueError(
                f"{self.x_names[j]} is not a time in this fit, and got a timestamp: pass a number, "
                "or fit it on timestamps"
            )

    def merged(self, other: Model) -> Model:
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
        return model.with_categories(levels.merged(model.terms, model.categories, other.categories))

    def altered(self, changes: Mapping[str, Any], fleet: bool) -> Model:
        """With other options. Rows may go on coming under the old names of their columns."""
        blank = Model.blank(self.options.altered(changes, fleet))
        # Only a state with no rows may change its formula.
        if not self.predictors or blank.options.formula != self.options.formula:
            return blank
        if blank.predictors not in (0, self.predictors):
            raise ValueError(
                f"these options are for {_count(blank.p)}, "
                f"and there {'is' if self.p == 1 else 'are'} {self.p}"
            )
        names = self.labels.x_names or (self.options.x_names if self.p > 1 else None) or None
        if any(
            name in blank.options.x_names and blank.options.x_names[j] != name
            for j, name in enumerate(names or ())
        ):
            raise ValueError("x_names must not give a predictor the name of another one's column")
        model = blank.admit(self.predictors, self.labels._replace(x_names=names))[0]
        return model.with_categories(self.categories)

    def horizon(self, now: float) -> float:
        """The latest time that a row may have if it arrives now."""
        return min(now + self.options.lead, LARGEST)

    def batch(self, rows: Rows) -> Batch:
        """The rows as the kernels take them."""
        x, y, weight, at, labels, _, received, _ = rows
        if at is None:
            at = _ABSENT if labels.time_column is None else x[:, labels.time_column]
        horizon = self.horizon(received) if received else LARGEST
        return tuple.__new__(Batch, (x, y, _ABSENT if weight is None else weight, at, horizon))

    @property
    def is_line(self) -> bool:
        """Whether it has the sizes for which there are kernels of their own."""
        return self.p == self.k == 1

    @property
    def first_rows(self) -> int:
        """How many are kept for a while, to find the outliers among them."""
        count = min(_FIRST_ROWS_A_COLUMN * (self.k + 1), _MOST_FIRST_ROWS)
        return count if self.options.outliers else 0

    @property
    def most_kept_rows(self) -> int:
        """How many raw rows one regression may keep, in its window or else in its sample."""
        if not self.options.window:
            return self.options.sample
        return most_window_rows(self.p) if self.options.by_time else int(self.options.memory)

    @property
    def sample_width(self) -> int:
        """A row of a sample is a raw row, the usable row before it, and its place."""
        return 2 * (self.p + KEPT_COLUMNS) + 1

    @property
    def without_parts(self) -> Model:
        """The same fit, with no alarms, sample, blocks or history beside it."""
        off: dict[str, Any] = dict.fromkeys(("alarm_level", "restart_after", "outliers"))
        options = dataclasses.replace(self.options, sample=0, robust=False, history=False, **off)
        return dataclasses.replace(self, options=options)

    @property
    def of_a_range(self) -> Model:
        """The fit of some of the history's rows, which all count alike."""
        off: dict[str, Any] = dict.fromkeys(
            ("window", "half_life", "alarm_level", "restart_after", "outliers")
        )
        options = dataclasses.replace(self.options, robust=True, max_lead=Options.max_lead, **off)
        return dataclasses.replace(self, options=options)

    @property
    def has_outline(self) -> bool:
        """A window has its rows instead, and only a line's outline is small."""
        return (
            bool(self.options.history)
            and self.is_line
            and self.axis == 0
            and not self.options.window
        )


def _count(predictors: int) -> str:
    return "1 predictor" if predictors == 1 else f"{predictors} predictors"
