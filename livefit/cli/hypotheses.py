"""Read and answer --test, and read --drop.

Names of terms may hold any operator, as "log(x + 1)" does, so the model's own are looked for.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import click

from livefit.core.display import text
from livefit.core.fit import Fit
from livefit.core.model import Model
from livefit.core.statistics.results import Contrast, FTest
from livefit.files.problems import quoted

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LISTED = 40
_Sum = dict[str, float]  # The weight of each term. "" has the constant.


def dropped(model: Model, typed: Iterable[str]) -> list[str]:
    names = []
    for each in typed:
        if not (name := _named(model, each)):
            raise _refusal("--drop takes a term", each, model.terms.groups)
        names.append(name)
    return names


def parse(model: Model, typed: str) -> tuple[Any, float]:
    """A contrast and what it is to equal, or the list of a joint test."""
    known, tested = model.terms.coefficient_names, list[Any]()
    sums = _sums(model, typed)
    for weights in sums:
        constant = weights.pop("", 0.0)
        if weights.keys() <= set(known) and any(weights.values()):
            if len(sums) == 1:
                return weights, 0.0 - constant
        elif list(weights.values()) != [1] or constant:
            raise _refusal("--test takes a sum of coefficients", typed, known)
        if constant:
            raise click.UsageError("--test compares several terms or contrasts only with 0")
        tested.append(next(iter(weights)) if list(weights.values()) == [1] else weights)
    return tested, 0.0


def test(fit: Fit, typed: str, level: float) -> Contrast | FTest:
    tested, equals = parse(fit._model, typed)
    if isinstance(tested, dict):
        return fit.test(tested, equals=equals, level=level)
    return fit.test(list(tested))


def sentence(typed: str, found: Contrast | FTest, level: float) -> str:
    if isinstance(found, FTest):
        return text.printable(f"Test of {typed}: {as_f_test(found)}")
    value, lower, upper = (text.figure(v, 6) for v in (found.value, found.lower, found.upper))
    return text.printable(
        f"Test of {typed}: estimate {value} ({100 * level:g}% interval {lower} to {upper}), "
        f"t = {text.figure(found.t)}, {text.p_is(found.p)}"
    )


def as_f_test(found: FTest) -> str:
    df = f"{found.df} and {text.figure(found.df_resid, 10)}"
    return f"F = {text.figure(found.f)} on {df} degrees of freedom, {text.p_is(found.p)}"


def _sums(model: Model, typed: str) -> list[_Sum]:
    """Each of those between commas, with what follows "=" taken off."""
    sums, side, start = [defaultdict[str, float](float)], 1, 0
    while start < len(typed) or not start:
        operator, sign, name, weight, start = _summand(model, typed, start)
        if operator == ",":
            sums.append(defaultdict(float))
        elif operator == "=" and side < 0:
            raise click.UsageError(f"--test takes one = between two commas, got {quoted(typed)}")
        side = {",": 1, "=": -1}.get(operator, side)
        sums[-1][name] += side * weight * (-1 if sign == "-" else 1)
    return list(map(dict, sums))


def _summand(model: Model, typed: str, start: int) -> tuple[str, str, str, float, int]:
    """The next one's comma or "=", its sign, its term, its weight and where it ends."""
    opening = rf"\s*([,=]?)\s*([-+]?)\s*(?:({_NUMBER})\s*\*)?"
    found = re.compile(opening).match(typed, start)
    assert found
    operator, sign, weight = found.groups("1")
    stops = [i for i in range(found.end(), len(typed)) if typed[i] in "+-=,"] + [len(typed)]
    for stop in reversed(stops) if start or not operator else ():
        word = typed[found.end() : stop].strip()
        if name := _named(model, word):
            return operator, sign, name, float(weight), stop
        if re.fullmatch(_NUMBER, word):
            return operator, sign, "", float(weight) * float(word), stop
    raise _refusal("--test takes terms, as in 'a, b' or '2*a - b = 1'", typed, _names(model))


def _names(model: Model) -> list[str]:
    return list(dict.fromkeys([*model.terms.groups, *model.terms.coefficient_names]))


def _named(model: Model, word: str) -> str | None:
    """Spaces and letter case count only where they tell two terms apart."""
    if word in (names := _names(model)):
        return word
    alike = [name for name in names if _squeezed(name) == _squeezed(word)]
    return alike[0] if len(alike) == 1 else None


def _squeezed(name: str) -> str:
    return re.sub(r"[\s`]", "", name).casefold()


def _refusal(rule: str, typed: str, known: Iterable[str]) -> click.UsageError:
    names = list(known)
    listed = ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)
    return click.UsageError(text.printable(f"{rule}, got {quoted(typed)}. The model has {listed}"))
