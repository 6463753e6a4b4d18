"""Read Parquet. The fields of a struct are columns, with their names joined by dots."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow import parquet

from livefit.files.problems import LeftOut
from livefit.files.source import require_ratio
from livefit.files.tables import BLOCK_BYTES, Block, Marks, Table

_RATIO, _FLOOR = 1000, 2**27
_MOST_ROWS = 2**18
_FEW_ROWS = 2**8  # For cells whose size cannot be known before they are read.


class Parquet(Table):
    """Rows are numbered from 1, as if they were lines."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, 2)
        whole = parquet.ParquetFile(file)
        self._metadata = whole.metadata
        self._schema = _flat(whole.schema_arrow.empty_table()).schema
        self.names, self.sample = self._schema.names, []

    def blocks(self, wanted: list[int], marks: Marks, left_out: LeftOut) -> Iterator[Block]:
        names = [self.names[j] for j in wanted]
        start, text_size = 1, 0
        for batch in self._batches(wanted):
            table = _flat(pa.table(batch))
            columns = [table[name].chunk(0) for name in names]
            size = sum(map(_text_size, columns))
            require_ratio(text_size := text_size + size, self._size, _RATIO, _FLOOR)
            step = math.ceil(len(table) / (size // BLOCK_BYTES + 1))
            for i in range(0, len(table), step):
                lines = np.arange(start + i, start + min(i + step, len(table)))
                parts = (column[i : i + step] for column in columns)
                yield Block(lines, dict(zip(wanted, parts, strict=True)))
            start += len(table)

    def _batches(self, wanted: list[int]) -> Iterator[Any]:
        """Read text as a dictionary, so that a cell that repeats is held only once."""
        names = {self.names[j] for j in wanted}
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
        prefixes = tuple(f"{name}." for name in names)  # The items of a list lie below its name.
        chunks = [c for c in chunks if f"{c.path_in_schema}.".startswith(prefixes)]
        size = sum(max(c.total_uncompressed_size, 4 * c.num_values) for c in chunks)
        require_ratio(size, self._size, _RATIO, _FLOOR)
        text = {c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY"}
        # Arrow cannot read these encodings, or the items of a list, into a dictionary of cells.
        delta = {c.path_in_schema for c in chunks if any("BYTE_ARRAY" in e for e in c.encodings)}
        types = [self._schema.types[j] for j in wanted]
        is_large = any(pa.types.is_nested(t) or pa.types.is_fixed_size_binary(t) for t in types)
        fitting = min(_MOST_ROWS, BLOCK_BYTES // 8 // len(names) + 1)
        rows = _FEW_ROWS if delta or is_large else fitting
        # A stored dictionary comes as one anyway, and asking for that would lose its order.
        ordered = {field.name for field in self._schema if getattr(field.type, "ordered", False)}
        repeating = (text & names) - delta - ordered
        file = parquet.ParquetFile(
            self._file, metadata=self._metadata, read_dictionary=repeating, pre_buffer=False
        )
        return filter(len, file.iter_batches(rows, columns=list(names)))


def _flat(table: Any) -> Any:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _text_size(column: Any) -> int:
    """Return the bytes that a column of text or lists takes once every cell is written out."""
    if not pa.types.is_dictionary(column.type):
        return 0 if pa.types.is_primitive(column.type) else int(column.nbytes)
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
