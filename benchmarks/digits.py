"""Print the accuracy tables of docs/performance.md. NIST's sets need LIVEFIT_TEST_DATA."""

import functools

import numpy as np

import livefit
from tests import feeding, reference
from tests.core.test_accuracy import hard_case
from tests.exact import digits


def row(name, x, y, read, expected, **options):
    make = functools.partial(livefit.Regression, **options)
    worst = min(digits(read(feed(make, x, y).fit()), expected) for feed in feeding.WAYS)
    print(f"| {name} | {min(worst, 15):.1f} |")


if __name__ == "__main__":
    for name in ("epoch seconds", "epoch nanoseconds", "little noise", "two clocks"):
        x, y, exact = hard_case(name)
        row(name, x, y, lambda fit: fit.stderr[1], exact.stderr[1])
    for path in sorted(reference.REFERENCE.glob("nist/*.certified.json")):
        case, x, y, _ = reference.load(path)
        certified = np.array(case["certified"]["coef"], float)
        row(case["name"], x, y, lambda fit: fit.coef, certified, intercept=case["intercept"])
