"""livefit apply --total"""

import dataclasses
import math
from collections import defaultdict
from typing import Any

import click
import numpy as np

from livefit.cli import tables
from livefit.cli.rowwise import Asked, Known, predictors
from livefit.core.display import text
from livefit.core.display.json_text import as_json
from livefit.core.inputs.keys import Keys
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import totals
from livefit.core.statistics.results import Columns
from livefit.files.problems import LeftOut


@dataclasses.dataclass
class _Sum:
    rows: totals.Sums = dataclasses.field(default_factory=totals.Sums)
    actual: float = 0.0
    extrapolated: int = 0


class Totals:
    """Running sums for each key: of the rows that have a true y, and of all while none has."""

    def __init__(self, asked: Asked, independent: bool) -> None:
        totals.require_plain_y(asked.model)
        self._asked, self._independent = asked, independent
        self._sums = defaultdict[str | None, _Sum](_Sum)
        self._has_truth = False
        self._without_value, self._without_y = LeftOut(), LeftOut()

    def add(
        self,
        known: Known,
        keys: Keys | None,
        added: dict[str, Any],
        truth: Floats | None,
        lines: Ints,
    ) -> None:
        counts, notes = np.isfinite(added["value"]), added["note"]
        for note in np.unique(notes[~counts]):
            self._without_value.add(note, lines[~counts & (notes == note)])
        if truth is not None:
            has_y = np.isfinite(truth)
            self._without_y.add(f"no true {self._asked.model.y_name}", lines[counts & ~has_y])
            if not self._has_truth and (counts & has_y).any():
                self._has_truth = True
                self._sums.clear()
            counts &= has_y | (not self._has_truth)
        for key, own in self._asked.groups(keys, len(lines)):
            if len(rows := own[counts[own]]):
                fit, sums = self._asked.fit(key), self._sums[key]
                sums.rows.add(fit._model, fit._estimate, predictors(fit._model, known, rows))
                sums.actual += 0.0 if truth is None else truth[rows].sum()
                sums.extrapolated += int((notes[rows] == "extrapolated").sum())

    def print(self, left_out: LeftOut, in_json: bool) -> None:
        for more in (self._without_value, self._without_y)[: 1 + self._has_truth]:
            for reason, count in more.counts.items():
                left_out.add(reason, more.lines[reason], count)
        found = {key: self._figures(key) for key in sorted(self._sums, key=str)}
        members = [{"key": key, **figures} for key, figures in found.items()]
        if in_json:
            facts = found.get(None) or {"members": members}
            click.echo(as_json(facts | {"left_out": left_out.as_json()}))
            return
        if None in found:
            lines = self._sentences(found[None])
        else:
            table = Columns({name: np.array([m[name] for m in members]) for name in members[0]})
            lines = [tables.as_text(table, False)]
        errors = (
            "take the errors to be independent"
            if self._independent
            else "allow for correlated errors"
        )
        lines.append(f"The {100 * self._asked.level:g}% {self._asked.interval} intervals {errors}.")
        click.echo(text.printable_lines("\n".join([*lines, *[f"\n{left_out}"] * bool(left_out)])))

    def _figures(self, key: str | None) -> dict[str, Any]:
        asked, fit, sums = self._asked, self._asked.fit(key), self._sums[key]
        noise = sums.rows.n * (asked.interval == "prediction")
        robust = None if self._independent else self._robust(key)
        value, lower, upper, *_ = totals.of_sums(
            fit._model, fit._estimate, sums.rows, noise, asked.level, robust
        )
        figures = {"n": sums.rows.n, "predicted": value, "lower": lower, "upper": upper}
        if self._has_truth:
            figures |= {
                "actual": sums.actual,
                "savings": value - sums.actual,
                "savings_lower": lower - sums.actual,
                "savings_upper": upper - sums.actual,
            }
        return figures | {"extrapolated": sums.extrapolated}

    def _robust(self, key: str | None) -> Estimate:
        fit = self._asked.fit(key)
        if not (robust := fit._robust and fit._robust()):
            raise click.UsageError(
                "--total allows for correlated errors by robust inference, which this model lacks: "
                "fit it with --robust and no --half-life, or if errors are independent, add "
                "--independent"
            )
        return robust

    def _sentences(self, found: dict[str, Any]) -> list[str]:
        scale = found["upper"] - found["predicted"]
        scale = scale if 0 < scale < math.inf else abs(found["predicted"])
        # Four digits of the margin, and no exponent, which a sum would soon have.
        decimals = max(3 - math.floor(math.log10(scale)), 0) if 0 < scale < math.inf else 0
        shown = {name: f"{value:z,.{decimals}f}" for name, value in found.items()}
        rows = f"{found['n']:,} row{'s' * (found['n'] != 1)}"
        lines = [
            text.printable(f"Total of {self._asked.model.y_name} over {rows}")
            + f", {found['extrapolated']:,} of them extrapolated:",
            "  Predicted: {predicted} ({lower} to {upper})".format_map(shown),
        ]
        if self._has_truth:
            lines.append(f"  Actual: {shown['actual']}")
            lines.append(
                "  Savings, or predicted less actual: "
                "{savings} ({savings_lower} to {savings_upper})".format_map(shown)
            )
        return lines
