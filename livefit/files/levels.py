"""Tell whether a predictor's column holds levels, such as "weekday", and read them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.inputs import categories
from livefit.core.inputs import formula as formulas
from livefit.core.inputs.keys import MAX_KEY_LENGTH
from livefit.core.inputs.missing import MISSING_LEVELS
from livefit.core.numerics.arrays import Ints
from livefit.files import cells, columns
from livefit.files.columns import Reading
from livefit.files.problems import FileError, quoted
from livefit.files.shape import majority
from livefit.files.tables import Cells

type Kind = Literal["numbers", "levels", "either"]

_LOOKED_AT = 200
_FEW = 10  # So many cells may all differ by chance.
_BOOLEANS = ("FALSE", "TRUE")
# Leading zeros make a code, and "1,234" could be two numbers, so both stay as they are written.
_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)[-+]?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]?\d+)?")
_TIME = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)|^\d{6}|\d\D\D?\d+\D\D?\d")


def kinds_in(formula: str) -> dict[str, Kind]:
    """What the formula says of each of its predictors."""
    kinds: dict[str, Kind] = dict.fromkeys(formulas.predictors_of(formula), "either")
    for variable in (each for term in formulas.parse(formula).terms for each in term):
        if variable.label != variable.first.column:
            factors = (factor for _, product in variable.products for factor in product)
            kinds |= {f.column: "levels" if variable.is_factor else "numbers" for f in factors}
    return kinds


def level_in(cell: str) -> str:
    """The level of a trimmed cell, or "". As in R, "true" is "TRUE" and "4.0" is "4"."""
    if cell.upper() in _BOOLEANS:
        return cell.upper()
    if _NUMBER.fullmatch(cell):
        return categories.level_of(float(cell.replace(",", ".")))
    return "" if cell.lower() in MISSING_LEVELS else unicodedata.normalize("NFC", cell)


def among(level: str, known: Sequence[str]) -> str:
    """The model's own spelling of a level, if it has one. Booleans may be written as 0 and 1."""
    if level in known:
        return level
    if level in ("0", "1") and set(known) <= set(_BOOLEANS):
        return _BOOLEANS[int(level)]
    # A model from Python may have levels such as "true", which no file gives.
    return next((each for each in known if level and level_in(each) == level), level)


def look_alikes(names: Sequence[str], levels: Sequence[Sequence[str]]) -> Iterator[str]:
    """A warning for each predictor that seems to have one level in two spellings."""
    for name, own in zip(names, levels, strict=True):
        seen: dict[str, str] = {}
        for level in own:
            plain = cells.folded(unicodedata.normalize("NFKC", level)).rstrip(".,;")
            if (other := seen.setdefault(plain, level)) != level:
                both = f"{quoted(other)} and {quoted(level)}"
                yield f"Warning: in {quoted(name)}, {both} are two levels."
                break


def encoded(text: Any, lines: Ints, what: str) -> tuple[list[str], Any]:
    """The distinct keys or levels in trimmed text, and each row's position among them."""
    found = text.dictionary_encode()
    names, codes = found.dictionary.to_pylist(), found.indices.to_numpy()
    for code, name in enumerate(names):
        if "\ufffd" in name or len(name) > MAX_KEY_LENGTH:
            fault = "is not in the encoding of the lines before: set --encoding"
            if "\ufffd" not in name:
                fault = f"has more than {MAX_KEY_LENGTH} characters"
            line = lines[(codes == code).argmax()]
            raise FileError(f"the {what} {quoted(name)} on line {line} {fault}")
    return names, codes


class LevelColumn:
    """Reads a column's levels. While its `kind` is "either", the first block with cells decides.

    If `forgiving`, a number among words is unreadable instead of an error.
    """

    def __init__(self, name: str, kind: Kind, forgiving: bool) -> None:
        self.kind, self._name, self._forgiving = kind, name, forgiving
        self._word = ""  # One of the cells by which they were taken for levels.

    def take(self, column: Any, lines: Ints) -> Reading | None:
        """None unless the column holds levels."""
        if self.kind == "either":
            self._decide(column, lines)
        if self.kind != "levels":
            return None
        written, codes = encoded(_text(column), lines, "level")
        names = list(map(level_in, written))
        missing = np.array([not name for name in names], bool)[codes]
        # More levels than that are refused later.
        for code, cell in enumerate(written[: 10 * formulas.MAX_TERMS] if self._word else ()):
            if names[code] and cells.is_value(cell):
                if not self._forgiving:
                    raise self._doubt(cell, lines[(codes == code).argmax()])
                names[code] = ""
        found, category = categories.coded(names, codes)
        if getattr(getattr(column, "type", None), "ordered", False):
            declared = list(map(level_in, _text(column.dictionary).to_pylist()))
            order = categories.coded(declared, [], True)[1]
            found, category = categories.recoded(found, category.codes_in(order)), order
        return Reading({"": found}, missing, category=category)

    def _decide(self, column: Any, lines: Ints) -> None:
        stored = (column.text if isinstance(column, Cells) else column).type
        stored = stored.value_type if pa.types.is_dictionary(stored) else stored
        if not (pa.types.is_boolean(stored) or "string" in str(stored)) or pa.types.is_nested(
            stored
        ):
            self.kind = "numbers"
            return
        text = columns.with_nulls(pc.utf8_rtrim(_text(column), cells.TRAILING))
        present = pc.indices_nonzero(text.is_valid()).to_numpy()
        if not len(present):
            return
        rows = present[:: -(-len(present) // _LOOKED_AT)]
        sample = text.take(rows).to_pylist()
        are_values = [bool(cells.is_value(cell) or cells.unit_of(cell)) for cell in sample]
        if 2 * sum(are_values) >= len(sample) or _are_unread_values(sample):
            self.kind = "numbers"
        else:
            self.kind, self._word = "levels", sample[are_values.index(False)]

    def _doubt(self, value: str, line: int) -> FileError:
        name = formulas.quoted(self._name)
        return FileError(
            f"{quoted(self._name)} has text such as {quoted(self._word)}, but {quoted(value)} on "
            f"line {line}. Say what it holds in a --formula: factor({name}) for levels, or "
            f"I({name}) for numbers"
        )


def _text(column: Any) -> Any:
    text = column.as_levels if isinstance(column, Cells) else columns.shown(column)
    return pc.utf8_trim(text, cells.PADDING)


def _are_unread_values(sample: list[str]) -> bool:
    """Tell times or numbers in a form that we do not know, which must not pass for levels."""
    never_repeat = len(set(sample)) == len(sample) > _FEW
    return majority(_TIME.search(c) or (never_repeat and re.search(r"\d", c)) for c in sample)
