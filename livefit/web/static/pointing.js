// Reading a chart with the mouse, a finger or the arrow keys, and dragging a range in it.

import { change } from "./address.js";
import { numberText } from "./axes.js";
import { count, html, svg, update } from "./dom.js";
import { forAddress, printed } from "./times.js";

const LEAST_DRAG = 12;
const MARK_REACH = 8; // A mark wins over a reading that is up to so many pixels nearer.
const pointers = new WeakMap();

// Call it after each drawing. What is pointed at outlasts that, unless the subject is another.
export function makePointable(figure, drawing, subject) {
  if (!pointers.has(figure)) pointers.set(figure, new Pointer(figure));
  pointers.get(figure).follow(drawing, subject);
}

// All that can be pointed at, each with what to say of it.
function targetsOf({ chart: { history, points, fit, periods, alarms, restarts = [], newest }, y: { low, high } }) {
  const text = (value) => (Number.isFinite(value) ? numberText(value, (high - low) / 500) : "unbounded");
  const ends = (lower, upper) => (lower === null ? "" : ` (${text(lower)} to ${text(upper)})`);
  const each = (series, say, isMark = false) => series?.x.map((x, i) => ({ x, y: series.y[i], isMark, say: () => say(series.y[i], i) })) ?? [];
  const middles = periods && { x: periods.first.map((first, i) => (first + periods.last[i]) / 2), y: periods.y };
  const fitted = (value, i) => `${newest && fit.x[i] >= newest ? "forecast" : "fit"} ${text(value)}`;
  return [
    ...each(alarms, (value) => `alarm, ${text(value)}`, true),
    ...restarts.map(({ x, margin }) => ({ x, isMark: true, say: () => (margin ? "a restart, about here" : "restart") })),
    ...each(points, text),
    ...each(history, (value, i) => (history.rows[i] > 1 ? `${text(value)}, the mean of ${count(history.rows[i])} rows` : text(value))),
    ...each(fit, (value, i) => fitted(value, i) + ends(...fit.confidence.map((end) => end[i]))),
    ...each(middles, (value, i) => `slope ${text(value)}${ends(periods.lower[i], periods.upper[i])}`),
  ].filter(({ x, y }) => x !== null && y !== null);
}

class Pointer {
  constructor(figure) {
    this.canvas = figure.querySelector(".canvas");
    this.caption = figure.appendChild(html("figcaption"));
    this.canvas.tabIndex = 0;
    this.canvas.onpointerdown = (event) => this.press(event);
    this.canvas.onpointermove = (event) => this.move(event);
    this.canvas.onpointerup = (event) => this.release(event);
    this.canvas.onpointercancel = this.canvas.onpointerleave = () => this.leave();
    this.canvas.onkeydown = (event) => this.key(event);
    this.caption.onclick = ({ target }) => target.matches("button") && this.compare();
  }

  follow(drawing, subject) {
    Object.assign(this, drawing);
    this.targets = targetsOf(drawing).filter(({ x }) => x >= this.x.low && x <= this.x.high);
    const isGone = subject !== this.subject || !(this.target?.x >= this.x.low && this.target.x <= this.x.high);
    const isSame = ({ x, isMark }) => x === this.target.x && isMark === this.target.isMark;
    if (isGone) Object.assign(this, { target: null, isPinned: false });
    else this.target = this.targets.find((each) => isSame(each) && each.y === this.target.y) ?? this.target;
    this.subject = subject;
    this.show();
  }

  pixel({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [Math.min(Math.max(clientX - left, this.frame.x), this.frame.x + this.frame.width), clientY - top];
  }

  // Height counts for less, so that a pointer anywhere above a time finds it.
  nearest([across, up]) {
    const distance = ({ x, y, isMark }) =>
      Math.hypot(this.x.place(x) - across, y === undefined ? 0 : (this.y.place(y) - up) / 4) - MARK_REACH * isMark;
    return this.targets.reduce((best, each) => (distance(each) < distance(best) ? each : best), this.targets[0]);
  }

  press(event) {
    if (event.button) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.dragged = [this.pixel(event)[0], this.pixel(event)[0]];
  }

  get isDragging() {
    return this.chart.takes_ranges && this.dragged && Math.abs(this.dragged[1] - this.dragged[0]) >= LEAST_DRAG;
  }

  move(event) {
    if (this.dragged) this.dragged[1] = this.pixel(event)[0];
    if (!this.isPinned) this.target = this.nearest(this.pixel(event));
    this.show();
  }

  release(event) {
    if (this.isDragging) {
      const [start, end] = this.dragged.map(this.x.valueAt).sort((a, b) => a - b);
      change({ start: forAddress(Math.floor(start)), end: forAddress(Math.ceil(end)), last: "" });
      Object.assign(this, { target: null, isPinned: false });
    } else if (this.dragged) {
      const target = this.nearest(this.pixel(event));
      Object.assign(this, { target, isPinned: !this.isPinned || event.pointerType !== "mouse" });
    }
    this.dragged = null;
    this.show();
  }

  leave() {
    this.dragged = null;
    if (!this.isPinned) this.target = null;
    this.show();
  }

  key(event) {
    const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") Object.assign(this, { target: null, isPinned: false });
    if (way && !event.altKey) {
      event.preventDefault();
      const from = this.target ? way * this.x.place(this.target.x) + (event.shiftKey ? 40 : 3) : -Infinity;
      const ahead = this.targets.filter(({ x }) => way * this.x.place(x) > from).sort((a, b) => way * (a.x - b.x));
      Object.assign(this, { target: ahead[0] ?? this.target, isPinned: true });
    }
    this.show();
  }

  compare() {
    change({ at: forAddress(Math.floor(this.target.x)) });
    document.getElementById("comparing").scrollIntoView({ block: "nearest" });
  }

  describe(x) {
    const step = (this.x.high - this.x.low) / 1000;
    if (this.chart.is_dated) return printed(x, Math.min(step, 3600));
    return `${this.chart.x_name} ${this.chart.levels?.[x] ?? numberText(x, step)}`;
  }

  show() {
    const { target, frame, chart } = this;
    const plot = this.canvas.querySelector(".plot");
    plot.querySelector(".cursor")?.remove();
    if (this.isDragging) {
      const [from, to] = this.dragged.toSorted((a, b) => a - b);
      plot.append(svg("rect", { ...frame, class: "cursor dragged", x: from, width: to - from }));
      return update(this.caption, html("span", {}, [from, to].map((end) => this.describe(this.x.valueAt(end))).join(" to ")));
    }
    if (!target) {
      const hint = `Point to read a value${chart.takes_ranges ? ", or drag a range" : ""}.`;
      return update(this.caption, html("span", { class: "quiet" }, hint));
    }
    const across = this.x.place(target.x);
    const dot = target.y !== undefined && svg("circle", { cx: across, cy: this.y.place(target.y), r: 4 });
    plot.append(svg("g", { class: "cursor" }, svg("path", { d: `M${across},${frame.y}v${frame.height}` }), dot));
    const canCompare = this.isPinned && chart.takes_ranges && !(chart.newest && target.x >= chart.newest);
    const said = html("span", {}, `${this.describe(target.x)}: `, html("b", {}, target.say()));
    return update(this.caption, said, canCompare && html("button", {}, "Compare both sides"));
  }
}
