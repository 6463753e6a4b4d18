"""Find the numbers of a column whose currency sign or % sets them apart from the others."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.numerics.arrays import Floats
from livefit.files.cells import SYMBOLS


class Signs:
    """Sees every block of a column in turn. The first numbers set the sign for the rest.

    Amounts may leave out their currency. But beside 50%, 0.6 could be 0.6% or 60%.
    """

    def __init__(self) -> None:
        self.sign: str | None = None  # It is "" while the numbers have none.
        self.are_mixed = False

    def misfits(self, text: Any, readings: list[Floats]) -> tuple[Any, str]:
        """Return the rows with another sign, and that of the first. Bare numbers need no `text`."""
        if text is None and self.sign not in (None, "%"):
            return (), ""
        # Zero is the same in any unit.
        rows = np.flatnonzero(np.logical_or.reduce([abs(found) > 0 for found in readings]))
        if text is None:
            signs = pa.repeat("", len(rows))
        else:
            normal = pc.utf8_normalize(text.take(rows), "NFKC")
            parts = pc.extract_regex(normal, f"(?P<sign>[{SYMBOLS}])")
            signs = pc.struct_field(parts, "sign").fill_null("")
        others = [sign for sign in signs.unique().to_pylist() if not self._admit(sign)]
        self.are_mixed |= bool(others)
        is_other = pc.is_in(signs, pa.array(others, pa.string())).to_numpy(zero_copy_only=False)
        return rows[is_other], others[0] if others else ""

    def _admit(self, sign: str) -> bool:
        both = self.sign, sign
        if fits := self.sign in (None, sign) or ("" in both and "%" not in both):
            self.sign = self.sign or sign
        return fits
