"""The table of ratios, and the picture of cost against n."""

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from benchmarks.targets import TARGETS


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def table(results):
    rows = [["Work", "livefit", "Fastest peer", "Its time", "Ratio", "Target"]]
    for key, target in TARGETS.items():
        peers = dict(results.get(key, {}))
        ours = peers.pop("livefit", None)
        if ours and peers:
            peer = min(peers, key=peers.get)
            ratio = peers[peer] / ours
            shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.2f}"
            times = [duration(ours), peer, duration(peers[peer])]
            goal = f"{round(target.ratio, 2):g}" if target.ratio else ""
            rows.append([target.work, *times, shown, goal])
    return markdown(rows)


def markdown(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows)


def draw(costs, path):
    """`costs` maps (contender, n) to seconds."""
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for contender in dict.fromkeys(name for name, _ in costs):
        line = sorted((n, cost) for (name, n), cost in costs.items() if name == contender)
        width = 2.5 if contender == "livefit" else 1.2
        axes.loglog(*zip(*line, strict=True), marker="o", ms=4, lw=width, label=contender)
    axes.set(xlabel="points so far", title="One new point, the fit and a prediction interval")
    axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: duration(value)))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "livefit"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
