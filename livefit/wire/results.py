"""Changes and comparisons."""

import math
from typing import Any

from livefit.core.statistics.results import Change, Comparison, Effect
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import existing, optional
from livefit.wire.table import fill_table, table_from

_OF_A_CHANGE, _OF_A_COMPARISON = Change._fields[3:], Comparison._fields[:-1]


def _figures(message: Any, names: tuple[str, ...]) -> list[Any]:
    return [optional(message, name, math.nan) for name in names]


def change_to(change: Change) -> pb.GetChangeResponse:
    level, slope = (existing(Effect._fields, effect) for effect in change[:2])
    terms = [existing(Effect._fields, e) | {"term": name} for name, e in change.terms.items()]
    return pb.GetChangeResponse(
        level=level, slope=slope, terms=terms, **existing(_OF_A_CHANGE, change[3:])
    )


def change_from(message: pb.GetChangeResponse) -> Change:
    level, slope = (
        Effect(*_figures(each, Effect._fields)) for each in (message.level, message.slope)
    )
    terms = {each.term: Effect(*_figures(each, Effect._fields)) for each in message.terms}
    return Change(level, slope, terms, *(getattr(message, name) for name in _OF_A_CHANGE))


def comparison_to(comparison: Comparison) -> pb.CompareMembersResponse:
    message = pb.CompareMembersResponse(**existing(_OF_A_COMPARISON, comparison[:-1]))
    fill_table(message, comparison.members)
    return message


def comparison_from(message: pb.CompareMembersResponse) -> Comparison:
    return Comparison._make([*_figures(message, _OF_A_COMPARISON), table_from([message])])
