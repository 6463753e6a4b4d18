"""Files in the shapes that loggers write, through the commands. The answers are numpy's."""

import csv
import io
import shlex

import pytest

import livefit
from tests.cli.test_commands import as_json, run
from tests.commands import livefit_command
from tests.formats import DATA

FILES = DATA / "files"
HOUR, DAY = 3600, 86_400
# A file, its flags, n, the intercept if x is no time, and the slope.
FITS = [
    ("preamble-numbers.lvm", "-x 2 -y 3", 12, 3.09685315, -0.991608392),
    ("preamble-numbers.lvm", "-x force -y strain", 12, 3.09685315, -0.991608392),
    ("numeric-header.tsv", "-x 3 -y 4 --skip 1", 6, -9.28571429, 0.199142857),
    ("totals-row.csv", "-x sun -y power", 6, 20.8, 0.977142857),
    ("compact-date-no-header.csv", "--date-order ymd", 8, None, 2.32583774e-05),
    ("dst-repeat.csv", "--timezone Europe/Berlin", 9, None, 1 / HOUR),
    ("zone-offset.csv", "", 6, None, 6.05142857 / HOUR),
    ("utf8-header.csv", "-x t -y ΔT", 20, 0.9, 1.50526316),
    ("trailing-commas.csv", "-x dose -y reading", 5, -4.8, 10),
    ("label-before-names.dat", "-x 2 -y 1", 4, 0.15, 1.94),
    ("short-header.tsv", "-x 1 -y 3", 4, 9.15, 0.98),
    ("unit-suffix.txt", "-x 1+2 -y 3", 6, None, 0.254285714),
    ("colon-stamp.csv", "--time-format %Y%m%d:%H%M", 5, None, 0.000138888889),
    (
        "split-date.txt",
        "-x YY+MM+DD+hh+mm -y WTMP --time-format '%Y %m %d %H %M'",
        5,
        None,
        1 / 3e4,
    ),
    ("midnight-rollover.txt", "", 8, None, 0.000560846561),
    ("array.json", "", 3, -0.0333333333, 2.05),
]


def near(value):
    return pytest.approx(value, rel=1e-5)


def command(name, line):
    file, *flags = shlex.split(line)
    return name, FILES / file, *flags


@pytest.mark.parametrize(("file", "flags", "n", "intercept", "slope"), FITS)
def test_fit_apply_and_push_agree(tmp_path, address, name, file, flags, n, intercept, slope):
    _, *given = command("", f"{file} {flags}")
    fit = as_json("fit", *given, "--save", tmp_path / "m")
    assert (fit["n"], fit["slope"]) == (n, near(slope))
    assert intercept is None or fit["intercept"] == near(intercept)
    applied = run("apply", tmp_path / "m", *given)
    assert f"Against {n} true values" in applied.stderr
    assert abs(float(applied.stderr.partition("bias ")[2].partition(",")[0])) < 1e-6
    assert run("push", name, *given, "--server", address).exit_code == 0
    assert as_json("show", name, "--server", address)["slope"] == near(slope)


def test_what_is_not_data_is_reported():
    totals = as_json(*command("fit", "totals-row.csv -x sun -y power"))
    assert totals["left_out"] == {"below the table": {"rows": 1, "lines": [8]}}
    assert (
        "above the table (lines 1, 2" in run(*command("fit", "preamble-numbers.lvm -x2 -y3")).stdout
    )


def test_a_pipe_has_its_footer_left_out_too(address, name):
    rows = (FILES / "totals-row.csv").read_text()
    done = livefit_command("push", name, "-x3", "-y4", "--server", address, stdin=rows)
    assert ("Sent 6 rows" in done.stderr, "below the table (line 8)" in done.stderr) == (True, True)


def test_prose_is_no_header():
    fit = as_json(*command("fit", "prose-comment-as-header.txt -x 2 -y 3"))
    assert (fit["x_names"], fit["y_name"]) == (["column 2"], "column 3")


@pytest.mark.parametrize("by", ["--by host+mount", "--by host --by mount"])
def test_a_key_of_two_columns(tmp_path, by):
    given = command("fit", f"two-keys.csv {by} -x time -y used")
    root, var = as_json(*given, "--save", tmp_path / "m")["members"]
    assert (root["key"], var["key"], var["slope"]) == ("a+/", "a+/var", near(4.99142857 / DAY))
    rows = csv.DictReader(io.StringIO(run("apply", tmp_path / "m", *given[1:]).stdout))
    assert all(abs(float(row["used_predicted"]) - float(row["used"])) < 0.1 for row in rows)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("compact-date-no-header.csv --date-order ymd --predict 2026-01-05", 116.043),
        ("epoch-ms.csv --time-unit ms --predict '2026-03-01 03:00'", 48.9923),
        ("dst-repeat.csv --timezone Europe/Berlin --predict '2025-10-26 05:00'", 105),
        ("dst-repeat.csv --timezone Europe/Berlin --predict '2025-10-26 05:00Z'", 106),
    ],
)
def test_predictions_at_a_date(line, expected):
    assert as_json(*command("fit", line))["predict"][0]["value"] == near(expected)


