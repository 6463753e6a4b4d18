"""Bring the levels of new rows, or of another summary, in line with those that a model knows."""

import reprlib

import numpy as np

from livefit.core.inputs import categories
from livefit.core.inputs.categories import NO_LEVELS, Categories, Category, reads_as_number, recoded
from livefit.core.inputs.formula import MAX_TERMS
from livefit.core.inputs.missing import FAULTS
from livefit.core.inputs.rows import Rows
from livefit.core.numerics.arrays import Floats
from livefit.core.terms import RESPONSE, Terms, too_many_terms
from livefit.errors import NotANumberError, RowsConflictError

_FIRST_LOOK = 4096  # Rows. Most batches show all their levels early.


def learned(terms: Terms, known: Categories, rows: Rows) -> tuple[Categories, Floats]:
    """The categories with the levels of these rows, and their x in the codes of those."""
    x, joined = rows.x, list(known)
    for j, codes, theirs in _columns(terms, known, rows.x, rows.labels.categories):
        ours = known[j] or NO_LEVELS
        if theirs != ours and (new := _new_levels(terms, ours, theirs, codes, rows)):
            if len(new) > MAX_TERMS:
                raise too_many_terms(terms[j].name, len(new) + len(ours.levels))
            if not (ours.levels or theirs.order or j in terms.factor_columns):
                _refuse_text(terms[j].name, Category(new), False)
            joined[j] = ours.joined(categories.check(Category(new, theirs.order)))
        x = _with_codes(x, rows.x, j, codes, theirs, joined[j])
    return tuple(joined), x


def asked(
    terms: Terms, known: Categories, x: Floats, given: Categories | None, are_settled: bool
) -> Floats:
    """In the known codes. A level that no row had is NaN.

    Unless the kinds of the columns `are_settled`, one that is no category may yet become one.
    """
    table = x
    for j, codes, theirs in _columns(terms, known, x, given):
        if not known[j] and j not in terms.factor_columns:
            _refuse_text(terms[j].name, theirs, are_settled)
        table = _with_codes(table, x, j, codes, theirs, known[j])
    return table


def merged(terms: Terms, ours: Categories, theirs: Categories) -> Categories:
    both = tuple(a.joined(b) if a and b else a or b for a, b in zip(ours, theirs, strict=True))
    for j, (category, joined) in enumerate(zip(theirs, both, strict=True)):
        if category and (np.diff(category.codes_in(joined)) < 0).any():
            raise ValueError(
                f"other cannot be merged: it has the levels of {reprlib.repr(terms[j].name)} in "
                "another order. Give both the same categorical type"
            )
    return both


def _columns(
    terms: Terms, known: Categories, x: Floats, given: Categories | None
) -> list[tuple[int, Floats, Category]]:
    """The place, the codes and the levels of each column that is a category."""
    found = []
    for j, category in enumerate(given or (None,) * len(known)):
        if category:
            found.append((j, x[:, j], category))
        elif j in terms.factor_columns:
            found.append((j, *categories.of_numbers(x[:, j])))
        elif known[j] and not np.isnan(x[:, j]).all():
            example = reprlib.repr((known[j] or NO_LEVELS).levels[0])
            raise RowsConflictError(
                f"{reprlib.repr(terms[j].name)} has levels such as {example}, and got a number: "
                "if that text was a bad reading, reset first"
            )
    return found


def _with_codes(
    x: Floats, callers: Floats, j: int, codes: Floats, theirs: Category, ours: Category | None
) -> Floats:
    if (
        ours
        and theirs.levels == ours.levels[: len(theirs.levels)]
        and np.may_share_memory(codes, callers)
    ):
        return x
    x = x.copy("K") if x is callers else x
    x[:, j] = recoded(codes, theirs.codes_in(ours))
    return x


def _new_levels(
    terms: Terms, ours: Category, theirs: Category, codes: Floats, rows: Rows
) -> tuple[str, ...]:
    """Those of rows whose numbers are usable. As in R, a level with no such row is none."""
    given = rows.labels.categories or (None,) * rows.x.shape[1]
    is_new = np.isnan(theirs.codes_in(ours))
    occurs = np.zeros(len(is_new), bool)
    for stop in (_FIRST_LOOK, len(codes)):
        if (is_new & ~occurs).any():
            is_usable = ~np.isnan(codes[:stop] + terms.readable(rows.y[:stop], RESPONSE))
            for j, column in enumerate(rows.x[:stop].T):
                is_category = given[j] or j in terms.factor_columns
                is_usable &= np.isfinite(column if is_category else terms.readable(column, j))
            occurs[codes[:stop][is_usable].astype(np.intp)] = True
    return tuple(theirs.levels[code] for code in np.flatnonzero(is_new & occurs))


def _refuse_text(name: str, category: Category, is_number: bool) -> None:
    """Numbers that came as text make no category, and nor do a sensor's words for a fault."""
    is_number |= all(level.strip().lower() in FAULTS for level in category.levels)
    if (
        example := category.levels[0]
        if is_number and category.levels
        else reads_as_number(category)
    ):
        raise NotANumberError(
            f"{name} must be a number or a timestamp, got text {reprlib.repr(example)}: convert "
            "it, or if it is a level, write factor() around its column in a formula"
        )
