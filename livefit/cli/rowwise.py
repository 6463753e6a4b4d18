"""What `livefit apply` works out for each row, and how that compares with the true values."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from livefit.core.fit import Fit
from livefit.core.inputs.categories import Category, recoded
from livefit.core.inputs.keys import Keys
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics import predict
from livefit.core.terms import RESPONSE
from livefit.files.levels import among
from livefit.files.problems import LeftOut

Known = dict[int, Floats]  # The file's column for each predictor that it has, and for the RESPONSE.


def in_codes(model: Model, known: Known, categories: dict[int, Category | None]) -> dict[int, Any]:
    """Give levels the model's codes, and return each predictor's rows whose level has none."""
    unknown = {}
    for j, category in categories.items():
        if category:
            spelled = Category(tuple(among(level, model.levels[j]) for level in category.levels))
            codes = recoded(known[j], spelled.codes_in(model.categories[j]))
            unknown[j], known[j] = np.isnan(codes) & ~np.isnan(known[j]), codes
    return unknown


def predictors(model: Model, known: Known, rows: Any) -> Floats:
    """Those of some rows, as (n, p). `y ~ 1` ignores its own."""
    return np.column_stack([known[j][rows] if j in known else 0.0 * rows for j in range(model.p)])


class Asked:
    def __init__(
        self, saved: Any, target: int, interval: str, level: float, inference: str
    ) -> None:
        self._saved, self._target, self._inference = saved, target, inference
        self.model: Model = saved._stream.model
        self.interval, self.level = interval, level
        self._fits: dict[str | None, Fit] = {}

    def of(self, known: Known, keys: Keys | None, n: int) -> dict[str, Any]:
        added = {name: np.full(n, math.nan) for name in ("value", "lower", "upper")}
        note = np.full(n, "not in the model", object)
        work = self._predicted if self._target == RESPONSE else self._solved
        for key, rows in self.groups(keys, n):
            found, status = work(self.fit(key), known, rows)
            note[rows] = np.where(
                status != "ok", status, np.where(found.extrapolated, "extrapolated", "")
            )
            for column, end in zip(added.values(), found[:3], strict=True):
                column[rows] = end
        return added | {"note": note}

    def groups(self, keys: Keys | None, n: int) -> Iterator[tuple[str | None, Any]]:
        """The positions of the rows of each member that the model has."""
        if not keys:
            yield None, np.arange(n)
            return
        order, starts = keys.codes.argsort(kind="stable"), np.bincount(keys.codes).cumsum()[:-1]
        for key, rows in zip(keys.names, np.split(order, starts), strict=False):
            if key in self._saved:
                yield key, rows

    def fit(self, key: str | None) -> Fit:
        if key not in self._fits:
            self._fits[key] = (self._saved if key is None else self._saved[key]).fit(
                self._inference
            )
        return self._fits[key]

    def _predicted(self, fit: Fit, known: Known, rows: Any) -> tuple[Any, Any]:
        model, e, x = fit._model, fit._estimate, predictors(self.model, known, rows)
        band = predict.band(model, e, x, self.interval, self.level, np.ones(len(x)))
        found = predict.finished(model, e, x, False, band, True)
        why_not: Any = "no reading"
        if fit.status != "ok":
            why_not = np.where(
                np.isnan(model.terms.of(x)).any(axis=0), why_not, np.array(fit.status, object)
            )
        return found, np.where(np.isnan(found.value), why_not, "ok")

    def _solved(self, fit: Fit, known: Known, rows: Any) -> tuple[Any, Any]:
        given = {}
        for j, (name, levels) in enumerate(zip(fit.x_names, self.model.levels, strict=True)):
            if j != self._target:
                given[name] = own = known[j][rows]
                if levels:
                    given[name] = np.array([*levels, ""], object)[
                        np.nan_to_num(own, nan=-1).astype(int)
                    ]
        found = fit.solve(known[RESPONSE][rows], self.interval, self.level, given or None)  # type: ignore[arg-type]
        return found, found.status


@dataclasses.dataclass
class Score:
    rows: int = 0
    extrapolated: int = 0
    judged: int = 0
    error: float = 0.0
    squares: float = 0.0
    outside: int = 0
    without: LeftOut = dataclasses.field(default_factory=LeftOut)

    def add(self, added: dict[str, Any], truth: Floats | None, lines: Any) -> None:
        self.rows += len(lines)
        self.extrapolated += (added["note"] == "extrapolated").sum()
        for note in np.unique(added["note"][np.isnan(added["value"])]):
            self.without.add(note, lines[added["note"] == note])
        if truth is not None:
            errors = added["value"] - truth
            both = np.isfinite(errors)
            self.judged += both.sum()
            self.error += errors[both].sum()
            self.squares += np.square(errors[both]).sum()
            self.outside += (both & ((truth < added["lower"]) | (truth > added["upper"]))).sum()

    def report(self, name: str, level: float) -> list[str]:
        lines = [f"Wrote {self.rows:,} rows, {self.extrapolated:,} of them extrapolated."]
        if self.without:
            lines += ["Without a value:", *str(self.without).split("\n")[1:]]
        if self.judged:
            bias, spread = self.error / self.judged, math.sqrt(self.squares / self.judged)
            lines.append(
                f"Against {self.judged:,} true values of {name}: bias {bias:+.4g}, "
                f"RMS error {spread:.4g}, {self.outside / self.judged:.1%} "
                f"outside the {100 * level:g}% interval"
            )
        return lines
