"""Whatever holds the data, the fit is the same."""

import datetime as dt
import time
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests import feeding
from tests.exact import assert_exact, close

X = [float(i) for i in range(1, 101)]
Y = [float(i * i % 17 + i) for i in range(1, 101)]
START = dt.datetime(2027, 1, 1, tzinfo=dt.UTC)
SECONDS = [1_798_761_600 + 3600.125 * i for i in range(100)]
MOMENTS = [START + dt.timedelta(seconds=3600.125 * i) for i in range(100)]
NAIVE = [moment.replace(tzinfo=None) for moment in MOMENTS]

CONTAINERS = {
    "tuple": tuple,
    "dict values": lambda v: dict(enumerate(v)).values(),
    "integers": lambda v: [int(i) for i in v],
    "decimals": lambda v: [Decimal(i) for i in v],
    "fractions": lambda v: [Fraction(i) for i in v],
    "float32": lambda v: np.array(v, np.float32),
    "uint8": lambda v: np.array(v, np.uint8),
    "big-endian": lambda v: np.array(v, ">f8"),
    "strided": lambda v: np.repeat(v, 2)[::2],
    "reversed": lambda v: np.array(v[::-1])[::-1],
    "read-only and unaligned": lambda v: np.frombuffer(b"." + np.array(v).tobytes(), offset=1),
    "pandas": lambda v: pd.Series(v, index=range(100, 0, -1)),
    "pandas nullable": lambda v: pd.Series(v, dtype="Int64"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda v: pa.chunked_array([v[:7], v[7:]]),
}
TIMES = {
    "aware": MOMENTS,
    "naive": NAIVE,
    "other zone": [m.astimezone(dt.timezone(dt.timedelta(hours=-5))) for m in MOMENTS],
    **{unit: np.array(NAIVE, f"datetime64[{unit}]") for unit in ("ms", "us", "ns")},
    "pandas": pd.Series(NAIVE),
    "pandas zoned": pd.Series(MOMENTS).dt.tz_convert("Asia/Tokyo"),
    "pandas index": pd.DatetimeIndex(MOMENTS),
    "pandas on arrow": pd.Series(MOMENTS, dtype="timestamp[us, tz=Asia/Tokyo][pyarrow]"),
    "polars zoned": pl.Series(MOMENTS).dt.convert_time_zone("Asia/Tokyo"),
    "arrow zoned": pa.array(MOMENTS, pa.timestamp("ns", "Asia/Tokyo")),
}

both_ways = pytest.mark.parametrize("feed", [feeding.in_bulk, feeding.point_by_point])


@both_ways
@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers(make, feed, kind):
    assert_exact(feed(make, CONTAINERS[kind](X), CONTAINERS[kind](Y)).fit(), X, Y)


@both_ways
@pytest.mark.parametrize(
    "y",
    [
        [None, *Y[1:]],
        np.ma.masked_array(Y, [True] + [False] * 99),
        pd.Series([None, *Y[1:]], dtype="Float64"),
        pd.Series([pd.NA, *Y[1:]], dtype=object),
        pl.Series([None, *Y[1:]]).cast(pl.Int32),
        pa.array([None, *Y[1:]]),
        pa.chunked_array([pa.array([None, *Y[1:]]).dictionary_encode()]),
    ],
)
def test_nulls_are_missing(make, feed, y):
    fit = feed(make, X, y).fit()
    assert fit.skipped == {"missing": 1}
    assert_exact(fit, X[1:], Y[1:])


@both_ways
@pytest.mark.parametrize("kind", TIMES)
def test_timestamps_are_seconds_since_1970_utc(make, feed, kind):
    fit = feed(make, TIMES[kind], Y).fit()
    assert_exact(fit, SECONDS, Y)
    assert fit.last_at == SECONDS[-1]
    assert " per day" in str(fit)
    assert fit.predict(MOMENTS[3]) == close(fit.predict(SECONDS[3]), 1e-13)


def test_a_naive_timestamp_is_utc_in_any_local_zone(make, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        fit = feeding.point_by_point(make, NAIVE, Y).fit()
    time.tzset()
    assert fit.last_at == SECONDS[-1]


@both_ways
@pytest.mark.parametrize(
    "x",
    [
        [dt.date(2027, 1, 1), None, dt.date(2027, 2, 1)],
        np.array(["2027-01", "NaT", "2027-02"], "datetime64[M]"),
        pd.Series(pd.to_datetime(["2027-01-01", None, "2027-02-01"])),
    ],
)
def test_dates_and_missing_times(make, feed, x):
    fit = feed(make, x, [0, 5, 31]).fit()
    assert (fit.slope, fit.skipped) == (close(1 / 86400), {"missing": 1})


def test_the_time_of_a_row(make):
    regression = make()
    regression.extend(X, Y)
    assert np.isnan(regression.fit().last_at)
    regression.extend([1, 2, np.nan], [1, 2, 3], at=[20, 10, 30])
    assert regression.fit().last_at == 20
    regression.add(1, 2, at=dt.datetime(2001, 9, 9, 1, 46, 40))
    assert regression.fit().last_at == 1e9
    before = time.time()
    regression.add(1.0, 2.0)
    after = time.time()
    time.sleep(0.02)
    assert before <= regression.fit().last_at <= after


def test_a_polynomial_in_time(make):
    fit = feeding.in_bulk(lambda: make(degree=3, x_offset=START), MOMENTS, Y).fit()
    elapsed = np.array(SECONDS) - SECONDS[0]
    assert_exact(fit, np.column_stack([elapsed, elapsed**2, elapsed**3]), Y)
    assert fit.predict(START).value == close(fit.intercept)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_tables_give_names_and_are_matched_by_them(make, table):
    regression = make()
    regression.extend(table({"load": X[:50], "when": MOMENTS[:50]}), pd.Series(Y[:50], name="heat"))
    regression.add({"when": MOMENTS[50], "load": X[50]}, Y[50])
    regression.add(pd.Series({"when": SECONDS[51], "load": X[51]}), Y[51])
    squares = [x * x for x in X[52:]]
    regression.extend(table({"when": MOMENTS[52:], "load": squares}), Y[52:])
    with pytest.raises(ValueError, match="x must have the columns"):
        regression.extend(table({"when": [1], "lode": [1]}), [1])

    fit = regression.fit()
    assert (fit.terms, fit.y_name) == (("(Intercept)", "load", "when"), "heat")
    assert_exact(fit, np.column_stack([X[:52] + squares, SECONDS]), Y)
    by_name = fit.predict(table({"when": [START], "load": [3]})).value
    assert by_name == close([fit.predict([3, START]).value])


@pytest.mark.parametrize(
    "series", [lambda v, name: pd.Series(v, name=name), lambda v, name: pl.Series(name, v)]
)
def test_names_from_options_come_before_those_from_data(make, series):
    x, y = series(X, "girth"), series(Y, "volume")
    assert str(feeding.in_bulk(make, x, y).fit()).startswith("volume ~ girth\n")
    named = feeding.in_bulk(lambda: make(x_names="a", y_name="b", y_transform="log"), x, y)
    assert str(named.fit()).startswith("log(b) ~ a\n")


@pytest.mark.parametrize(
    "swapped",
    [
        lambda table: list(table.itertuples(index=False)),
        lambda table: table.to_dict("records"),
        lambda table: table.to_records(index=False),
    ],
)
def test_records_are_matched_by_name(make, swapped):
    table = pd.DataFrame({"a": X, "b": np.square(X)})
    regression = feeding.in_bulk(make, table[:50], Y[:50])
    regression.extend(swapped(table[["b", "a"]][50:99]), Y[50:99])
    regression.add(swapped(table[["b", "a"]][99:])[0], Y[99])
    assert_exact(regression.fit(), table, Y)


def test_numbered_columns_are_matched_too(make):
    table = pd.DataFrame({2020: X, 2021: np.square(X)})
    regression = feeding.in_bulk(make, table[:50], Y[:50])
    regression.extend(table[[2021, 2020]][50:], Y[50:])
    assert_exact(regression.fit(), table, Y)


def test_names_in_the_options_are_labels_until_one_is_misplaced(make):
    regression = make(x_names=["temp", "rh"])
    with pytest.raises(ValueError, match="x must have the columns"):
        regression.extend({"rh": X, "temperature": Y}, Y)
    regression.extend({"T": X, "RH": np.square(X)}, Y)
    regression.merge(make(x_names=["c", "d"]))
    fit = regression.fit()
    for point in ({"rh": 4, "temp": 2}, {"T": 2, "RH": 4}):
        assert fit.predict(point).value == close(fit.predict([2, 4]).value)


def test_a_name_that_cannot_be_sent_is_refused_at_the_call(make):
    with pytest.raises(ValueError, match="x_names must be valid Unicode"):
        make().add({"temp\udcb0C": 1.0}, 2)


def test_numpy_does_not_get_to_reinterpret_a_list(make):
    hours = list(zip(np.array([1, 2], "m8[h]"), [3, 4], strict=True))
    assert list(feeding.in_bulk(make, hours, [1, 2]).fit().mean_x) == [5400, 3.5]
    masked = list(np.ma.masked_equal([[1, 2], [3, -999]], -999))
    assert feeding.in_bulk(make, masked, [1, 2]).fit().skipped == {"missing": 1}


def test_sixty_four_predictors(make):
    random = np.random.default_rng(1)
    x, slopes = random.integers(-9, 9, (5000, 64)), np.arange(1, 65)
    assert feeding.in_bulk(make, x, 7 + x @ slopes).fit().coef == close([7, *slopes])


def test_the_caller_may_reuse_its_arrays(make):
    regression, x, y, point = make(), np.array([X, Y]).T, np.array(Y) ** 2, [3.0, 1.0]
    regression.extend(x, y, weight=2)
    regression.add(point, 4, weight=2)
    x[:], y[:], point[0] = 0, 0, 0
    assert_exact(regression.fit(), [*zip(X, Y, strict=True), (3, 1)], [*np.square(Y), 4], [2] * 101)


def test_pandas_columns_with_different_indexes_are_refused(make, make_fleet):
    frame = pd.DataFrame({"k": [1, 1, 2], "x": [1.0, 2, 4], "y": [2.0, 4, 8]})
    other, reg = frame[::-1], make()
    reg.extend(frame.x, frame.y, weight=frame.k.to_numpy())
    mistakes = [
        lambda: reg.extend(frame.x, other.y),
        lambda: reg.extend(frame[["x"]], list(frame.y), at=other.k),
        lambda: make().extend({"x": frame.x, "k": other.k}, list(frame.y)),
        lambda: make_fleet().extend(other.k, frame.x, frame.y),
        lambda: reg.fit().residuals(frame.x, other.y),
        lambda: reg.fit().predict(frame.x, "prediction", weight=other.k),
        lambda: reg.fit().solve(frame.y, weight=other.k),
    ]
    for mistake in mistakes:
        with pytest.raises(ValueError, match="different pandas indexes"):
            mistake()
    assert reg.fit().n == 3


@pytest.mark.parametrize("options", [{}, {"x_names": "GNP"}, {"x_names": "income"}])
def test_a_lone_predictor_is_matched_to_a_table_by_name(make, options):
    frame, reg = pd.DataFrame({"GNP": [1.0, 2, 4], "POP": [5.0, 6, 7]}), make(**options)
    reg.extend(frame[["GNP"]], [2, 4, 8])
    mistakes = [
        lambda: reg.fit().predict(frame[["POP"]]),
        lambda: reg.fit().predict({"POP": 5}),
        lambda: reg.extend(frame[["POP"]], [1, 2, 3]),
        lambda: reg.add({"POP": 5}, 1),
    ]
    for mistake in mistakes:
        with pytest.raises(ValueError, match=r"GNP.*POP"):
            mistake()
    assert reg.fit().predict(frame[["GNP"]]).value == pytest.approx([2, 4, 8])
    assert reg.fit().predict(frame.GNP.rename("planned")).value == pytest.approx([2, 4, 8])


def test_categories_are_no_numbers(make):
    codes = pd.Series([1, 2, 3], dtype="category")
    for x in (codes, codes.to_frame("g"), codes.array, pa.array(codes)):
        (regression := make()).extend(x, [1, 2, 7])
        assert regression.fit().coef == pytest.approx([1, 1, 6])
    with pytest.raises(TypeError, match="got categories"):
        make().extend([1, 2, 3], codes)


@pytest.mark.parametrize("keys", [[1, True], [1, 1.0], np.array([0, False], object)])
def test_keys_that_only_equal_an_integer_are_refused(make_fleet, keys):
    with pytest.raises(TypeError, match="text or integers"):
        make_fleet().extend(keys, [1, 2], [1, 2])
