"""All that the page shows of one stream: its answer, charts, coefficients and checks."""

import math
import time
from functools import partial
from typing import Any

import numpy as np

from livefit.core.diagnostics import Diagnostics
from livefit.core.display import amounts, report, sentences
from livefit.core.fit import Fit
from livefit.core.inputs.goal import Goal
from livefit.core.statistics.outlook import APPROACHING, can_take, outlook_of_one
from livefit.core.statistics.results import Prediction
from livefit.engine.alerts import ALARMING, SILENT
from livefit.engine.listing import Listing
from livefit.web.page import charts, phrases, rows
from livefit.web.page.inspection import Seen
from livefit.web.page.phrases import Sentence
from livefit.web.page.predictors import Predictors
from livefit.web.page.query import Query

_SCANNED = 4000  # So many values of x are tried where no formula gives the crossings.


async def view(listing: Listing, query: Query) -> dict[str, Any]:
    seen = await listing.one(query.stream, partial(Seen.of, query))
    try:
        limit = query.limit() if query.direction else None
    except ValueError:  # The answer beside its field says so.
        limit = None
    needs, last_seen = [], ""
    for row in await rows.of_names(listing, [query.stream], limit):
        needs, last_seen = row["needs"], row["seen"]
    content = await listing.in_thread(_content, seen, query)
    content["answer"][:0] = _warnings(seen, needs)
    return content | {"needs": needs, "seen": last_seen, "fleet": listing.fleet_of(query.stream)}


def _warnings(seen: Seen, needs: list[dict[str, str]]) -> Sentence:
    """These come first, since they put the rest of the answer in doubt."""
    texts, whole = {need["kind"]: need["text"] for need in needs}, seen.whole
    said: Sentence = [f"{texts[SILENT]}. "] if SILENT in texts else []
    if ALARMING in texts and (whole.alarm_run or 0) > 1:
        said.append(f"It has left its line, with {whole.alarm_run:,} alarms in a row. ")
    elif ALARMING in texts:
        said += ["It left its line and restarted on ", phrases.moment(whole.restarted_at), ". "]
    return said


def _content(seen: Seen, query: Query) -> dict[str, Any]:
    fit, checks = seen.chosen.fit_with_checks()
    content = {"formula": report.formula(fit._model), "n": fit.n}
    if not fit.n:
        return content | {"answer": ["This stream is empty. Its fit appears with its first rows."]}
    predictors = Predictors(fit, seen.rows.x, query)
    # A range that has ended says nothing of what comes next.
    is_current = not fit.end <= seen.whole._estimate.last_at
    own = _Arrival(fit, predictors, query, is_typed=False) if is_current else None
    typed = _Arrival(fit, predictors, query, is_typed=True)
    leading = next((each for each in (own, typed) if each and each.outlook), None)
    trend = phrases.trend(fit, query.level)
    goal_at = next((each.outlook.value for each in (typed, own) if each and each.outlook), math.nan)
    return content | {
        "answer": [*(leading.sentence if leading else trend)],
        "details": [*([trend] if leading else []), *_caveats(fit, checks, leading), _reading(seen)],
        "notices": _notices(seen, fit),
        "fields": predictors.fields(),
        "takes_limit": predictors.takes_limit,
        "along": {"choices": predictors.choices, "chosen": fit.x_names[predictors.along]},
        "prediction": _prediction(fit, predictors, query.level),
        "arrival": typed.sentence,
        "change": _change(seen, fit, query.level),
        "charts": _charts(seen, fit, predictors, query.level, goal_at, typed.outlook),
        "held": predictors.described(with_along=False),
        "events": _events(seen),
        "coefficients": phrases.coefficients(fit, query.level),
        "remarks": _remarks(fit),
        "checks": _checks(checks) if checks and checks.n else None,
    }


class _Arrival:
    """When the stream reaches the limit that was typed, or else its own."""

    def __init__(self, fit: Fit, predictors: Predictors, query: Query, is_typed: bool) -> None:
        self.outlook: Any = None
        self.sentence: Sentence = []
        try:
            limit = query.limit() if is_typed else None
            is_asked = limit or (fit._model.options.limits and not is_typed)
            if is_asked and predictors.takes_limit:
                y, direction = (limit.y, query.direction) if limit else (None, None)
                goal = Goal.of(y, direction, query.level, given=predictors.given())
                self.outlook = outlook_of_one(fit._model, fit._estimate, goal)
        except ValueError as error:
            self.sentence = [f"The limit cannot be used: {error}."]
        if self.outlook:
            held = predictors.described(with_along=False)
            self.sentence = self._said(fit, predictors, query.level)
            self.sentence += [" That is with ", *held, "."] if held else []

    def _said(self, fit: Fit, predictors: Predictors, level: float) -> Sentence:
        """A predictor that goes up and down has no "now", so any crossing is the answer."""
        j, y = predictors.along, self.outlook.y
        has_now = (
            predictors.is_time[j] or fit._estimate.course or self.outlook.status == APPROACHING
        )
        if not has_now and can_take(fit._model, y):
            if fit._model.terms[j].is_smooth:
                found = fit.solve(y, "confidence", level, predictors.given())
                if math.isfinite(found.value):
                    return phrases.crossing(fit, y, j, found, level)
            x = np.linspace(fit._estimate.low[j], fit._estimate.high[j], _SCANNED)
            mean = predictors.predict(predictors.held(x), "confidence", level)
            if np.isfinite(mean.lower).any():
                return phrases.crossings(fit, y, j, x, mean, level)
        return phrases.arrival(fit, self.outlook, j, level, time.time())


