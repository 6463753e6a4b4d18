"""The examples that need a server. pytest runs the others as doctests."""

import re
import subprocess
from pathlib import Path

import pytest

import livefit
from livefit.core.kernels import cache
from tests.reference import require, require_program

ROOT = Path(__file__).parent.parent


def blocks(page, language, address):
    text = (ROOT / page).read_text().replace("localhost:7411", address)
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    ("page", "printed"),
    [("README.md", "Rows: 1"), ("docs/server.md", "\n5 "), ("docs/fleet.md", "[1]")],
)
def test_python_examples(address, capsys, page, printed):
    for code in blocks(page, "python", address):
        exec(code, {})
    with livefit.connect(address) as client:
        client.delete("pumps" if "fleet" in page else "boiler")
    assert printed in capsys.readouterr().out


def test_the_grpcurl_example(address):
    require_program("grpcurl")
    [script] = (code for code in blocks("docs/server.md", "sh", address) if "grpcurl" in code)
    assert '"extrapolated": true' in subprocess.check_output(["sh", "-ec", script], text=True)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(errors="replace"), re.MULTILINE)
            assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings], page


def test_every_public_name_can_be_imported():
    assert all(getattr(livefit, name) for name in livefit.__all__)


def test_the_cache_of_kernels_watches_all_that_they_import():
    paths = {
        path for name in cache.SOURCES for path in (ROOT / name.replace(".", "/")).glob("*.py")
    }
    paths.remove(Path(ROOT, "livefit/core/kernels/entries.py"))  # It loads kernels, and has none.
    imported = re.findall(r"^from (livefit\S*)", "".join(map(Path.read_text, paths)), re.MULTILINE)
    assert {".".join(name.split(".")[:3]) for name in imported} == set(cache.SOURCES)


def test_the_curl_example(shared):
    require_program("curl")
    [script] = blocks("docs/http.md", "sh", shared.address)
    script = script.replace("localhost:7412", shared.url).replace(
        "curl -s", "curl -s --noproxy '*'"
    )
    assert '"extrapolated": true' in subprocess.check_output(["sh", "-ec", script], text=True)


def test_the_node_example(address):
    folder = ROOT / "examples/node"
    require((folder / "node_modules").exists(), "`npm install` in examples/node")
    printed = subprocess.check_output(["node", folder / "client.js", address], text=True)
    assert printed == "6 trees, slope 4.74\nAt a girth of 15: 38.6, from 24.4 to 52.7\n"
