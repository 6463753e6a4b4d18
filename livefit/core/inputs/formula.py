"""Formulas in R's notation, such as "y ~ log(x) * g". They are parsed, and never run."""

import functools
import re
import reprlib
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

from livefit.core.inputs import durations, values
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import LARGEST

MAX_TERMS = 200
_MAX_LENGTH, _MAX_DEPTH, _MAX_POWER, _MAX_HARMONICS = 10_000, 20, 5, 50
_NUMBER, _NAME = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(rf"""{_NUMBER}|{_NAME}|`(?:[^`\\]|\\.)+`|"[^"]*"|'[^']*'|\S""")
_FUNCTIONS = {name: code for code, name in enumerate(transforms.NAMES) if name}
_HINGES = {"below": transforms.BELOW, "above": transforms.ABOVE}
_KNOWN = ", ".join([*_FUNCTIONS, *_HINGES, "I", "poly", "factor", "season"])


class Factor(NamedTuple):
    """A function of one column. `transforms.of_factor` says what the numbers mean."""

    column: str
    transform: int = transforms.IDENTITY
    offset: float = 0.0
    period: float = 0.0


Product = tuple[Factor, ...]


class Variable(NamedTuple):
    """What stands between a formula's operators, and the named products that it makes."""

    text: str
    label: str
    products: tuple[tuple[str, Product], ...]
    is_factor: bool = False  # Even numbers are levels here.

    @classmethod
    def of(cls, text: str, label: str, product: Product) -> Variable:
        return cls(text, label, ((label, product),))

    @property
    def first(self) -> Factor:
        return self.products[0][1][0]

    @property
    def is_bare(self) -> bool:
        """Whether it is a column as it came, which may be a category."""
        return self.products == ((self.label, (Factor(self.first.column),)),)


Interaction = tuple[Variable, ...]


class Formula(NamedTuple):
    """Its terms are in R's order: main effects first, and otherwise as they were written."""

    response: Variable
    terms: tuple[Interaction, ...]
    intercept: bool

    @property
    def factors(self) -> list[Factor]:
        variables = (variable for term in self.terms for variable in term)
        return [factor for each in variables for _, product in each.products for factor in product]

    @property
    def factor_columns(self) -> set[str]:
        """Those in `factor()`, of which even numbers and times are levels."""
        return {each.first.column for term in self.terms for each in term if each.is_factor}

    @property
    def text(self) -> str:
        terms = " + ".join(":".join(each.text for each in term) for term in self.terms)
        return f"{self.response.text} ~ {terms or 1}" + " - 1" * (not self.intercept)


def normalised(value: Any, argument: str) -> str:
    """The checked text, with R's spacing."""
    if not isinstance(value, str):
        raise TypeError(f'{argument} must be text such as "y ~ x + g", got {reprlib.repr(value)}')
    if len(value) > _MAX_LENGTH:
        raise ValueError(f"{argument} may have at most {_MAX_LENGTH:,} characters")
    parse(values.check_unicode(value, argument))
    return _joined(_TOKEN.findall(value))


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    return _Parser(text).formula()


@functools.lru_cache(maxsize=256)
def predictors_of(text: str) -> tuple[str, ...]:
    """The columns on the right, in the order of their first mention."""
    used = {factor.column for factor in parse(text).factors}
    tokens = [*_TOKEN.findall(text), ""]
    names = (_unquoted(a) for a, b in pairwise(tokens) if b not in ("(", "="))
    return tuple(dict.fromkeys(name for name in names if name in used))


