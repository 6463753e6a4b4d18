"""Each guide is followed as it is printed, in an empty folder, and its key figures are R's.

In a `console` block, "$ " starts a command and the other lines are its output. The `text` block
after a `python` block is its output. In both, "..." stands for anything.
"""

import contextlib
import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import livefit_command
from tests.reference import require_program

GUIDES = Path(__file__).parents[1] / "docs/guides"


class Reader:
    """Types what a guide says. Only the server's ports differ: they are any that are free."""

    def __init__(self, servers):
        self.servers, self.names, self.assignments, self.url = servers, {}, "", ""
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith("LIVEFIT_")}
        self.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables["no_proxy"] = "*"

    def python(self, code):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self.names)
        return printed.getvalue()

    def shell(self, command):
        if command.startswith("livefit serve"):
            return self._serve(command)
        if re.match(r"\w+=", command):
            self.assignments += command + "\n"
        done = subprocess.run(
            ["sh", "-c", self.assignments + command.replace("localhost:7412", self.url)],
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def _serve(self, command):
        ports = dict.fromkeys(("LIVEFIT_LISTEN", "LIVEFIT_HTTP"), "127.0.0.1:0")
        server = subprocess.Popen(
            shlex.split(command), env=self.variables | ports, stdout=subprocess.PIPE, text=True
        )
        self.servers.enter_context(server)
        self.servers.callback(server.terminate)
        started = re.search(r"on (\S+) and (\S+)", server.stdout.readline())
        self.variables["LIVEFIT_SERVER"], self.url = started.groups()
        return ""


def expect(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), f"{shown}\n{printed}"


def follow(guide):
    """Run it in the current folder, and return its text."""
    text = (GUIDES / guide).read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w*)\n(.*?)```(?:\s*```text\n(.*?)```)?", text, re.DOTALL)
    with contextlib.ExitStack() as servers:
        reader = Reader(servers)
        for language, code, shown in blocks:
            if language == "python":
                expect(shown, reader.python(code))
            elif language == "toml":
                Path("livefit.toml").write_text(code)
            else:
                assert (language, code[:2], shown) == ("console", "$ ", "")
                for step in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                    command, _, shown = step.partition("\n")
                    expect(shown, reader.shell(command))
    return " ".join(text.split())


def by_r(script):
    """The lines that R prints, in which `say` is sprintf."""
    require_program("Rscript")
    helpers = """
        say <- function(format, ...) writeLines(do.call(sprintf, c(format, as.list(c(...)))))
        load <- function(file) read.csv(file, comment.char = "#")
    """
    lines = subprocess.check_output(["Rscript", "-"], input=helpers + script, text=True)
    assert lines
    return lines.splitlines()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_regression():
    guide = follow("regression.md")
    assert Path("trees.png").read_bytes().startswith(b"\x89PNG")
    for line in by_r("""
        say("is %.3f", summary(lm(Volume ~ Girth, trees))$r.squared)
        m <- lm(log(Volume) ~ log(Girth) + log(Height), trees)
        for (i in 1:3) say("%.2f, from %.2f to %.2f", coef(m)[i], confint(m)[i, ])
        for (kind in c("confidence", "prediction")) say("%.1f, from %.1f to %.1f",
            exp(predict(m, data.frame(Girth = 15, Height = 80), interval = kind)))
    """):
        assert line in guide


def test_disks():
    require_program("curl")
    guide = follow("disks.md")
    for line in by_r("""
        d <- subset(read.table("disks.lp"), V1 == "disk,host=build,path=/")
        used <- as.numeric(sub(".*=", "", d$V2))
        b <- coef(lm(used ~ I(d$V3 - max(d$V3))))
        say("only %.0f%% full", b[1])
        say("%.2f points a minute", b[2] * 60)
        say("about %.1f hours", (90 - b[1]) / b[2] / 3600)
    """):
        assert line in guide


def test_calibration():
    guide = follow("calibration.md")
    for line in by_r("""
        m <- lm(density ~ poly(log(conc), 4), load("assay-1.csv"))
        say("error: %.5f", sigma(m))
        at <- function(conc) predict(m, data.frame(conc), interval = "prediction")
        root <- function(j) uniroot(function(x) at(x)[j] - 0.9, c(1, 5), tol = 1e-9)$root
        say("%.2f, from %.2f to %.2f", root(1), root(3), root(2))
        later <- load("assay-2.csv")
        ends <- at(later$conc)
        say("%d of 16", sum(later$density < ends[, 2] | later$density > ends[, 3]))
    """):
        assert line in guide


def test_baseline():
    guide = follow("baseline.md")
    for line in by_r("""
        m <- lm(Gas ~ Temp, load("gas-before.csv"))
        after <- load("gas-after.csv")
        sums <- c(nrow(after), sum(after$Temp))
        saved <- sum(sums * coef(m)) - sum(after$Gas)
        half <- qt(0.975, m$df.residual) * sqrt(c(sums %*% vcov(m) %*% sums) + sums[1] * sigma(m)^2)
        say("%.3f (%.3f to %.3f)", saved, saved - half, saved + half)
        say("%.0f%% of what", 100 * saved / sum(sums * coef(m)))
    """):
        assert line in guide


def test_an_unknown_dataset_gets_the_list():
    done = livefit_command("dataset", "iris.csv")
    assert (done.returncode, done.stdout, "trees.csv" in done.stderr) == (2, "", True)
