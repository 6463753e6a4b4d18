"""Predictors that hold levels, such as "weekday". Rows have each level's position as its code."""

import functools
import math
import reprlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from livefit.core.inputs import keys, values
from livefit.core.numerics.arrays import Floats

MAX_LEVEL_LENGTH = keys.MAX_KEY_LENGTH
_MOST_DECLARED = 1000
_TEXT_TYPES = ("str", "large_string", "utf8", "categorical", "enum", "dictionary")


class Category(NamedTuple):
    levels: tuple[str, ...]
    order: tuple[str, ...] = ()  # As a categorical column declared it. Other levels sort after.

    def joined(self, other: Category) -> Category:
        """With the levels of both. Ours keep their order, so the other's may not."""
        order = self.order
        if not order and tuple(sorted(self.levels, key=_sorter(other.order))) == self.levels:
            order = other.order
        return Category(tuple(sorted({*self.levels, *other.levels}, key=_sorter(order))), order)

    def codes_in(self, other: Category | None) -> Floats:
        """Each level's code in the other. NaN if it has none."""
        known = positions(other.levels if other else ())
        return np.array([known.get(level, math.nan) for level in self.levels], float)


Categories = tuple[Category | None, ...]  # One for each predictor: None for a number.
NO_LEVELS = Category(())


@functools.lru_cache(maxsize=1024)
def positions(levels: tuple[str, ...]) -> dict[str, int]:
    return {level: code for code, level in enumerate(levels)}


def _sorter(order: tuple[str, ...]) -> Any:
    """As R sorts in English, and numbers by their value."""
    declared = positions(order)

    def key(level: str) -> tuple[Any, ...]:
        try:
            number = float(level)
        except ValueError:
            number = math.inf
        number = number if math.isfinite(number) else math.inf
        return declared.get(level, len(order)), number, level.casefold(), level.swapcase(), level

    return key


def recoded(codes: Floats, new_codes: Floats) -> Floats:
    """Anything that is no code, such as NaN or infinity, stays as it is."""
    is_code = (codes >= 0) & (codes < len(new_codes))
    found = np.append(new_codes, 0).take(np.where(is_code, codes, -1).astype(np.intp))
    return np.where(is_code, found, codes)


def level_of(value: Any) -> str:
    """As R's `factor` names it. A missing value gives ""."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    number = values.number(value, "x")
    if not math.isfinite(number):
        return ""
    return str(int(value)) if isinstance(value, int | np.integer) else f"{number + 0.0:.15g}"


def code_of(value: Any, levels: tuple[str, ...]) -> float:
    """NaN if it is none of the levels. Where those are booleans, so are 0 and 1."""
    is_boolean = set(levels) <= {"FALSE", "TRUE"} and not isinstance(value, str) and value in (0, 1)
    return positions(levels).get(level_of(bool(value) if is_boolean else value), math.nan)


def check(category: Category) -> Category:
    for levels in category:
        if not all(isinstance(each, str) and 0 < len(each) <= MAX_LEVEL_LENGTH for each in levels):
            raise ValueError(f"a level must have 1 to {MAX_LEVEL_LENGTH} characters")
        if len(set(levels)) < len(levels):
            raise ValueError("a category must not repeat a level")
        values.check_unicode("".join(levels), "a level")
    if not category.levels:
        raise ValueError("a category must have a level")
    if len(category.order) > _MOST_DECLARED:
        raise ValueError(f"a category may declare the order of at most {_MOST_DECLARED:,} levels")
    return category


def reads_as_number(category: Category) -> str | None:
    """A level, if most of them are numbers or times that came as text."""
    found = list(filter(_is_number, category.levels[:100]))
    return found[0] if 2 * len(found) >= len(category.levels[:100]) > 0 else None


def _is_number(text: str) -> bool:
    try:
        return not math.isnan(values.from_text(text.replace(",", ".")))
    except ValueError:
        return False


def of_numbers(column: Floats) -> tuple[Floats, Category]:
    distinct, codes = np.unique(column, return_inverse=True)
    return coded(list(map(level_of, distinct.tolist())), codes)


def coded(names: list[str], codes: Any, is_declared: bool = False) -> tuple[Floats, Category]:
    """From names that may repeat, and each row's position in them. "" and -1 are missing."""
    distinct = tuple(filter(None, dict.fromkeys(names)))
    is_short = len(distinct) <= _MOST_DECLARED  # More will be refused, unless few of them occur.
    is_sorted = is_short and not is_declared
    levels = tuple(sorted(distinct, key=_sorter(()))) if is_sorted else distinct
    known = {level: code for code, level in enumerate(levels)}
    new_codes = np.array([*(known.get(name, math.nan) for name in names), math.nan], float)
    return new_codes[codes], Category(levels, levels * (is_declared and is_short))