def test_counts_of_milliseconds_can_drive_a_window():
    line = "epoch-ms.csv -x Time -y used --at Time --window 1h --time-unit ms"
    assert as_json(*command("fit", line))["n"] == 6


@pytest.mark.parametrize("flag", ["--x-offset 1770000000", "--time-unit s"])
def test_a_cubic_far_from_zero(flag):
    fit = as_json(*command("fit", f"epoch-cubic.csv --degree 3 {flag}"))
    assert fit["coef"] == near([1.43415, 3.96479e-05, -7.99242e-08, 1.96768e-11])


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("compact-date-no-header.csv --predict 2026-01-05", 2, "is not a time"),
        ("epoch-ms.csv --predict '2026-03-01 03:00'", 2, "--time-unit"),
        ("epoch-ms.csv --x-range 2026-03-01..", 2, "--time-unit"),
        ("totals-row.csv -x 2 -x 3 -y 4 --solve 5 --given Day=2026-01-05", 2, "is not a time"),
        ("epoch-ms.csv --time-unit s", 1, "does not fit --time-unit"),
        ("epoch-cubic.csv --degree 3", 1, "--x-offset"),
        ("dst-repeat.csv", 1, "--timezone"),
        ("label-before-names.dat -x x -y y", 1, "by number"),
        ("short-header.tsv -x Day -y 'Temperatures (C)'", 1, "by number"),
        ("grafana-units.csv", 1, "'MiB', but on line 5 in 'GiB'"),
        ("two-currencies.csv", 1, "'$', but on line 3 in '€'"),
        ("colon-stamp.csv", 1, "--time-format"),
        ("colon-stamp.csv --time-format %Y-%m", 1, "does not fit --time-format"),
        ("colon-stamp.csv --time-format %Q", 2, "--time-format"),
        ("split-date.txt -x YY+MM+DD -y WTMP", 2, "--time-format"),
        ("array.json --y-range 100..", 1, "every row was skipped. Left out 3 rows"),
        ("totals-row.csv -x Month -y power", 1, "constant x"),
        ("totals-row.csv -x sun -y power --by Day", 1, "too few points"),
        ("totals-row.csv -x sun -y power --skip 99", 1, "99 lines to skip"),
        ("array.json -y x -y y", 2, "-y was given 2 times"),
        ("array.json --date-order dmy", 2, "--date-order cannot apply"),
        ("array.json --delimiter ';'", 2, "--delimiter cannot apply"),
        ("array.json --sheet 1", 2, "--sheet cannot apply"),
        ("array.json --direction up", 2, "--direction needs --time-to"),
        ("array.json --time-to 9 --within 1d", 2, "--within needs a fleet"),
        ("zone-offset.csv --timezone Europe/Berlin", 2, "--timezone cannot apply"),
        ("zone-offset.csv --timezone Berlin", 2, "such as Europe/Berlin"),
        ("zone-offset.csv --time-unit s", 2, "--time-unit cannot apply"),
        ("epoch-ms.csv --time-unit ms --time-format %Y", 2, "--time-unit cannot apply"),
        ("epoch-ms.csv --time-unit ms --timezone Asia/Tokyo", 2, "--timezone cannot apply"),
        ("totals-row.csv -x 2 -x 3 -y 4 --time-unit s", 2, "--at"),
    ],
)
def test_refusals(tmp_path, line, code, message):
    done = run(*command("fit", line), "--save", tmp_path / "m")
    assert (done.exit_code, message in done.stderr) == (code, True), done.output
    assert not (tmp_path / "m").exists()


def test_apply_and_push_need_a_usable_row(tmp_path, address, name):
    run("fit", FILES / "array.json", "--save", tmp_path / "m")
    (tmp_path / "f").write_text("n,x\n1,high\n2,low\n")
    done = run("apply", tmp_path / "m", tmp_path / "f", "-o", tmp_path / "out")
    assert (done.exit_code, "'high'" in done.stderr, (tmp_path / "out").exists()) == (
        1,
        True,
        False,
    )
    assert run("apply", tmp_path / "m", tmp_path / "f", "--by", "n").exit_code == 2
    for i, line in enumerate(["array.json --y-range 100..", "epoch-cubic.csv --degree 3"]):
        done = run("push", *command(f"{name}{i}", line), "--server", address)
        assert (done.exit_code, "rows were sent, but" in done.stderr) == (1, True)


def test_show_needs_no_sample_and_takes_no_date_for_a_number(address, name):
    shard = livefit.Regression(sample=0)
    shard.extend([1, 2, 3], [2, 4, 7])
    with livefit.connect(address) as client:
        client.stream(name).merge(shard)
    fit = as_json("show", name, "--server", address)
    assert (fit["slope"], fit["checks"]) == (near(2.5), None)
    for reader in ("show", "watch"):
        done = run(reader, name, "--predict", "2026-01-05", "--server", address)
        assert (done.exit_code, "--time-unit" in done.stderr) == (2, True)
