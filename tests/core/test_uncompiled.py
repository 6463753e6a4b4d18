"""Small inputs run the kernels' source as it is, so that a first answer needs no compiling."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import livefit
from livefit.cli.demo import running_server
from tests.agents.test_line_protocol import write
from tests.exact import assert_exact, close, exact_fit
from tests.web.test_http import call

X = np.arange(150.0)
Y = X * X % 11 + np.sin(X / 9) * 20


@pytest.fixture
def fresh(tmp_path):
    """The environment of an installation that has compiled nothing."""
    return os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(tmp_path))


def run(environment, *arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_a_first_answer_imports_no_compiler(fresh, tmp_path):
    np.savetxt(file := tmp_path / "rows.csv", np.c_[X, Y], delimiter=",", header="x,y", comments="")
    code = (
        f"import sys, livefit; r = livefit.Regression(); r.extend({X.tolist()}, {Y.tolist()});"
        "print([r.fit().slope, r.fit().trend().upper]); assert 'numba' not in sys.modules"
    )
    (compiled := livefit.Regression()).extend(X, Y)
    expected = [exact_fit(X, Y).coef[1], compiled.fit().trend().upper]
    assert json.loads(run(fresh, "-c", code).stdout) == close(expected)
    done = run(fresh, "-X", "importtime", "-m", "livefit", "fit", file)
    assert ("Multiple R-squared" in done.stdout, "llvmlite" in done.stderr) == (True, False)
    assert not list(tmp_path.rglob("*.kernel"))


@pytest.mark.slow
def test_a_new_server_answers_while_its_kernels_compile(fresh, tmp_path):
    with running_server(env=fresh) as (_, address, url), livefit.connect(address, 2) as client:
        for name, options in {"a": {}, "b": {"window": 99}, "c": {"alarm_level": 0.99}}.items():
            stream = client.stream(name, **options)
            for x, y in zip(X[:9], Y, strict=False):
                call(f"{url}/v1/streams/{name}/rows", "POST", {"x": [x], "y": [y]})
            assert_exact(stream.fit(), X[:9], Y[:9])
        write(url, "\n".join(f"m f={y} {x:.0f}" for x, y in zip(X, Y, strict=True)))
        assert_exact(client.get("m.f/").fit(), X, Y)
        assert not list(tmp_path.rglob("trace_window*.kernel"))
        client.stream("b").extend(np.tile(X, 20), np.tile(Y, 20))  # It waits past the timeout.
        assert_exact(client.stream("b").fit(), X[-99:], Y[-99:])
