"""Lengths of time as pandas spells them."""

from datetime import timedelta

import pandas as pd
import pytest

from livefit.core.inputs import durations


@pytest.mark.parametrize(
    "text",
    [
        *("1D", "2W", "1.5D", "0.5h", "15min", "15Min", "30s", "250ms", "7us", "7µs", "3000ns"),
        *("1D12h", "1 day", "3 days", "2 Hours", "1hr", "5 minutes 30 sec", "20 millis"),
        *("1 days 02:30:00", "1 day, 2:30:00.5", "00:15:00", "P1DT2H30M", "PT15M", "PT0.5S", "P2W"),
    ],
)
def test_spellings_mean_what_they_do_in_pandas(text):
    assert durations.parse(text, "window") == pd.Timedelta(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("D", 86400),
        ("h", 3600),
        ("2H", 7200),
        ("5T", 300),
        ("9S", 9),
        ("500L", 0.5),
        ("1 week", 604800),
        ("1y", 31_557_600),
    ],
)
def test_frequencies_and_older_spellings(text, seconds):
    assert durations.parse(text, "window") == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *((text, "could mean minutes or months") for text in ("1M", "1h30M", "P1M")),
        ("1MS", "could mean milliseconds or months"),
        *((text, "no fixed length") for text in ("1ME", "3 months", "1Q", "1Y", "P1Y", "2 years")),
        *((text, "units: ") for text in ("", "P", "t", "15:00", "1:2:30:00", "-1D", "1B", "1D2")),
        ("9" * 50 + "D", "units: "),
    ],
)
def test_what_is_unclear_is_refused(text, reason):
    with pytest.raises(ValueError, match=f"window must be a time .*{reason}"):
        durations.parse(text, "window")


def test_a_window_holds_the_rows_that_pandas_rolls_over(make):
    y = pd.Series(range(100), pd.date_range("2020-01-01", periods=100, freq="h"), float)
    regression = make(window="1D")
    regression.extend(y.index, y.to_numpy())
    assert regression.fit().mean_y == pytest.approx(y.rolling("1D").mean().iloc[-1])
