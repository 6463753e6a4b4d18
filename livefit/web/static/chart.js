// Draws points, a line and bands into an SVG element. The numbers all come from the server.

const MARGIN = { right: 10, top: 8, bottom: 36 };
const LETTER = 7.5;
const TIME_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10800, 21600, 43200]
  .concat([1, 2, 7, 14, 30, 91, 182, 365.25].map((days) => days * 86400));

function shape(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
}

function scale(columns, from, to) {
  const values = columns.flat().filter(Number.isFinite);
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const spare = (most - least) * 0.03 || Math.abs(most) * 1e-3 || 1;
  const [low, high] = [least - spare, most + spare];
  // An unbounded band runs to the edge.
  const place = (value) => from + (Math.min(Math.max(Number(value), low), high) - low) / (high - low) * (to - from);
  return { low, high, place };
}

function ticks({ low, high }, count, dated) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  const step = (dated && TIME_STEPS.find((size) => size >= rough)) || round;
  const first = Math.ceil(low / step);
  const values = Array.from({ length: count + 1 }, (_, i) => (first + i) * step);
  return values.filter((value) => value <= high).map((value) => [value, tickText(value, step, dated)]);
}

function tickText(value, step, dated) {
  const moment = dated && new Date(value * 1000).toJSON()?.replace("T", " ");
  if (moment) return moment.slice(...(step < 60 ? [11, 19] : step < 86400 ? [5, 16] : [0, 10]));
  const number = Number(value.toPrecision(12));
  const brief = number.toExponential();
  return String(number).length > 7 && brief.length < String(number).length ? brief : String(number);
}

const widest = (marks) => LETTER * Math.max(1, ...marks.map(([, text]) => text.length));

export function draw(svg, { points, line, bands = {}, x_name, y_name, dated = false }) {
  svg.replaceChildren();
  const { width, height } = svg.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const y = scale([points[1], line[1], ...Object.values(bands).flat()], bottom, MARGIN.top);
  const yTicks = ticks(y, Math.round(height / 36), false);
  const left = 24 + widest(yTicks);
  const x = scale([points[0], line[0]], left, right);
  const room = (right - left) / (widest(ticks(x, 5, dated)) + 16);
  const places = (xs, ys) => xs.flatMap((value, i) =>
    value === null || ys[i] === null ? [] : [`${x.place(value).toFixed(1)},${y.place(ys[i]).toFixed(1)}`]);
  const path = (kind, steps, joint) => steps.length && shape(svg, "path", { class: kind, d: `M${steps.join(joint)}h0` });

  for (const [value, text] of yTicks) {
    shape(svg, "path", { class: "grid", d: `M${left},${y.place(value)}H${right}` });
    shape(svg, "text", { x: left - 5, y: y.place(value) + 4, "text-anchor": "end" }, text);
  }
  for (const [value, text] of ticks(x, Math.min(Math.max(Math.floor(room), 1), 10), dated)) {
    shape(svg, "text", { x: x.place(value), y: bottom + 15, "text-anchor": "middle" }, text);
  }
  shape(svg, "text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, x_name);
  shape(svg, "text", { transform: `translate(10 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, y_name);
  for (const [kind, [lower, upper]] of Object.entries(bands)) {
    path(kind, [...places(line[0], lower), ...places(line[0], upper).reverse()], "L");
  }
  path(points[0].length < 80 ? "points few" : "points", places(...points), "h0M");
  path("line", places(...line), "L");
}
