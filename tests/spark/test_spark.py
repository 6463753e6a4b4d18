"""Two executor processes give the figures of one process, and a replayed batch counts once."""

import json
import math
import os
import shutil
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf

import livefit
from livefit.v1 import livefit_pb2 as pb
from tests.cluster import spark_session
from tests.commands import refused, stub_of
from tests.exact import assert_exact, close
from tests.formats import DATA

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore")]

N = 600
RANDOM = np.random.default_rng(1)
SECONDS = 1.7e9 + 60 * np.arange(N)
LOAD = RANDOM.integers(0, 10_000, N) / 100
Y = 5 + (SECONDS - 1.7e9) / 1e4 + LOAD / 9 + RANDOM.normal(size=N)
WEIGHT = RANDOM.uniform(0.5, 2, N)
KEYS = np.where(RANDOM.random(N) < 0.9, 0, RANDOM.integers(1, 5, N))  # Skewed.
MISSING = np.arange(N) % 50 == 7
TABLE = pa.table(
    {
        "time": pa.array(SECONDS.astype("M8[s]"), pa.timestamp("us", "UTC")),
        "load.kW": pa.array([Decimal(f"{load:.2f}") for load in LOAD]),
        "y": pa.array(Y, mask=MISSING),
        "w": WEIGHT,
        "id": pa.array(KEYS, mask=KEYS == 4),
        "site": ["north"] * N,
    }
)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {"spark.sql.shuffle.partitions": 3, "spark.sql.session.timeZone": "Asia/Tokyo"}
    settings["spark.sql.execution.arrow.maxRecordsPerBatch"] = 100
    with spark_session(
        "local-cluster[2,1,1024]", tmp_path_factory.mktemp("spark"), **settings
    ) as s:
        yield s


