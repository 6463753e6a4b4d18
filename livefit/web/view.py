"""All that the page shows of one stream: numbers to draw, and words."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from livefit.core.diagnostics import Diagnostics
from livefit.core.display import curves, report, sentences
from livefit.core.fit import Fit
from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_level
from livefit.core.numerics.arrays import Floats
from livefit.engine.reads import Inspection

_MOST_POINTS = 600
_GRID = 60


def view(found: Inspection, query: Any) -> dict[str, Any]:
    start, level = time.thread_time(), check_level(float(query.get("level", 0.95)))
    fit, checks = found.fit_with_checks()
    content = {
        "formula": report.formula(fit._model),
        "n": fit.n,
        "status": fit.status,
        "coefficients": report.coefficients(fit, level),
        "remarks": report.remarks_on(fit, fit._cautions()),
        "alarms": fit.alarms,
        "alarm_run": fit.alarm_run,
        "restarts": fit.restarts,
        "pace": _pace(fit, checks),
        "prediction": _answer(query.get("x"), lambda text: _prediction(fit, text, level)),
        "forecast": _answer(query.get("y"), lambda text: _forecast(fit, text, level, query)),
        "chart": _chart(fit, found.sample, level) if fit.n else None,
        "checks": _checks(checks) if checks and checks.n else None,
    }
    return content | {"cost": 1.5 * (time.thread_time() - start)}  # Writing the JSON adds the half.


def _answer(text: str | None, answer: Callable[[str], str]) -> str:
    try:
        return answer(text) if text and text.strip() else ""
    except ValueError as error:
        return str(error)


def _prediction(fit: Fit, text: str, level: float) -> str:
    x = [values.from_text(each) for each in text.split(",")]
    kinds = "confidence", "prediction"
    found = ((sentences.predict_one(fit, x, kind, level), kind) for kind in kinds)
    return "\n".join(sentences.prediction(fit, x, each, kind, level) for each, kind in found)


def _forecast(fit: Fit, text: str, level: float, query: Any) -> str:
    return str(fit.time_to(values.from_text(text), query.get("direction") or None, level))


def _pace(fit: Fit, checks: Diagnostics | None) -> float:
    """Return the usual seconds between rows, by which to call a stream silent."""
    times = checks.at[np.isfinite(checks.at)] if checks else np.array([])
    if len(times) > 1 and checks:
        return float(np.ptp(times) / max(np.ptp(checks.rows), 1))
    j, e = fit._model.labels.time_column, fit._estimate
    return math.nan if j is None or fit.n < 2 else float(e.high[j] - e.low[j]) / (fit.n - 1)


def _thinned(*columns: Floats) -> list[Floats]:
    chosen = np.linspace(0, len(columns[0]) - 1, min(len(columns[0]), _MOST_POINTS)).astype(int)
    return [column[chosen] for column in columns]


def _chart(fit: Fit, sample: Floats | None, level: float) -> dict[str, Any]:
    curve = curves.of_fit(fit, sample, level, _GRID)
    bands = {"confidence": curve.mean[1:3], "prediction": curve.new[1:3]}
    return {
        "x_name": curve.x_name,
        "y_name": fit.y_name,
        "dated": curve.dated,
        "points": _thinned(curve.across, curve.y),
        "line": [curve.along, curve.mean.value],
        "bands": bands,
    }


def _checks(d: Diagnostics) -> dict[str, Any]:
    scores = np.sort(d.standardised[np.isfinite(d.standardised)])
    return {
        "rows": str(d).partition("\n")[0],
        "verdicts": [verdict._asdict() for verdict in d.verdicts],
        "residuals": _thinned(d.fitted, d.residuals),
        "quantiles": _thinned(curves.normal_quantiles(len(scores), 0.5), scores),
    }
