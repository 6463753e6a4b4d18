"""Turn a DataFrame and the names of its columns into a job and the input for that job."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pyspark.sql import functions, types

from livefit.core.inputs import formula as formulas
from livefit.core.inputs import values
from livefit.core.inputs.rows import Labels
from livefit.core.model import Model
from livefit.spark.job import CHUNK_SCHEMA, PART_SCHEMA, Job, require_no_order

_TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType)
_NUMBERS = (types.NumericType, types.BooleanType, types.NullType)
_TEXTS = (types.StringType, types.CharType, types.VarcharType)


class Columns(NamedTuple):
    x: str | Sequence[str] | None
    y: str | None
    weight: str | None = None
    at: str | None = None
    by: str | Sequence[str] | None = None

    @property
    def keys(self) -> list[str]:
        return [] if self.by is None else values.as_list(self.by)

    def under(self, formula: str | None) -> Columns:
        """With the formula's columns as x and y."""
        if not formula:
            if self.x is None or self.y is None:
                raise TypeError(
                    'x and y are needed, unless there is a formula such as formula="y ~ x"'
                )
            return self
        if self.x is not None or self.y is not None:
            raise ValueError(f"the formula {formula!r} takes the place of x and y: leave them out")
        y = formulas.parse(formula).response.first.column
        return self._replace(x=formulas.predictors_of(formula), y=y)

    def job(self, df: Any, known: Model) -> Job:
        """`known` has the options, and for a stream also what its rows have shown so far."""
        options = known.options
        if self.by is not None and not self.keys:
            raise ValueError("by must name a column")
        x = tuple(values.as_list(self.x))
        clock = next((j for j, name in enumerate(x) if _is_time(df, name)), None)
        if options.by_time and clock is None and self.at is None:
            raise ValueError("at is needed: the window or half-life is a time, and x is not")
        shuffled = df.sparkSession.conf.get("spark.sql.shuffle.partitions")
        buckets = (int(shuffled) if shuffled.isdecimal() else 200) if self.keys else 0
        labels = Labels(x or None, self.y, clock)
        # A stream that has learned booleans as 0 and 1 goes on so.
        names = known.labels.x_names or known.x_names if any(known.labels) else ()
        numeric = tuple(name for name, each in zip(names, known.levels, strict=False) if not each)
        return Job(options, labels, buckets, clock is not None or bool(self.at), numeric=numeric)

    def with_levels(self, df: Any, job: Job) -> Job:
        """The job with every level known beforehand. If there are any, that takes a pass."""
        if not (
            job.model.has_categories
            or any(_has_levels(df, name) for name in job.labels.x_names or ())
        ):
            return job
        found = self._selected(df, job).mapInArrow(job.levels, "summary binary").collect()
        return job.with_levels(row.summary for row in found)

    def parts(self, df: Any, job: Job) -> list[Any]:
        """The summary of each partition, on the driver."""
        return list(self._selected(df, job).mapInArrow(job.parts, PART_SCHEMA).collect())

    def chunks(self, df: Any, job: Job) -> Any:
        """Fleets' summaries, shuffled so that all of a key's are in one partition."""
        chunks = self._selected(df, job).mapInArrow(job.chunks, CHUNK_SCHEMA)
        return chunks.repartition("bucket")

    def _selected(self, df: Any, job: Job) -> Any:
        require_no_order(job.options, bool(self.keys), job.is_dated)
        _ = job.model  # Raise a mistake in the options here, and not on every executor.
        x = [
            _as_levels(df, name)
            if _has_levels(df, name) and name not in job.numeric
            else _numeric(df, name)
            for name in job.labels.x_names or ()
        ]
        # `y ~ 1` has one predictor, which it ignores.
        columns = [each.alias(f"x{j}") for j, each in enumerate(x or [functions.lit(0.0)])]
        named = {role: name for role in ("y", "weight", "at") if (name := getattr(self, role))}
        columns += [_numeric(df, name).alias(role) for role, name in named.items()]
        return df.select(*columns, *([self._key(df).alias("key")] if self.keys else []))

    def _key(self, df: Any) -> Any:
        """One column that tells all keys apart. `typed_keys` undoes it."""
        encoded = []
        for name in self.keys:
            kind = type_of(df, name)
            if not isinstance(kind, types.AtomicType) or isinstance(kind, types.BinaryType):
                raise TypeError(
                    f"the key {name!r} cannot be {kind.simpleString()}: choose a field, or cast it"
                )
            if isinstance(kind, types.TimestampType):  # Local time repeats an hour each autumn.
                encoded.append(functions.unix_micros(column(df, name)))
            else:
                encoding = "long" if isinstance(kind, types.IntegralType) else "string"
                encoded.append(column(df, name).cast(encoding))
        if len(encoded) == 1:
            return encoded[0]
        return functions.to_json(functions.array(*(each.cast("string") for each in encoded)))

    def typed_keys(self, df: Any, key: Any) -> list[Any]:
        typed = []
        for i, name in enumerate(self.keys):
            text = functions.from_json(key, "array<string>")[i] if self.keys[1:] else key
            kind = type_of(df, name)
            if isinstance(kind, types.TimestampType):
                text = functions.timestamp_micros(text.cast("long"))
            alias = name if name in df.columns else name.rpartition(".")[2]
            typed.append(text.cast(kind).alias(alias))
        return typed


def column(df: Any, name: str) -> Any:
    """A name with a dot in it is a column of its own, if there is one."""
    return functions.col(f"`{name.replace('`', '``')}`" if name in df.columns else name)


def type_of(df: Any, name: str) -> Any:
    return df.select(column(df, name)).schema[0].dataType


def _is_time(df: Any, name: str) -> bool:
    return isinstance(type_of(df, name), _TIMES)


def _has_levels(df: Any, name: str) -> bool:
    return isinstance(type_of(df, name), (*_TEXTS, types.BooleanType))


def _as_levels(df: Any, name: str) -> Any:
    text = column(df, name).cast("string")
    return functions.upper(text) if isinstance(type_of(df, name), types.BooleanType) else text


def _numeric(df: Any, name: str) -> Any:
    if _is_time(df, name):
        return column(df, name)
    if not isinstance(kind := type_of(df, name), _NUMBERS):
        raise TypeError(f"{name!r} must hold numbers or timestamps, not {kind.simpleString()}")
    return column(df, name).cast("double")
