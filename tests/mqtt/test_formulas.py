"""The bridge with a formula."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import livefit
from livefit.mqtt.counts import Counts
from livefit.mqtt.payloads import Fields
from livefit.mqtt.writer import Target, Writer
from tests.broker import Mosquitto, bridging
from tests.cli.test_commands import run
from tests.exact import close
from tests.formats import DATA
from tests.mqtt.test_mqtt import fit_with

SEASON = "I(time - 1798761600) + np.sin(turns) + np.cos(turns)"


@pytest.mark.parametrize(
    ("formula", "theirs"),
    [
        ("y ~ time + season(time, '1d')", SEASON),
        ("power ~ z + time + season(time, '1d') + x", f"z + {SEASON} + x"),
        ("power ~ log(x)", "np.log(x)"),
    ],
)
def test_a_formula_in_time_and_fields_with_an_outlier(tmp_path, address, name, formula, theirs):
    frame = pd.read_csv(DATA / "formulas/formulas.csv")[:90]
    frame.loc[70, "y"] = 9999
    frame = frame.assign(power=frame.y, value=frame.y, turns=frame.time % 86400 / 43200 * np.pi)
    flags = [name, "--formula", formula, "--at=time", "--outliers=skip"]
    with Mosquitto(tmp_path) as broker, bridging(broker, address, *flags):
        broker.publish([(name, json.dumps(row)) for row in frame.to_dict("records")])
        with livefit.connect(address) as client:
            fit = fit_with(client, name, 89)
    expected = smf.ols(f"y ~ {theirs}", frame.drop(70)).fit().params.iloc[1:]
    assert (fit.coef[1:], fit.skipped) == (close(expected), {"spike": 1})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--formula=y ~ a", "-xa"], "takes the place of -x"),
        (["--formula=b ~ a", "-yc"], "takes the place of -x"),
        (["--formula=y ~ factor(a)"], "no categories"),
    ],
)
def test_flags_that_are_refused(monkeypatch, flags, message):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    done = run("mqtt", "a", *flags)
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_the_time_is_not_taken_for_another_predictor(address, name):
    with livefit.connect(address) as client:
        client.fleet(name, formula="y ~ load")
        with pytest.raises(livefit.errors.OptionsConflictError, match="has the formula"):
            Writer(client, Target(fleet=name), Fields(), Counts())
