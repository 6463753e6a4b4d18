"""Which of 1,000 disks will be full within a day?

Each has reported its use in percent every ten minutes for three days. They are simulated, so the
answer can be checked.
"""

from datetime import UTC, datetime

import numpy as np

import livefit

DAY = 86_400
FULL = 95
KINDS = ["flat", "filling", "cleaned and refilling", "one large copy", "already full", "silent"]


def simulate(now, seed=1):
    """The readings as (keys, times, used), and each disk's kind and whether it fills in a day."""
    random, days = np.random.default_rng(seed), np.linspace(-3, 0, 3 * 144 + 1)
    readings, kinds, fills = [], {}, {}
    for number in range(1000):
        key, kind = f"disk-{number:03}", KINDS[number % len(KINDS)]
        use, rate = np.full(len(days), random.uniform(20, 70)), 0.0
        if kind in ("filling", "cleaned and refilling"):
            rate = random.uniform(3, 12)
            use = FULL + rate * (days - random.uniform(0.05, 4))
        if kind == "cleaned and refilling":  # Until then it had room for less.
            cleaning = days < random.uniform(-2.5, -0.5)
            use[cleaning] += FULL - 1 - use[cleaning].max()
        if kind == "one large copy":  # Half of them are deleted again within minutes.
            start = random.integers(50, len(days) - 5)
            use[start : random.choice([start + 1, len(days)])] += 20
        if kind == "already full":
            use[:] = random.uniform(96, 99)
        heard = days <= (random.uniform(-2, -0.5) if kind == "silent" else 0)
        noisy = use + random.normal(0, 0.15, len(days))
        readings.append(([key] * heard.sum(), now + DAY * days[heard], noisy[heard]))
        kinds[key], fills[key] = kind, use[-1] + rate >= FULL
    keys, seconds, used = (np.concatenate(column) for column in zip(*readings, strict=True))
    return (keys, seconds.astype("datetime64[s]"), used), kinds, fills


def main(disks=None, seed=1):
    now = datetime.now(UTC).timestamp()
    readings, kinds, fills = simulate(now, seed)

    disks = livefit.Fleet(restart_after=3) if disks is None else disks
    disks.extend(*readings)
    table = disks.table(time_to=FULL, direction="up")
    silent = table.age > 3600
    urgent = ~silent & (table.reaches_at < now + DAY)

    print(f"{'':22}  disks  fill in a day  listed  silent")
    kind, truth = (np.array([known[key] for key in table.key]) for known in (kinds, fills))
    for name in KINDS:
        counts = [(flag & (kind == name)).sum() for flag in (True, truth, urgent, silent)]
        print("{:22}  {:5}  {:13}  {:6}  {:6}".format(name, *counts))
    found, false = urgent[truth].mean(), urgent[~truth].mean()
    print(f"\nListed {found:.1%} of those that fill, and {false:.1%} of the others.")
    print(f"\ndisk-002 is {disks['disk-002'].fit().time_to(FULL)}")
    return found, false, (silent == (kind == "silent")).all()


if __name__ == "__main__":
    main()
