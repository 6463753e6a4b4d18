"""The table from a caller's raw columns to the terms of a model.

A category has a term for every level, even the one that R leaves out as its baseline. So a new
level is only a term that was zero so far. Solving leaves the baseline out, and figures do not
show it.
"""

import functools
import itertools
import math
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs import formula as formulas
from livefit.core.inputs.formula import MAX_TERMS, Factor, Formula, Interaction, Variable, quoted
from livefit.core.numerics import screening, transforms
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.numerics.screening import RAW_X, RAW_Y, SENTINELS, Batch, Design
from livefit.core.options import UNBOUNDED, Options, Range

RESPONSE = -1  # Stands for y among the raw columns.
Levels = tuple[tuple[str, ...], ...]  # Those of each predictor: none for a number.
_NOTATION = {None: "{}", "square": "{}^2", "reciprocal": "1/{}"}


class Term(NamedTuple):
    """A column of the design: a product of factors. A level's factor has its code as `offset`."""

    name: str
    factors: tuple[Factor, ...]
    group: int  # The formula's term that it comes from.
    contrasts: tuple[Factor, ...] = ()  # The levels in it that are measured from a baseline.

    @property
    def is_shown(self) -> bool:
        return all(0 < level.offset < math.inf for level in self.contrasts)


class Scale(NamedTuple):
    """If a raw column `is_smooth`, it enters the terms as powers of transform(raw - offset)."""

    name: str
    transform: int
    offset: float
    low: float  # Its plausible range.
    high: float
    is_smooth: bool
    term: int | None  # The one that is just that function.


