// Draws a chart into a figure. The numbers all come from the server, and null is a gap.

import { datesText, extent, numberTicks, scale, timeTicks } from "./axes.js";
import { html, svg } from "./dom.js";
import { HOUR, printed, zoneName } from "./times.js";

const MARGIN = { right: 8, top: 22, bottom: 38 };
const LETTER = 7.5;
const LEAST_SIZE = 150; // A figure has next to no size for a moment while the window is resized.
const [SLIVER, FARTHEST_LIMIT] = [0.01, 3]; // As shares of what is drawn.
const [FEW_POINTS, FEW_MEANS] = [80, 30];

const widest = (ticks) => LETTER * Math.max(1, ...ticks.map(([, text]) => text.length));

function xExtent({ history, points, fit, periods, levels, is_dated, range = [] }) {
  if (levels?.length) return [-0.5, levels.length - 0.5];
  const [low, high] = extent(history?.x, points?.x, fit?.x, periods?.first, periods?.last);
  const found = is_dated && low === high ? [low - HOUR, high + HOUR] : [low, high];
  return found.map((end, i) => (Number.isFinite(range[i]) ? range[i] : end));
}

// A sliver of a period, as between two restarts, can have any slope.
function usualSlopes({ first, last, y }) {
  const long = y.filter((_, i) => last[i] - first[i] >= SLIVER * (last.at(-1) - first[0]));
  return [0, long.length > 1 ? long : y];
}

// A wide band or a far limit may add only so much, or it would flatten the readings.
function yExtent({ history, points, fit, periods, alarms, limits = [] }) {
  const own = extent(history?.y, points?.y, alarms?.y, fit?.y, periods && usualSlopes(periods));
  const isFlat = own[1] - own[0] <= 1e-9 * Math.abs(own[1]);
  const isNear = (y) => isFlat || Math.max(own[0] - y, y - own[1]) <= FARTHEST_LIMIT * (own[1] - own[0]);
  const [low, high] = extent(own, limits.map(({ y }) => y).filter(isNear));
  const [least, most] = extent(low, high, history?.low, history?.high, fit?.prediction, periods?.lower, periods?.upper);
  const room = (high - low) * (history || periods ? 0.15 : 1) || Infinity;
  return [Math.max(least, low - room), Math.min(most, high + room)];
}

function xTicks(chart, x, width) {
  if (!chart.levels?.length) {
    const ticks = chart.is_dated ? timeTicks : numberTicks;
    const letters = Math.max(widest(ticks(x, 5)), chart.is_dated ? 6 * LETTER : 0);
    return ticks(x, Math.min(Math.max(Math.floor(width / (letters + 12)), 2), 12));
  }
  const every = Math.ceil((chart.levels.length * 9 * LETTER) / width);
  const letters = Math.floor((every * width) / chart.levels.length / LETTER) - 1;
  const short = (text) => (text.length > letters ? `${text.slice(0, letters - 1)}…` : text);
  return chart.levels.map((level, i) => [i, short(level)]).filter(([i]) => i % every === 0);
}

// Returns the chart with its scales and its frame, for whoever reads values from it.
export function draw(figure, chart) {
  const canvas = figure.querySelector(".canvas") ?? figure.appendChild(html("div", { class: "canvas" }));
  const box = canvas.getBoundingClientRect();
  const [width, height] = [box.width, box.height].map((size) => Math.max(size, LEAST_SIZE));
  const [right, top, bottom] = [width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const y = scale(yExtent(chart), bottom, top, 0.05);
  const yTicks = numberTicks(y, Math.round((bottom - top) / 34));
  const left = 8 + widest(yTicks);
  const x = scale(xExtent(chart), left, right, chart.takes_ranges ? 0.005 : 0.03);
  const frame = { x: left, y: top, width: right - left, height: bottom - top };
  const label = (attributes, text) => svg("text", { "text-anchor": "middle", ...attributes }, text);
  const within = (place, text) => Math.min(place, width - (LETTER * text.length) / 2);
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": figure.ariaLabel },
    yTicks.map(([value, text]) => [
      svg("path", { class: chart.periods && !value ? "zero" : "grid", d: `M${left},${y.place(value)}H${right}` }),
      label({ x: left - 6, y: y.place(value) + 4, "text-anchor": "end" }, text),
    ]),
    xTicks(chart, x, frame.width).map(([value, text]) => [
      svg("path", { class: "zero", d: `M${x.place(value)},${bottom}v4` }),
      label({ class: "tick", x: within(x.place(value), text), y: bottom + 17 }, text),
    ]),
    label({ x: (left + right) / 2, y: height - 4 }, chart.is_dated ? `${datesText(x)}, ${zoneName()}` : chart.x_name),
    label({ x: 0, y: 12, "text-anchor": "start" }, chart.y_name),
    // An inner svg cuts off whatever lies outside the frame.
    svg("svg", { ...frame, class: "plot", viewBox: Object.values(frame).join(" ") }, layers(chart, x, y)),
  );
  if (!picture.isEqualNode(canvas.firstChild)) canvas.replaceChildren(picture);
  return { chart, x, y, frame };
}