def _reading(seen: Seen) -> Sentence:
    whole = seen.whole
    if math.isnan(whole.last_y):
        return []
    at = whole._estimate.latest[0]
    when = [", on ", phrases.moment(float(at))] if at > -math.inf else []
    return [f"The newest reading is {phrases.newest_reading(whole)}", *when, "."]


def _caveats(fit: Fit, checks: Diagnostics | None, arrival: _Arrival | None) -> list[Sentence]:
    said: list[Sentence] = []
    if fit.wanders:
        said.append([f"This allows for {sentences.what_wanders(fit)}."])
    if arrival and arrival.outlook.status == APPROACHING and checks and checks.n:
        faults = (v for v in checks.verdicts if v.assumption == "linearity" and v.holds is False)
        said += [[f"Distrust the forecast: {verdict.text}."] for verdict in faults]
    if fit._estimate.span is not None:
        start = phrases.moment(fit.start) if fit.start > -math.inf else "the first"
        end = phrases.moment(fit.end)
        said.append([f"It rests on the {fit.n:,} rows from ", start, " to ", end, "."])
    elif fit.restarts:
        since = phrases.moment(fit.restarted_at)
        said.append([f"It rests on the {fit.n:,} rows since the restart on ", since, "."])
    return said


def _notices(seen: Seen, fit: Fit) -> list[str]:
    refusal = seen.chosen.refusal
    notices = [
        phrases.with_dates(seen.range_problem),
        f"Some figures are undefined: {fit.status}." if fit.status != "ok" else "",
        f"Showing classical inference, since {refusal}." if refusal else "",
    ]
    return list(filter(None, notices))


def _prediction(fit: Fit, predictors: Predictors, level: float) -> Sentence:
    if predictors.problem or not predictors.is_asked:
        return [predictors.problem] if predictors.problem else []
    mean, new = (
        Prediction._make(
            part[0] for part in predictors.predict(predictors.values[None], kind, level)
        )
        for kind in ("confidence", "prediction")
    )
    return phrases.prediction(fit, predictors.described(with_along=True), mean, new, level)


def _change(seen: Seen, fit: Fit, level: float) -> dict[str, Any]:
    if isinstance(seen.change, str):
        return {"at": None, "sentences": [], "problem": phrases.with_dates(seen.change)}
    return {"at": seen.change.at, "sentences": phrases.change(fit, seen.change, level)}


def _charts(
    seen: Seen, fit: Fit, predictors: Predictors, level: float, goal_at: float, typed: Any
) -> dict[str, Any]:
    """Over time, the past and the fit are one chart. Otherwise they are two."""
    limits = {
        y: "ceiling" if way == "up" else "floor" for way, y in fit._model.options.limits.items()
    }
    limits = ({typed.y: "limit"} if typed else {}) | limits
    lines = [{"y": y, "text": f"{name} {amounts.exactly(y)}"} for y, name in limits.items()]
    ahead = charts.band(seen, fit, predictors, level, goal_at) | {"limits": lines}
    past = charts.of_the_past(seen)
    if past and (charts.runs_over_time(fit, predictors) or not fit._model.terms.names):
        main, past = past | ahead, None
    else:
        main = charts.of_the_fit(seen, fit, predictors) | ahead
    return {"main": main, "past": past, "slopes": charts.of_slopes(seen, fit)}


def _events(seen: Seen) -> str:
    """What the marks in the charts leave out."""
    whole, marked = seen.whole, int(seen.rows.is_alarm.sum())
    if whole.alarms is None:
        return ""
    said = f"Alarms so far: {whole.alarms:,}"
    said += f", and {whole.alarm_run:,} in a row now." if whole.alarm_run else "."
    said += f" Only those still kept are marked: {marked:,}." * (marked < whole.alarms)
    return said + ("" if whole.restarts is None else f" Restarts: {whole.restarts:,}.")


def _remarks(fit: Fit) -> list[str]:
    model, e = fit._model, fit._estimate
    noise = amounts.rounded(fit.sigma, fit.sigma / math.sqrt(2 * max(fit.df_resid, 1)))
    remarks = [f"Rows: {fit.n:,}{report._memory(model, e)}{report._skipped(fit)}."]
    if not math.isnan(fit.r2 + fit.sigma):
        remarks.append(f"Residual standard error: {noise}. R²: {fit.r2:.3f}.")
    if fit.wanders:
        remarks.append("This table does not allow for wander, so it differs from the answer above.")
    return [*remarks, f"Inference: {fit.inference}.", *fit._cautions()]


def _checks(d: Diagnostics) -> dict[str, Any]:
    return {
        "rows": str(d).partition("\n")[0],
        "verdicts": [verdict._asdict() for verdict in d.verdicts],
        "charts": charts.of_checks(d),
    }
