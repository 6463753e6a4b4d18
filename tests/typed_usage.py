"""`make lint` has mypy check this. Each ignored error must occur, or mypy reports the comment."""

from datetime import timedelta

import livefit


def right() -> float:
    reg = livefit.Regression(half_life=timedelta(hours=1), x_transform=["log", None], missing=-200)
    livefit.Fleet(window="1h", y_range=(0, None)).table("robust", time_to=95, direction="up")
    livefit.connect().stream("boiler", producer="job", window=100).fit("anytime")
    return reg.fit().slope + reg.fit().n + len(livefit.__version__)


def wrong(reg: livefit.Regression, client: livefit.Client) -> None:
    livefit.Regresion()  # type: ignore[attr-defined]
    livefit.Regression(halflife=1)  # type: ignore[call-arg]
    livefit.Fleet(y_transform="ln")  # type: ignore[arg-type]
    client.stream("boiler", windw=5)  # type: ignore[call-arg]
    reg.fit(inference="robsut")  # type: ignore[arg-type]
    reg.fit().predict(1, interval="predicton")  # type: ignore[arg-type]
    reg.fit().time_to(1, direction="rising")  # type: ignore[arg-type]
    reg.fit().test(alternative="more")  # type: ignore[call-overload]
    reg.fit().slope.upper()  # type: ignore[attr-defined]
    reg.trace([1], [1], columns=["slop"])  # type: ignore[list-item]