def quoted(name: str) -> str:
    return name if re.fullmatch(_NAME, name) else "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token.startswith("`") else token


def _joined(tokens: list[str]) -> str:
    text = ""
    for before, token in zip(["(", *tokens], tokens, strict=False):
        is_sign = token in ("+", "-") and before in ("(", ",", "~", "^", "=")
        is_spaced = token in ("~", "+", "-", "*", "=") and not is_sign
        text += f" {token} " if is_spaced else ", " if token == "," else token
    return text


def _distinct(terms: Iterable[Interaction]) -> list[Interaction]:
    found: dict[frozenset[Variable], Interaction] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MAX_TERMS:
            raise ValueError(f"formula may have at most {MAX_TERMS} terms")
    return list(found.values())


def _crossed(left: list[Interaction], right: list[Interaction]) -> list[Interaction]:
    return _distinct(a + b for a in left for b in right)


class _Parser:
    """Recursive descent: a method for each level of precedence."""

    def __init__(self, text: str) -> None:
        self._tokens, self._place, self._depth = _TOKEN.findall(text), 0, 0
        self._intercept = True
        self._variables: dict[Variable, int] = {}  # Each with its place among them.

    def formula(self) -> Formula:
        response = self._variable()
        self._expect("~")
        terms = self._sum()
        if self._next:
            self._refuse("an operator: +, -, : or *")
        ordered = (tuple(sorted(term, key=self._variables.__getitem__)) for term in terms)
        formula = Formula(response, tuple(sorted(ordered, key=len)), self._intercept)
        _check(formula)
        return formula

    def _sum(self) -> list[Interaction]:
        terms: list[Interaction] = []
        sign = self._take("+", "-") or "+"
        while sign:
            if not self._depth and (constant := self._take("0", "1")):
                self._intercept = (constant == "1") == (sign == "+")
            elif sign == "+":
                terms = _distinct(terms + self._crossing())
            else:
                gone = set(map(frozenset, self._crossing()))
                terms = [term for term in terms if frozenset(term) not in gone]
            sign = self._take("+", "-")
        return terms

    def _crossing(self) -> list[Interaction]:
        terms = self._interaction()
        while self._take("*"):
            others = self._interaction()
            terms = _distinct(terms + others + _crossed(terms, others))
        return terms

    def _interaction(self) -> list[Interaction]:
        terms = self._group()
        while self._take(":"):
            terms = _crossed(terms, self._group())
        return terms

    def _group(self) -> list[Interaction]:
        if self._open():
            terms = self._sum()
            self._close()
        else:
            terms = [(variable := self._variable(),)]
            self._variables.setdefault(variable, len(self._variables))
        if not self._take("^"):
            return terms
        if len(terms) == 1:
            raise ValueError("in formula, ^ crosses terms, as in R: for a power, write I(x^2)")
        crossed = terms
        for _ in range(self._whole("the power", _MAX_POWER) - 1):
            crossed = _crossed(terms, crossed)
        return crossed

    def _variable(self) -> Variable:
        start, function = self._place, self._function()
        if function not in ("factor", "C", "season", "poly"):
            self._place = start
            product = self._base(is_outermost=True)
            text = self._since(start)
            return Variable.of(text, text if function else product[0].column, product)
        self._open()
        column = self._column()
        if function == "season":
            products = self._season(column)
        elif function == "poly":
            products = self._powers(column)
        self._close()
        text = self._since(start)
        if function in ("factor", "C"):
            return Variable.of(text, text, (Factor(column),))._replace(is_factor=True)
        named = ((text + name if function == "poly" else name, each) for name, each in products)
        return Variable(text, text, tuple(named))

    def _season(self, column: str) -> list[tuple[str, Product]]:
        self._expect(",")
        self._keyword("period")
        if self._next[:1] in ("'", '"'):
            shown = self._advance()[1:-1]
            period = durations.parse(shown, "the period of a season").total_seconds()
        else:
            shown = self._next
            period = self._number()
        if not period > 1 / LARGEST:
            raise ValueError("in formula, the period of a season must be positive")
        count = 1
        if self._take(","):
            self._keyword("harmonics")
            count = self._whole("harmonics", _MAX_HARMONICS)
        return [
            (f"{wave}{harmonic}({column}, {shown})", (Factor(column, code, harmonic, period),))
            for harmonic in range(1, count + 1)
            for wave, code in (("sin", transforms.SINE), ("cos", transforms.COSINE))
        ]

    def _powers(self, column: str) -> list[tuple[str, Product]]:
        self._expect(",")
        self._keyword("degree")
        degree = self._whole("the degree", _MAX_POWER)
        if not (self._take(",") and self._keyword("raw") and self._take("TRUE", "T")):
            raise ValueError(
                "in formula, poly needs raw = TRUE: orthogonal powers depend on rows yet to come"
            )
        return [(str(power), (Factor(column),) * power) for power in range(1, degree + 1)]

    def _shifted(self) -> Product:
        """Arithmetic, within a function's brackets."""
        product = () if self._take("1") else self._power()
        while operator := self._take("*", "/"):
            more = self._power()
            product += more if operator == "*" else self._applied(transforms.RECIPROCAL, more)
        if not product:
            self._refuse("/")
        if sign := self._take("+", "-"):
            shift = self._number() * (1 if sign == "-" else -1)
            return self._applied(transforms.IDENTITY, product, shift)
        return product

    def _power(self) -> Product:
        product = self._base()
        if self._take("^"):
            if self._take("0.5", ".5"):
                return self._applied(transforms.SQRT, product)
            if self._take("-"):
                product = self._applied(transforms.RECIPROCAL, product)
            product *= self._whole("a power", _MAX_POWER)
        if len(product) > _MAX_POWER**2:
            raise ValueError(f"in formula, a product may have at most {_MAX_POWER**2} factors")
        return product

    def _base(self, is_outermost: bool = False) -> Product:
        function = self._function()
        if not function and (is_outermost or self._next != "("):
            return (Factor(self._column()),)
        if function not in ("", "I", *_FUNCTIONS, *_HINGES):
            raise ValueError(
                f"formula has no function {reprlib.repr(function)} there: try {_KNOWN}"
            )
        self._open()
        product = self._shifted()
        if function in _HINGES:
            self._expect(",")
            product = self._applied(_HINGES[function], product, self._number())
        elif function in _FUNCTIONS:
            product = self._applied(_FUNCTIONS[function], product)
        self._close()
        return product

    def _applied(self, transform: int, product: Product, shift: float = 0.0) -> Product:
        [factor, *others] = product
        if others or factor.transform:
            raise ValueError(
                "in formula, a function or a shift applies to one column, as in log(x + 1): "
                "work out anything more beforehand"
            )
        return (Factor(factor.column, transform, factor.offset + shift),)

    def _function(self) -> str:
        is_call = self._tokens[self._place + 1 : self._place + 2] == ["("]
        return self._advance() if is_call and re.fullmatch(_NAME, self._next) else ""

    def _keyword(self, name: str) -> bool:
        is_there = self._tokens[self._place : self._place + 2] == [name, "="]
        self._place += 2 * is_there
        return is_there

    def _column(self) -> str:
        if self._next == "." or not re.fullmatch(rf"{_NAME}|(?s:`.+`)", self._next):
            self._refuse("a column, in `backticks` if its name is unusual")
        return _unquoted(self._advance())

    def _number(self) -> float:
        sign = -1 if self._take("-") else 1
        if not re.fullmatch(_NUMBER, self._next) or float(self._next) > LARGEST:
            self._refuse("a number")
        return sign * float(self._advance())

    def _whole(self, what: str, most: int) -> int:
        if (number := self._number()) not in range(1, most + 1):
            raise ValueError(f"in formula, {what} must be a whole number from 1 to {most}")
        return int(number)

    def _open(self) -> bool:
        self._depth += (is_open := bool(self._take("(")))
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"formula may nest at most {_MAX_DEPTH} brackets")
        return is_open

    def _close(self) -> None:
        self._expect(")")
        self._depth -= 1

    @property
    def _next(self) -> str:
        return "".join(self._tokens[self._place : self._place + 1])

    def _advance(self) -> str:
        self._place += 1
        return str(self._tokens[self._place - 1])

    def _take(self, *choices: str) -> str:
        return self._advance() if self._next in choices else ""

    def _expect(self, token: str) -> None:
        if not self._take(token):
            self._refuse(token)

    def _since(self, start: int) -> str:
        return _joined(self._tokens[start : self._place])

    def _refuse(self, expected: str) -> NoReturn:
        found = reprlib.repr(self._next) if self._next else "nothing"
        place = f"after {self._since(0).strip()[-40:]!r}" if self._place else "at its start"
        raise ValueError(
            f'formula must be like "y ~ x + g": {place} expected {expected}, got {found}'
        )


def _check(formula: Formula) -> None:
    [(_, (y, *others)), *more] = formula.response.products
    if others or more or y.offset or formula.response.is_factor or y.transform in _HINGES.values():
        raise ValueError("formula must have a column on its left, or a transform such as log(y)")
    if not (formula.terms or formula.intercept):
        raise ValueError("formula must have a term or an intercept")
    if any(factor.column == y.column for factor in formula.factors):
        raise ValueError(f"formula has {reprlib.repr(y.column)} on both sides")
    variables = {variable for term in formula.terms for variable in term}
    numeric = Formula(formula.response, tuple((v,) for v in variables if not v.is_factor), True)
    numbers = {factor.column for factor in numeric.factors}
    for column in numbers & formula.factor_columns:
        raise ValueError(f"formula has {reprlib.repr(column)} both in factor() and outside it")
