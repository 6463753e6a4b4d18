"""A stream in one line: what it needs, its newest reading, its trend and the shape of its past."""

import math
from typing import Any

import numpy as np

from livefit.core.display import amounts, times
from livefit.core.states.timeline import Timeline
from livefit.engine import survey
from livefit.engine.alerts import ALARMING, DUE, PAST, SILENT, Findings, Limit
from livefit.engine.groups import Group
from livefit.engine.listing import Listing
from livefit.web.page import phrases

_POINTS = 48
_OVERDUE = 3600.0  # Seconds.


async def of_names(listing: Listing, names: list[str], limit: Limit | None) -> list[dict[str, Any]]:
    """In that order, without those that are gone."""
    groups, timelines = await listing.named(names)

    def describe() -> dict[str, dict[str, Any]]:
        return {row["name"]: row for group in groups for row in _rows(group, timelines, limit)}

    found = await listing.in_thread(describe)
    return [found[name] for name in names if name in found]


def _rows(
    group: Group, timelines: dict[str, Timeline], limit: Limit | None
) -> list[dict[str, Any]]:
    findings, trends = survey.findings_for_people(group, limit), survey.trends(group)
    fits: Any = group.fits
    model, e, readings, noise = fits._model, fits._estimate, fits.last_y, fits.sigma
    rows = []
    for i, name in enumerate(group.names):
        age, slope = findings.now - group.seen[i], [float(each[i]) for each in trends[:3]]
        has_reading = not math.isnan(readings[i])
        sigma = math.nan if model.options.y_transform else noise[i]
        rate = phrases.Rate.of(model, e.low[i], e.high[i], slope[0]).named(model)
        rows.append({
            "name": name,
            "n": int(e.n[i]),
            "slope": slope[0],
            "needs": _needs(findings, i),
            "reading": amounts.reading(readings[i], sigma) if has_reading else "",
            "trend": rate.in_brief(*slope),
            "seen": "" if math.isnan(age) else times.age(age),
            "line": _line(timelines[name]),
            "has_limit": bool(model.options.limits),
        })  # fmt: skip
    return rows


def _needs(findings: Findings, i: int) -> list[dict[str, str]]:
    has, now, needs = findings.has, findings.now, {}
    if has[PAST][i]:
        needs[PAST] = f"Past {findings.limit(i)}"
    elif survey.is_foreseeable(findings)[i]:
        left = findings.reaches_at[i] - now
        when = f"in {phrases.roughly(left)}" if left >= 1 else "about now"
        verb = "Reaches" if findings.is_sure[i] else "May reach"
        if left <= -_OVERDUE:
            verb, when = "Was due to reach", f"about {phrases.roughly(-left)} ago"
        needs[DUE if has[DUE][i] else "later"] = f"{verb} {findings.limit(i)} {when}"
    if has[ALARMING][i]:
        needs[ALARMING] = "Alarming"
    if has[SILENT][i]:
        needs[SILENT] = f"Silent for {times.length(now - findings.group.seen[i], whole=True)}"
    return [{"kind": kind, "text": text} for kind, text in needs.items()]


@np.errstate(all="ignore")
def _line(past: Timeline) -> list[list[int]]:
    """Points in a square of side 100."""
    past = past.coarser(_POINTS)
    points = np.column_stack([past.middle, past.mean])
    if len(points := points[np.isfinite(points).all(axis=1)]) < 2:
        return []
    shares = np.nan_to_num((points - points.min(axis=0)) / np.ptp(points, axis=0), nan=0.5)
    return np.rint(100 * shares).astype(int).tolist()  # type: ignore[no-any-return]
