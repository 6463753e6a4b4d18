"""What a figure is: a name, a formula, when it exists, and a line of help."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from livefit.core.model import Model


class Need(NamedTuple):
    """What a model must have for a figure to exist, and what one fit gives if it does not."""

    is_met: Callable[[Model], Any] = lambda model: True
    otherwise: Any = math.nan


ALWAYS = Need()
ONE_TERM = Need(lambda model: model.only_term is not None, ValueError)


class Figure[Value](property):
    """A property whose formula gives one fit a plain value, and many fits an array."""

    def __init__(
        self,
        formula: Callable[[Any], Any],
        kind: Callable[[Any], Value],
        need: Need,
        in_tables: bool,
        metric: str,
    ) -> None:
        def value_for(fit: Any) -> Any:
            if need is ALWAYS or need.is_met(fit._model):
                return kind(formula(fit)) if fit._estimate.values.ndim == 1 else formula(fit)
            if need is ONE_TERM:
                terms = f"this fit has {len(fit._model.terms.shown)} terms: see coef"
                raise ValueError(f"{formula.__name__} needs one predictor; {terms}")
            return need.otherwise

        super().__init__(value_for)
        self.help = self.__doc__ = formula.__doc__ or ""
        self.kind, self.need, self.in_tables, self.metric = kind, need, in_tables, metric

    if TYPE_CHECKING:

        def __get__(self, fit: Any, owner: Any = None, /) -> Value: ...  # type: ignore[override]


def figure[Value](
    kind: Callable[[Any], Value], need: Need = ALWAYS, in_tables: bool = False, metric: str = ""
) -> Callable[[Callable[[Any], Any]], Figure[Value]]:
    """`kind` makes the value of one fit. `metric` names it in `/metrics`, if it is exported."""
    return lambda formula: Figure(formula, kind, need, in_tables, metric)