class Terms:
    """`terms[j]` is the `Scale` of predictor j, or of the RESPONSE."""

    def __init__(
        self, formula: Formula, x_names: tuple[str, ...], levels: Levels, options: Options
    ) -> None:
        self.formula, self._x_names = formula, x_names
        self._levels = {name: each for name, each in zip(x_names, levels, strict=True) if each}
        self.table = _named_apart(self._table())
        self.k, self.all_names = len(self.table), tuple(term.name for term in self.table)
        self.shown = [j for j, term in enumerate(self.table) if term.is_shown]
        self.names = tuple(self.all_names[j] for j in self.shown)
        self.coefficient_names = ("(Intercept)", *self.names)[not formula.intercept :]
        # Where the coefficients stand among [intercept, terms].
        self.coefficients: Any = slice(not formula.intercept, None)
        if len(self.shown) < self.k:
            self.coefficients = [0] * formula.intercept + [j + 1 for j in self.shown]
        # A float32 column holds -9.99 as another number than the one that the caller wrote.
        narrow = (np.float32(v) for v in options.missing if 1e-37 < abs(v) < 3.4028236e38)
        self.sentinels = {*options.missing, *map(float, narrow)}
        ranges, y = options.x_range or (UNBOUNDED,), formula.response
        self._scales = [
            *(self._scale(name, ranges[j % len(ranges)]) for j, name in enumerate(x_names)),
            Scale(y.label, y.first.transform, 0.0, *options.y_range, True, None),
        ]
        is_plain = len(x_names) == self.k == len(self.table[0].factors) == 1 and not self.sentinels
        is_plain &= all(s[1:6] == (transforms.IDENTITY, 0, *UNBOUNDED, True) for s in self._scales)
        rules = np.array(list(self._rules()), float)
        self.design = Design(rules, len(x_names), self.k + 1, formula.intercept, is_plain)

    def __getitem__(self, j: int) -> Scale:
        return self._scales[j]

    @functools.cached_property
    def groups(self) -> dict[str, list[int]]:
        """Each of the formula's terms by its name, with the places of those that it made."""
        names = _unique(":".join(each.label for each in term) for term in self.formula.terms)
        return {
            name: [j for j, term in enumerate(self.table) if term.group == group]
            for group, name in enumerate(names)
        }

    @functools.cached_property
    def factor_columns(self) -> set[int]:
        """The predictors of which even numbers are levels."""
        return set(map(self._x_names.index, self.formula.factor_columns))

    @functools.cached_property
    def identities(self) -> list[Any]:
        """What tells each term in any model of the same columns, whatever its codes and order."""

        def identity(f: Factor) -> Any:
            is_level = f.transform == transforms.LEVEL and f.offset < math.inf
            return f.column, f.transform, self._levels[f.column][int(f.offset)] if is_level else f

        return [tuple(sorted(map(identity, term.factors))) for term in self.table]

    def factors_of(self, j: int) -> list[list[Factor]]:
        """In each term, those that are of this predictor."""
        return [[f for f in term.factors if f.column == self._x_names[j]] for term in self.table]

    def trend_term(self, j: int) -> int | None:
        """The one term that has this predictor, apart from seasons, if it has nothing else."""
        others = (
            own for own in self.factors_of(j) if any(f.transform < transforms.SINE for f in own)
        )
        return self[j].term if len(list(others)) == 1 else None

    def safe_range(self, j: int) -> tuple[float, float]:
        """Raw values in it are never skipped, unless they are `sentinels`. Others may be."""
        own = (
            [self.formula.response.first] if j == RESPONSE else itertools.chain(*self.factors_of(j))
        )
        degree = max(len(term.factors) for term in self.table)
        reach = (LARGEST / 10) ** (0.5 / degree)  # Even the longest product of squares is sane.
        low, high = self[j].low, self[j].high
        for _, transform, offset, _ in own:
            has_domain = transforms.IDENTITY < transform < transforms.BELOW
            least = math.nextafter(offset + 1 / reach, math.inf) if has_domain else offset - reach
            if transform != transforms.LEVEL:
                low, high = max(low, least), min(high, offset + reach)
        return low, high

    def scaled(self, raw: Floats, j: int, is_reading: bool = True) -> Floats:
        """A raw column on its `Scale`, in or out of its range. NaN where it has no such value.

        Only a reading can be one of the `missing` values: a threshold is a number like any other.
        """
        name = "" if j == RESPONSE else self._x_names[j]
        return self._values(Factor(name, self[j].transform, self[j].offset), raw, is_reading)

    def of(self, x: Floats, without: int | None = None) -> Floats:
        """The (k, n) terms of (n, p) raw predictors, perhaps `without` the factors of one."""
        columns, known = np.ones((self.k, len(x))), dict[Factor, Floats]()
        for column, term in zip(columns, self.table, strict=True):
            for factor in term.factors:
                if (j := self._x_names.index(factor.column)) != without:
                    if factor not in known:
                        known[factor] = self._values(factor, x[:, j], True)
                    with np.errstate(all="ignore"):
                        column *= known[factor]
        return columns

    @np.errstate(all="ignore")
    def readable(self, raw: Floats, j: int) -> Floats:
        """Raw values as they are, but NaN where a fit would skip them."""
        is_in_range = (self[j].low <= raw) & (raw <= self[j].high)
        return np.where(is_in_range & ~np.isnan(self.scaled(raw, j)), raw, math.nan)

    @np.errstate(all="ignore")
    def screen(self, batch: Batch) -> Floats:
        """The chunk that a kernel would make of these rows."""
        chunk = np.empty((self.design.m + RAW_X + self.design.p, len(batch.y)))
        screening.screen(self.design, batch, 0, len(batch.y), chunk)
        return chunk

    @np.errstate(all="ignore")
    def _values(self, factor: Factor, raw: Floats, is_reading: bool) -> Floats:
        found = transforms.of_factor(factor.transform, raw, factor.offset, factor.period)
        exists = (abs(raw) <= LARGEST) & (abs(found) <= LARGEST)
        for sentinel in self.sentinels if is_reading and factor.column not in self._levels else ():
            exists &= raw != sentinel
        return np.where(exists, found, math.nan)

    def _table(self) -> list[Term]:
        terms = self.formula.terms
        variables = dict.fromkeys(variable for term in terms for variable in term)
        for variable in (each for each in variables if not each.is_bare):
            for name in self._levels.keys() & {f.column for _, p in variable.products for f in p}:
                raise ValueError(
                    f"{reprlib.repr(name)} holds text or categories, and "
                    f"{reprlib.repr(variable.label)} needs numbers"
                )
        count = sum(math.prod(len(self._choices(each, False)) for each in term) for term in terms)
        if count > MAX_TERMS:
            most = max(self._levels, key=lambda each: len(self._levels[each]), default="")
            raise too_many_terms(most, len(self._levels.get(most, ())))
        table, has_constant = list[Term](), self.formula.intercept
        for group, term in enumerate(terms):
            choices = []
            for variable in term:
                is_contrast = _is_in_one_of(set(term) - {variable}, terms[:group])
                # Without an intercept, R gives the first category a coefficient for every level.
                if is_contrast and not has_constant and variable.first.column in self._levels:
                    is_contrast, has_constant = False, True
                choices.append(self._choices(variable, is_contrast))
            for chosen in itertools.product(*reversed(choices)):  # The first varies fastest.
                names, factors, _, contrasts = zip(*reversed(chosen), strict=True)
                table.append(Term(":".join(names), sum(factors, ()), group, sum(contrasts, ())))
        # A summary needs a term, so `y ~ 1` gets one that is always zero.
        never = (Factor(self._x_names[0], transforms.LEVEL, math.inf),)
        return table or [Term("", never, 0, never)]

    def _choices(self, variable: Variable, is_contrast: bool) -> list[Term]:
        column = variable.first.column
        if column not in self._levels:
            return [Term(name, product, 0) for name, product in variable.products]
        return [
            Term(variable.label + level, factor, 0, factor * is_contrast)
            for code, level in enumerate(self._levels[column])
            for factor in [(Factor(column, transforms.LEVEL, code),)]
        ]

    def _scale(self, name: str, plausible: Range) -> Scale:
        own = [f for term in self.table for f in term.factors if f.column == name]
        smooth = {f for f in own if f.transform < transforms.BELOW}
        factor = smooth.pop() if len(smooth) == 1 else Factor(name)
        term = next((j for j, each in enumerate(self.table) if each.factors == (factor,)), None)
        plausible = UNBOUNDED if name in self._levels else plausible
        return Scale(name, factor.transform, factor.offset, *plausible, set(own) == {factor}, term)

    def _rules(self) -> Iterator[list[float]]:
        """One for each factor, as `screening` lays them out. Earlier terms are used again."""
        made: dict[tuple[Factor, ...], int] = {}
        unscreened = set(range(len(self._x_names)))
        for target, (_, factors, _, contrasts) in enumerate(self.table):
            done = max(n for n in range(len(factors)) if not n or factors[:n] in made)
            left = made.get(factors[:done], -1)
            for factor in factors[done:]:
                j = self._x_names.index(factor.column)
                rule = [target, left, self.k + 1 + RAW_X + j, *factor[1:], factor in contrasts]
                if (factor,) in made and factor.transform != transforms.LEVEL:
                    rule[2:6] = made[factor,], transforms.IDENTITY, 0, 0
                yield [*rule, *self._limits(j, j in unscreened)]
                left = target
                unscreened.discard(j)
            if not contrasts:  # A baseline is told by the term's own rules.
                made[factors] = target
        y = [self.k, -1, self.k + 1 + RAW_Y, self[RESPONSE].transform, 0, 0, 0]
        yield [*y, *self._limits(RESPONSE, True)]

    def _limits(self, j: int, is_screened: bool) -> list[float]:
        limits = [self[j].low, self[j].high, *self.sentinels]
        is_category = j != RESPONSE and self._x_names[j] in self._levels
        kept = 0 if not is_screened else SENTINELS - screening.LOW if is_category else len(limits)
        return limits[:kept] + [math.nan] * (len(limits) - kept)