def write(folder, part, parts=4):
    folder.mkdir(exist_ok=True)
    pq.write_table(TABLE[part * N // parts : (part + 1) * N // parts], folder / f"{part}.parquet")


@pytest.fixture(scope="module")
def df(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for part in range(2):
        write(folder, part, 2)
    return spark.read.parquet(str(folder))


def test_shuffled_rows_and_empty_partitions(df):
    regression = livefit.spark.fit(df.repartition(7, "id"), ["time", "load.kW"], "y", weight="w")
    fit = regression.fit()
    assert_exact(fit, np.c_[SECONDS, LOAD][~MISSING], Y[~MISSING], WEIGHT[~MISSING])
    assert (fit.skipped, fit.last_at, fit.x_names) == (
        {"missing": 12},
        SECONDS[-1],
        ("time", "load.kW"),
    )
    (local := livefit.Regression()).extend(
        np.c_[SECONDS, LOAD], np.where(MISSING, np.nan, Y), WEIGHT, SECONDS
    )
    assert regression.fit("robust").stderr == close(local.fit("robust").stderr, 1e-7)
    assert regression.diagnostics().durbin_watson == close(local.diagnostics().durbin_watson, 1e-6)
    undated = livefit.spark.fit(df.repartition(7, "id"), "load.kW", "y")
    with pytest.raises(ValueError, match="order of the rows"):
        undated.fit("robust")
    assert undated.diagnostics().verdicts[1][1:3] == (None, "the order of the rows is not known")
    assert livefit.spark.fit(df.limit(0), "time", "y").fit().status == "too few points"


def test_partitions_in_order_of_time_need_no_history(df):
    ordered, local = livefit.spark.fit(df, "time", "y", history=False), livefit.Regression()
    local.extend(SECONDS[~MISSING], Y[~MISSING])
    assert ordered.diagnostics().durbin_watson == close(local.diagnostics().durbin_watson, 1e-6)
    assert ordered.fit("robust").stderr == close(local.fit("robust").stderr, 0.5)


def test_robust_inference_for_each_key(df):
    rows = livefit.spark.fit(df.repartition(3), "time", "y", by="id", robust=True).collect()
    own, local = ~MISSING & (KEYS == 1), livefit.Regression()
    local.extend(SECONDS[own], Y[own], at=SECONDS[own])
    [fit] = (livefit.Regression.from_bytes(row.state).fit("robust") for row in rows if row.id == 1)
    assert fit.stderr == close(local.fit("robust").stderr, 1e-7)


def test_a_window_in_time(df):
    recent = ~MISSING & (SECONDS[-1] - 7200 < SECONDS)
    fit = livefit.spark.fit(df.repartition(3), "load.kW", "y", at="time", window="2h").fit()
    assert_exact(fit, LOAD[recent], Y[recent])


@pytest.mark.parametrize("by", ["id", ["site", "id"]])
def test_a_row_for_each_key(df, by):
    rows = livefit.spark.fit(df.repartition(3), "load.kW", "y", by=by).collect()
    assert sorted(4 if row.id is None else row.id for row in rows) == [0, 1, 2, 3, 4]
    for row in rows:
        own = ~MISSING & ((4 if row.id is None else row.id) == KEYS)
        fit = livefit.Regression.from_bytes(row.state).fit()
        assert_exact(fit, LOAD[own], Y[own])
        assert (row.n, row.slope, row.last_at, row.status) == (fit.n, fit.slope, None, "ok")


@pytest.mark.parametrize("by", ["time", ["time", "site"]])
def test_timestamps_a_microsecond_apart_are_two_keys(spark, by):
    rows = spark.range(6).selectExpr("id", "timestamp_micros(id % 2) AS time", "'a' AS site")
    each = livefit.spark.fit(rows, "id", "id", by=by).selectExpr("unix_micros(time)", "n")
    assert sorted(map(tuple, each.collect())) == [(0, 3), (1, 3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 10}, "no order"),
        ({"half_life": 10}, "no order"),
        ({"restart_after": 3}, "no order"),
        ({"by": "id", "robust": True, "x": "w"}, "no order"),
        ({"window": "1h", "x": "w"}, "at is needed"),
        ({"y": "site"}, "numbers or timestamps"),
        ({"formula": "y ~ time"}, "takes the place of x and y"),
        ({"y": None}, "x and y are needed"),
        ({"degree": 2}, "x_offset"),
    ],
)
def test_what_cannot_be_right_is_refused_on_the_driver(df, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        livefit.spark.fit(df, **{"x": "time", "y": "y"} | arguments)


FRAME = pd.read_csv(DATA / "formulas/formulas.csv")
OF_R = json.loads((DATA / "formulas/formulas.json").read_text())["fits"]


@pytest.fixture(scope="module")
def by_level(spark):
    """Each partition has at most one level of g."""
    return spark.createDataFrame(FRAME).repartitionByRange(5, "g").cache()


@pytest.mark.parametrize(
    "formula", ["y ~ x * g", "y ~ flag * z", "y ~ factor(cyl) + x", "y ~ 1", "y ~ x + g"]
)
def test_categories_give_the_figures_of_r(by_level, formula):
    model = {"x": ["x", "g"], "y": "y"} if formula == "y ~ x + g" else {"formula": formula}
    fit = livefit.spark.fit(by_level, **model).fit()
    case = next(case for case in OF_R if case["formula"] == formula)
    assert (list(fit.terms), fit.coef, fit.stderr) == (
        case["terms"],
        close(case["coef"]),
        close(case["stderr"]),
    )


def test_the_table_of_keys_has_every_level(by_level):
    renamed = {"delta": "a.b", "gamma": "A.b"}  # Spark would take these for one column.
    rows = livefit.spark.fit(by_level.replace(renamed), formula="y ~ x + g", by="h").collect()
    assert len(rows) == 2
    for row in rows:
        own = FRAME[FRAME.h == row.h]
        expected = smf.ols("y ~ x + C(g, Treatment('delta'))", own).fit().params.iloc[1:]
        assert [row[f"coef_{t}"] for t in ("gBeta", "galpha", "gA.b", "x")] == close(expected)


def test_each_partition_skips_its_outliers(spark):
    frame = FRAME.copy()
    frame.loc[[3, 200], "y"] = 9999
    fit = livefit.spark.fit(spark.createDataFrame(frame), formula="y ~ x", outliers="skip").fit()
    expected = smf.ols("y ~ x", frame.drop([3, 200])).fit().params
    assert (fit.coef, fit.skipped) == (close(expected), {"spike": 2})


@pytest.mark.parametrize("by", [None, "zero"])
def test_a_sink_with_a_formula_learns_levels_as_they_come(by_level, address, name, by):
    sink = livefit.spark.Sink(address, name, formula="y ~ x * g", by=by, outliers="skip")
    for rows in ("g != 'alpha'", "g = 'alpha'"):
        sink.backfill(by_level.where(rows), rows)
    with livefit.connect(address) as client:
        fit = client.get(f"{name}/0" if by else name).fit()
        assert not by or client.get(name).keys() == [0]
    assert fit.coef == close(next(c for c in OF_R if c["formula"] == "y ~ x * g")["coef"])


def arriving(df, folder):
    """A streaming DataFrame with a micro-batch for each file."""
    reader = df.sparkSession.readStream.schema(df.schema)
    return reader.option("maxFilesPerTrigger", 1).parquet(str(folder))


def run_query(source, handle, checkpoint, mode="append"):
    query = source.writeStream.outputMode(mode).foreachBatch(handle).trigger(availableNow=True)
    query.option("checkpointLocation", str(checkpoint)).start().awaitTermination()


def test_skipped_batches_are_no_gap_but_lost_ones_are(df, server, tmp_path):
    sink = livefit.spark.Sink(server.address, "s", "time", "y")
    part_of_row = np.arange(N) // 100

    def unless_empty(batch, number):
        if not batch.isEmpty():
            sink(batch, number)

    def run(part, after_an_empty_batch=False):
        if after_an_empty_batch:
            pq.write_table(TABLE[:0], empty := tmp_path / "new" / f"empty{part}.parquet")
            os.utime(empty, (time.time() - 1,) * 2)  # Spark takes the oldest file first.
        write(tmp_path / "new", part, 6)
        run_query(arriving(df, tmp_path / "new"), unless_empty, tmp_path / "checkpoint")

    def assert_holds(*parts):
        rows = ~MISSING & np.isin(part_of_row, parts)
        with livefit.connect(server.address, timeout=60) as client:
            assert_exact(client.get("s").fit(), SECONDS[rows], Y[rows])

    run(0)
    server.stop()
    shutil.copytree(server.folder, tmp_path / "backup")
    server.start()
    run(1, after_an_empty_batch=True)
    assert_holds(0, 1)

    server.stop()
    server.folder = tmp_path / "backup"
    server.start()
    with pytest.raises(Exception, match="GapError: 's' has lost batch 2 "):
        run(2, after_an_empty_batch=True)
    assert_holds(0)
    shutil.rmtree(tmp_path / "checkpoint" / "livefit")
    run(3)
    assert_holds(0, 2, 3)

    with livefit.connect(server.address) as client:
        client.delete("s")
    run(4)
    assert_holds(4)


def test_output_modes_that_repeat_rows_are_refused(df, address, name, tmp_path):
    write(tmp_path / "new", 0, 1)
    source, sink = arriving(df, tmp_path / "new"), livefit.spark.Sink(address, name, "time", "y")
    means = source.groupBy("time").avg("y").toDF("time", "y")
    for mode in ("complete", "update"):
        with pytest.raises(Exception, match=rf'outputMode\("{mode}"\) this query sends a row'):
            run_query(means, sink, tmp_path / mode, mode)
    # An aggregate of a static table changes no row that was sent.
    joined = source.join(df.groupBy("site").count(), "site")
    run_query(joined, sink, tmp_path / "plain", "update")
    with livefit.connect(address) as client:
        assert_exact(client.get(name).fit(), SECONDS[~MISSING], Y[~MISSING])


@pytest.mark.parametrize("by", [None, "site"])
def test_history_a_stream_that_fails_and_a_live_sensor_are_one_stream(
    spark, df, server, tmp_path, by
):
    sink = livefit.spark.Sink(server.address, "s", "time", "y", by=by, alarm_level=0.999)
    write(tmp_path / "history", 0)
    history = spark.read.parquet(str(tmp_path / "history"))
    assert [sink.backfill(history, "2023") for _ in range(2)] == [True, False]

    def run(handle):
        run_query(arriving(df, tmp_path / "new"), handle, tmp_path / "checkpoint")

    def dying(batch, number):
        sink(batch, number)
        raise RuntimeError("killed before the checkpoint")

    write(tmp_path / "new", 1)
    with pytest.raises(Exception, match="killed before the checkpoint"):
        run(dying)
    server.crash()
    write(tmp_path / "new", 2)
    run(lambda batch, number: sink(batch.repartition(3), number))
    with livefit.connect(server.address, timeout=60) as client:
        stream = client.stream("s/north" if by else "s")
        stream.extend(
            pd.Series(SECONDS[450:].astype("M8[s]")), np.where(MISSING, math.nan, Y)[450:]
        )
        assert_exact(stream.fit(), SECONDS[~MISSING], Y[~MISSING])


def test_chunks_count_together_or_not_at_all_however_they_are_cut(address, name):
    def chunks(*groups):
        fleets = [livefit.Fleet() for _ in groups]
        for fleet, keys in zip(fleets, groups, strict=True):
            fleet.extend(list(keys), [1] * len(keys), [1] * len(keys))
        summaries = [fleet.to_bytes() for fleet in fleets]
        first = pb.MergeSummaryRequest(
            stream=name, origin={"named": "query"}, lengths=map(len, summaries)
        )
        return [first, *(pb.MergeSummaryRequest(summary=summary) for summary in summaries)]

    with livefit.connect(address) as client, stub_of(address) as stub:
        fleet = client.fleet(name)
        with refused("INVALID_ARGUMENT", "lengths"):
            stub.MergeSummary(iter(chunks("ab", "c")[:2]))
        assert len(fleet) == 0
        for groups in (["c", "ba"], ["a", "b", "c"]):
            stub.MergeSummary(iter(chunks(*groups)))
        assert fleet.table().n.tolist() == [1, 1, 1]


def test_a_null_key_stays_apart_from_every_text(spark, address, name):
    slopes = {None: 1, "null": 2, "": 3}
    rows = [(key, x, slope * x) for key, slope in slopes.items() for x in range(3)]
    keyed = spark.createDataFrame(rows, "k string, x int, y int")
    table = livefit.spark.fit(keyed, "x", "y", by="k").collect()
    assert {row.k: row.slope for row in table} == close(slopes)
    sink = livefit.spark.Sink(address, name, "x", "y", by="k")
    sink.backfill(keyed, "all")
    with livefit.connect(address) as client:
        fleet = client.get(name)
        found = {key: fleet[key].fit().slope for key in fleet.keys()}  # noqa: SIM118
        assert found == close({"<null key>": 1, "null": 2, "": 3})
    with pytest.raises(Exception, match="stands for null"):
        sink.backfill(keyed.replace("null", "<null key>"), "clash")
