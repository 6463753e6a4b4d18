"""Spark on both cores, reading Parquet, with its default settings but for the driver's memory."""

import pytest

import livefit
from tests.cluster import spark_session

ROWS = 50_000_000
FIGURES = [f"regr_{name}(y, x) AS {name}" for name in ("slope", "intercept", "r2", "count", "sxx")]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def df(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    with spark_session("local[2]", folder, **{"spark.driver.memory": "4g"}) as spark:
        rows = spark.range(ROWS).selectExpr("100 * rand(1) AS x", "int(1e4 * rand(2)) AS key")
        rows.selectExpr("*", "1 + 2 * x + randn(3) AS y").write.parquet(str(folder / "rows"))
        yield spark.read.parquet(str(folder / "rows"))


def test_spark_livefit(measure, df):
    fit = measure(
        "spark spark_builtin", "livefit", lambda: livefit.spark.fit(df, "x", "y").fit(), ROWS
    )
    assert fit.slope == pytest.approx(2, 1e-4)


def test_spark_builtin(measure, df):
    row = measure("spark_builtin", "Spark regr_*", lambda: df.selectExpr(*FIGURES).first(), ROWS)
    assert row.slope == pytest.approx(2, 1e-4)


def test_spark_mllib(measure, df):
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression

    def fit():
        rows = VectorAssembler(inputCols=["x"], outputCol="features").transform(df)
        model = LinearRegression(labelCol="y", solver="normal").fit(rows)
        return model.coefficients[0], model.summary.coefficientStandardErrors, model.summary.r2

    assert measure("spark", "MLlib with its summary", fit, ROWS)[0] == pytest.approx(2, 1e-4)


@pytest.mark.parametrize("contender", ["livefit", "Spark regr_*"])
def test_spark_keyed(measure, df, contender):
    from pyspark.sql.functions import expr

    def table():
        if contender == "livefit":
            return livefit.spark.fit(df, "x", "y", by="key").collect()
        return df.groupBy("key").agg(*map(expr, FIGURES)).collect()

    assert len(measure("spark_keyed", contender, table, ROWS)) == 10_000