def too_many_terms(column: str, levels: int) -> ValueError:
    cause = (
        f"{reprlib.repr(column)} has too many levels ({levels:,})"
        if column
        else "formula is too long"
    )
    advice = ". For a fit of each level, use a fleet" * bool(column)
    return ValueError(f"{cause}: a model may have at most {MAX_TERMS} terms{advice}")


def _named_apart(table: list[Term]) -> list[Term]:
    """The level a of g and a column ga would both be "ga". A new level never renames a number."""

    def precedence(j: int) -> tuple[bool, bool]:
        return not table[j].is_shown, any(f.transform == transforms.LEVEL for f in table[j].factors)

    order = sorted(range(len(table)), key=precedence)
    _, *names = _unique(["(Intercept)", *(table[j].name for j in order)])
    return [table[j]._replace(name=name) for j, name in sorted(zip(order, names, strict=True))]


def _unique(names: Iterable[str]) -> list[str]:
    """As R's `make.unique`: a name that repeats gets ".1", ".2" and so on."""
    given, found = list(names), dict[str, None]()
    for name in given:
        others = (each for n in itertools.count(1) if (each := f"{name}.{n}") not in given)
        found[next(n for n in itertools.chain([name], others) if n not in found)] = None
    return list(found)


def _is_in_one_of(variables: set[Variable], terms: tuple[Interaction, ...]) -> bool:
    return not variables or any(variables <= set(term) for term in terms)


@functools.lru_cache(maxsize=1024)  # The many streams of a server mostly have the same.
def terms_of(options: Options, x_names: tuple[str, ...], y_name: str, levels: Levels) -> Terms:
    formula = formulas.parse(options.formula) if options.formula else _sum(options, x_names, y_name)
    return Terms(formula, x_names, levels, options)


def _sum(options: Options, x_names: tuple[str, ...], y_name: str) -> Formula:
    """The formula that the other options stand for."""

    def variable(column: str, transform: str | None, offset: float = 0.0) -> Variable:
        shift = f" {'-' if offset > 0 else '+'} " if offset else ""
        name = f"({column}{shift}{abs(offset):.15g})" if offset else column
        label = _NOTATION.get(transform, f"{transform}({{}})").format(name)
        text = quoted(column) + (f"{shift}{abs(offset)!r}" if offset else "")
        text = f"{transform or 'I'}({text})" if transform or offset else text
        return Variable.of(
            text, label, (Factor(column, transforms.NAMES.index(transform), offset),)
        )

    chosen = options.x_transform or (None,)
    each = [
        variable(name, chosen[j % len(chosen)], options.x_offset) for j, name in enumerate(x_names)
    ]
    base = f"({each[0].label})" if chosen[0] in ("square", "reciprocal") else each[0].label
    each += [
        Variable.of(f"I({each[0].text}^{power})", f"{base}^{power}", (each[0].first,) * power)
        for power in range(2, options.degree + 1)
    ]
    terms = tuple((variable,) for variable in each)
    return Formula(variable(y_name, options.y_transform), terms, options.intercept)