def parse_column(column: Any, with_booleans: bool) -> tuple[Floats, Category] | None:
    """Its codes and levels, or None if it is no column of text, categories or perhaps booleans."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiuM":
        return None
    if type(dtype).__name__ == "CategoricalDtype":
        names = [_declared(level) for level in column.dtype.categories]
        return coded(names, np.asarray(getattr(column, "cat", column).codes), True)
    kind = str(getattr(column, "type", "") if dtype is None else dtype).lower()
    if kind.startswith(_TEXT_TYPES) and keys.is_arrow(column):
        return _of_arrow(column)
    if isinstance(dtype, np.dtype) and dtype.kind == "b" and with_booleans and column.ndim == 1:
        return coded(["FALSE", "TRUE"], np.asarray(column).astype(np.intp))
    is_untyped = isinstance(column, list | tuple) or getattr(dtype, "kind", "") in ("O", "U", "T")
    if not (is_untyped or kind.startswith(_TEXT_TYPES) or (with_booleans and "bool" in kind)):
        return None
    return _of_cells(column, (str, bool, np.bool_) if with_booleans else (str,))


def _declared(level: Any) -> str:
    try:
        return level_of(level) if not values.is_timestamp(level) else str(level)
    except TypeError:  # Such as the intervals that pandas' `cut` makes.
        return str(level)


def _of_arrow(column: Any) -> tuple[Floats, Category] | None:
    array = pa.chunked_array([column] if isinstance(column, pa.Array) else column)
    if not pa.types.is_dictionary(array.type):
        text = array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
        found = keys.hashed(text.fill_null("") if text.null_count else text, "a level")
        return coded(found.names, found.codes)
    of_integers = pa.types.is_integer(array.type.value_type)
    if not (of_integers or "string" in str(array.type.value_type)):
        return None
    whole = array.cast(pa.dictionary(pa.int32(), pa.large_string())).combine_chunks()
    names = [name or "" for name in whole.dictionary.to_pylist()]
    if of_integers and not array.type.ordered:
        codes, category = coded(names, whole.indices.fill_null(-1).to_numpy())
        return codes, category._replace(order=category.levels[:_MOST_DECLARED])
    return coded(names, whole.indices.fill_null(-1).to_numpy(), array.type.ordered)


def _of_cells(column: Iterable[Any], kinds: tuple[type, ...]) -> tuple[Floats, Category] | None:
    """Text beside numbers is no category: it is most often garbage among readings."""
    first = next((cell for cell in map(_plain, column) if not _is_missing(cell)), None)
    if not isinstance(first, kinds):
        return None
    cells = column.tolist() if hasattr(column, "tolist") else list(map(_plain, column))
    for cell in dict(zip(map(type, cells), cells, strict=True)).values():
        if not (isinstance(cell, kinds) or _is_missing(cell)):
            raise TypeError(
                f"x must hold numbers or text, not both: got {reprlib.repr(first)} and "
                f"{reprlib.repr(cell)}"
            )
    distinct: dict[Any, int] = {}
    codes = np.array([distinct.setdefault(cell, len(distinct)) for cell in cells], np.intp)
    return coded(list(map(level_of, distinct)), codes)


def _plain(cell: Any) -> Any:
    return cell.as_py() if hasattr(cell, "as_py") else cell


def _is_missing(cell: Any) -> bool:
    is_nan = isinstance(cell, float | np.floating) and math.isnan(cell)
    return is_nan or cell is None or type(cell).__name__ == "NAType"