function layers({ history, points, fit, periods, alarms, restarts = [], limits = [], newest, compared, levels }, x, y) {
  const at = (across, up) => `${x.place(across).toFixed(1)},${y.place(up).toFixed(1)}`;
  const path = (kind, d, ...children) => d && svg("path", { class: kind, d }, children);
  const line = (xs, ys) => runs(xs, ys).map((run) => `M${run.map((i) => at(xs[i], ys[i])).join("L")}h0`).join("");
  const dots = (xs, ys) => runs(xs, ys).flat().map((i) => `M${at(xs[i], ys[i])}h0`).join("");
  const area = (xs, lower, upper) => runs(xs, lower, upper).map((run) =>
    `M${[...run.map((i) => at(xs[i], lower[i])), ...run.reverse().map((i) => at(xs[i], upper[i]))].join("L")}Z`).join("");
  const upright = (kind, across, ...children) => path(kind, `M${at(across, y.low)}L${at(across, y.high)}`, children);
  // Periods and the levels of a category are flat steps, with a gap after each.
  const flat = (values) => values?.flatMap((value) => [value, value, null]);
  const ends = (firsts, lasts) => firsts.flatMap((first, i) => [first, lasts[i], null]);
  const steps = periods && ends(periods.first, periods.last);
  const along = fit && (levels?.length ? ends(fit.x.map((i) => i - 0.3), fit.x.map((i) => i + 0.3)) : fit.x);
  const shaped = levels?.length ? flat : (values) => values;
  return [
    newest && path("ahead", area([newest, x.high], [y.low, y.low], [y.high, y.high])),
    history && path("spread", area(history.x, history.low, history.high)),
    ["prediction", "confidence"].map((kind) => fit?.[kind] && path(kind, area(along, ...fit[kind].map(shaped)))),
    points && path(`points${points.x.length < FEW_POINTS ? " few" : ""}${history ? " faint" : ""}`, dots(points.x, points.y)),
    periods && [path("spread", area(steps, flat(periods.lower), flat(periods.upper))), path("history slope", line(steps, flat(periods.y)))],
    fit && path("fit", line(along, shaped(fit.y))),
    history && path("history", line(history.x, history.y)),
    history?.x.length < FEW_MEANS && path("history means", dots(history.x, history.y)),
    limits.map((limit, i) => [path("limit", line([x.low, x.high], [limit.y, limit.y])), limitLabel(limit, i, limits, x, y)]),
    restarts.map((each) => upright("restart", each.x, svg("title", {}, `Restart ${printed(each.x, each.margin)}`))),
    compared && upright("compared", compared),
    alarms?.x.map((across, i) => svg("circle", { class: "alarm", cx: x.place(across), cy: y.place(alarms.y[i]), r: 4.5 })),
  ];
}

// A limit beyond the frame is named at its edge. Labels that would collide stand side by side.
function limitLabel(limit, i, limits, x, y) {
  const height = (each) => y.place(Math.min(Math.max(each.y, y.low), y.high)) + (each.y > (y.low + y.high) / 2 ? 15 : -6);
  const before = limits.slice(0, i).filter((other) => Math.abs(height(other) - height(limit)) < 14);
  const indent = before.reduce((sum, { text }) => sum + LETTER * (text.length + 3), 6);
  const arrow = limit.y > y.high ? " ↑" : limit.y < y.low ? " ↓" : "";
  return svg("text", { class: "limit", x: x.place(x.low) + indent, y: height(limit) }, limit.text + arrow);
}

// The positions between the gaps of these columns.
function runs(...columns) {
  const found = [[]];
  columns[0].forEach((_, i) => (columns.some((column) => column[i] === null) ? found.push([]) : found.at(-1).push(i)));
  return found.filter((run) => run.length);
}
