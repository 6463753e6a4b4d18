"""What editors, type checkers and `help` see of livefit, and what importing it leaves alone."""

import importlib.metadata
import inspect
import pydoc
from pathlib import Path

import pytest

import livefit
from livefit.core.numerics import transforms
from livefit.core.options import OptionArguments, Options, Transform
from livefit.core.statistics.figures import FIGURES
from livefit.v1 import livefit_pb2 as pb
from tests.commands import python

OPTIONS = Options.__dataclass_fields__.keys()
CLASSES = [
    *(getattr(livefit, name) for name in livefit.__all__ if name[0].isupper()),
    *(getattr(livefit.aio, name) for name in livefit.aio.__all__ if name[0].isupper()),
]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
def test_every_public_member_has_a_docstring(kind):
    ours = (base for base in kind.__mro__ if base.__module__.startswith("livefit"))
    members = {name for base in ours for name in vars(base) if not name.startswith("_")}
    assert [name for name in members if not inspect.getdoc(getattr(kind, name))] == []
    assert kind.__doc__


def test_tab_completion_needs_no_extras():
    """It reads each method's signature, and so evaluates its annotations."""
    done = python("""
import rlcompleter, sys
sys.modules["matplotlib"] = None
import livefit
complete = rlcompleter.Completer({"livefit": livefit}).attr_matches
kinds = [name for name in livefit.__all__ if name[0].isupper()]
kinds += [f"aio.{name}" for name in livefit.aio.__all__ if name[0].isupper()]
print(*(match for kind in kinds for match in complete(f"livefit.{kind}.")))
""")
    assert done.stderr == ""
    for kind in ("Regression", "Diagnostics", "Stream", "aio.Stream"):
        assert f"livefit.{kind}.plot(" in done.stdout


def test_every_option_is_typed_and_explained():
    assert OptionArguments.__annotations__.keys() == OPTIONS
    assert set(pb.Options.DESCRIPTOR.fields_by_name) == OPTIONS
    assert (None, *Transform.__value__.__args__) == transforms.NAMES
    for taker in (
        livefit.Regression,
        livefit.Fleet,
        livefit.Client.stream,
        livefit.aio.Client.fleet,
    ):
        assert all(f"{name}: " in pydoc.render_doc(taker) for name in OPTIONS)


def test_every_figure_is_in_the_proto_and_the_manual():
    of_coefficients = {"terms", "coef", "stderr", "t", "p"}
    of_the_request = {"inference", "x_names", "y_name"}
    assert (
        FIGURES.keys() - set(pb.Fit.DESCRIPTOR.fields_by_name) == of_coefficients | of_the_request
    )
    manual = (Path(__file__).parents[1] / "docs/fit.md").read_text()
    assert [name for name in FIGURES if f"`{name}`" not in manual] == []


def test_the_version():
    assert livefit.__version__ == importlib.metadata.version("livefit")


def test_importing_changes_nothing_global():
    done = python("""
import csv, importlib, logging, pkgutil, sys, warnings
import aiohttp.web, grpc, matplotlib.pyplot, numba, openpyxl, prometheus_client.metrics, pyarrow
import scipy.special, sklearn.base
def settings():
    created = prometheus_client.metrics._use_created
    return csv.field_size_limit(), warnings.filters[:], logging.getLogger("aiohttp").level, created
before = settings()
import livefit
for module in pkgutil.walk_packages(livefit.__path__, "livefit."):
    if not module.name.startswith("livefit.spark"):
        importlib.import_module(module.name)
print(settings() == before)
""")
    assert done.stdout == "True\n", done.stderr
