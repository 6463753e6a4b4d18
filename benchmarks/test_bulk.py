"""Many points at once. Each peer gets the data in its own form, loaded beforehand."""

import duckdb
import numpy as np
import polars as pl
import pytest
import scipy.stats

import livefit


def with_livefit(x, y):
    def slope():
        regression = livefit.Regression()
        regression.extend(x, y)
        return regression.fit().coef[1]

    return slope


def with_polars(x, y):
    frame = pl.DataFrame({"x": x, "y": y})
    return lambda: frame.select(pl.cov("x", "y") / pl.col("x").var()).item()


def with_duckdb(x, y):
    database = duckdb.connect()
    database.register("frame", pl.DataFrame({"x": x, "y": y}))
    database.execute("create table points as select * from frame")
    return lambda: database.execute("select regr_slope(y, x) from points").fetchone()[0]


def with_numpy(x, y):
    def slope():
        centred = x - x.mean()
        return centred @ y / (centred @ centred)

    return slope


def with_lstsq(x, y):
    design = np.column_stack([np.ones(len(x)), x])
    return lambda: np.linalg.lstsq(design, y)[0][1]


LINE = {
    "livefit": with_livefit,
    "polars cov / var": with_polars,
    "DuckDB regr_slope": with_duckdb,
    "numpy": with_numpy,
    "scipy linregress": lambda x, y: lambda: scipy.stats.linregress(x, y).slope,
}
WIDE = {"livefit": with_livefit, "numpy lstsq": with_lstsq}


@pytest.mark.parametrize("contender", LINE)
def test_one_predictor(measure, points, contender):
    slope = measure("extend", contender, LINE[contender](*points), len(points[0]))
    assert slope == pytest.approx(2, 1e-3)


@pytest.mark.parametrize("contender", WIDE)
def test_eight_predictors(measure, points, contender):
    x = points[0][: 8 * 10**6].reshape(-1, 8)
    y = points[1][: 8 * 10**6].reshape(-1, 8).sum(axis=1)
    slope = measure("extend_wide", contender, WIDE[contender](x, y), len(y))
    assert slope == pytest.approx(2, 1e-3)
