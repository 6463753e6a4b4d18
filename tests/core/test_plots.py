"""How plots show in notebooks and scripts, their text, the simultaneous band and single panels."""

import io
import typing

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from matplotlib import pyplot

from livefit import Regression
from livefit.core.diagnostics import Panel

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(50, 12))
Y = 20 + X[:, 0] + X[:, 1] + RANDOM.normal(size=50)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def fitted(x, y=Y, **options):
    regression = Regression(**options)
    regression.extend(x, y)
    return regression


def with_band(regression, level=0.95):
    return regression.plot(level=level, band=True).axes[0]


@pytest.mark.slow
def test_a_notebook_shows_each_plot_once(monkeypatch, tmp_path):
    pictures = {
        "import livefit; reg = livefit.Regression(); reg.extend([1, 2, 3, 4], [2, 4, 5, 9])": 0,
        "reg.plot()": 1,
        "reg.plot();": 1,
        "figure = reg.plot()": 1,
        "figure": 1,
        "display(reg.plot())": 1,
        "reg.diagnostics().plot()": 1,
        "reg.plot(); reg.diagnostics().plot('qq')": 2,
        "from matplotlib import pyplot; reg.plot(); pyplot.show()": 1,
        "_, (a, b) = pyplot.subplots(1, 2); reg.plot(a); reg.diagnostics().plot('qq', b)": 1,
        "pass": 0,
    }
    monkeypatch.delenv("MPLBACKEND", raising=False)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, pictures)))
    nbclient.execute(notebook, timeout=90)
    shown = {
        cell.source: ["image/png" in output.get("data", {}) for output in cell.outputs]
        for cell in notebook.cells
    }
    assert shown == {source: [True] * count for source, count in pictures.items()}


def test_a_script_can_save_a_plot_and_then_show_it():
    regression = fitted(X[:, 0])
    for figure in (regression.plot(), regression.diagnostics().plot("qq")):
        figure.savefig(saved := io.BytesIO())
        assert saved.getvalue().startswith(b"\x89PNG")
        assert pyplot.fignum_exists(figure.number)  # These are what pyplot.show() shows.


@pytest.mark.parametrize(
    "names",
    [["W" * 1000], [f"the $ cost of part {j} in $" for j in range(12)]],
    ids=["one word", "many terms"],
)
def test_long_text_stays_inside_the_figure(names):
    regression = fitted(X[:, : len(names)], x_names=names, y_name="a long response " * 9)
    checks = regression.diagnostics()
    own = [pyplot.subplots(figsize=size)[1] for size in ((6.4, 4.8), (9, 2.5))]
    small = pyplot.subplots(2, 2, figsize=(6, 4), layout="constrained")[1][0, 1]
    for figure in (*map(regression.plot, [None, *own, small]), checks.plot(), checks.plot("lag")):
        figure.draw_without_rendering()
        titles = [*figure.texts, *(ax.title for ax in figure.axes)]
        assert any(title.get_text().startswith("a long response") for title in titles)
        assert any("…" in title.get_text() for title in titles)
        labels = [axis.label for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]
        for text in (text for text in titles + labels if text.get_text()):
            box = text.get_window_extent()
            assert 0 <= box.x0 <= box.x1 <= figure.bbox.x1, text
            # Without a layout engine, even matplotlib's own x label falls off a low figure.
            assert box.y1 <= figure.bbox.y1, text
            assert box.y0 >= 0 or text is own[1].xaxis.label, text


@pytest.mark.parametrize("p", [1, 3])
def test_the_band_is_working_and_hotellings(p):
    ax = with_band(fitted(X[:, :p]), 0.9)
    (along, lower), (_, upper) = (line.get_data() for line in ax.lines[1:])
    ols = sm.OLS(Y, sm.add_constant(X[:, :p])).fit()
    x = along if p == 1 else X[ols.fittedvalues.argsort(), :p]
    mean = ols.get_prediction(sm.add_constant(x))
    margin = np.sqrt((p + 1) * scipy.stats.f.ppf(0.9, p + 1, ols.df_resid)) * mean.se_mean
    assert lower == pytest.approx(mean.predicted_mean - margin, rel=1e-9)
    assert upper == pytest.approx(mean.predicted_mean + margin, rel=1e-9)
    assert ax.get_legend_handles_labels()[1][-1] == "90% simultaneous"


def test_the_band_on_a_time_axis():
    hours = pd.date_range("2020-01-01", periods=2000, freq="h")
    noise = np.random.default_rng(1).normal(size=2000)
    steady, wandering = (with_band(fitted(hours, y)) for y in (noise, noise.cumsum()))
    assert steady.lines[-1].get_xdata()[[0, -1]].tolist() == hours[[0, -1]].tolist()
    assert wandering.get_legend_handles_labels()[1][-1].startswith("no simultaneous band")


def test_a_band_with_no_rows():
    assert len(with_band(Regression()).lines) == 3


def test_one_panel():
    checks = fitted(X[:, :2]).diagnostics()
    titles = [checks.plot(panel).axes[0].get_title() for panel in typing.get_args(Panel.__value__)]
    words = ["Residuals", "Normal", "Against", "Scale-location", "Leverage", "Box-Cox"]
    assert [title.split()[0] for title in titles] == words
    figure, (left, right) = pyplot.subplots(1, 2)
    assert checks.plot("residuals", right) is figure
    ols = sm.OLS(Y, sm.add_constant(X[:, :2])).fit()
    points = np.asarray(right.collections[0].get_offsets())
    assert points == pytest.approx(np.column_stack([ols.fittedvalues, ols.resid]))
    assert not left.collections
    with pytest.raises(ValueError, match="panel must be one of 'residuals', 'qq'"):
        checks.plot("normal")
    with pytest.raises(ValueError, match="ax takes one panel"):
        checks.plot(ax=left)
