// Scales and their ticks, for numbers and for times.

import { DAY, HOUR, MINUTE, fromParts, partsOf } from "./times.js";

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
// The length of each part of a date, and the numbers of it that make a round step.
const CALENDAR = [
  [365.25 * DAY, [1, 2, 5, 10, 20, 50, 100, 500, 1000]], [30.44 * DAY, [1, 2, 3, 6]], [DAY, [1, 2, 3, 7, 14]],
  [HOUR, [1, 2, 3, 6, 12]], [MINUTE, [1, 2, 5, 10, 15, 30]], [1, [1, 2, 5, 10, 15, 30]],
];
const [YEAR_PART, MONTH_PART, DAY_PART, , MINUTE_PART] = CALENDAR.keys();
const STEPS = CALENDAR.flatMap(([length, counts], part) => counts.map((count) => ({ part, count, length: length * count })))
  .sort((a, b) => a.length - b.length);
const SUFFIXES = [[1e12, "T"], [1e9, "G"], [1e6, "M"]];

export function extent(...columns) {
  const values = columns.flat(Infinity).filter(Number.isFinite);
  return values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
}

export function scale([least, most], from, to, spare) {
  const room = (most - least) * spare || (most === least ? Math.abs(most) * 1e-3 || 1 : 0);
  const [low, high] = [least - room, most + room];
  // An unbounded band runs far beyond the edge, where it is cut off.
  const place = (value) => from + Math.min(Math.max((Number(value) - low) / (high - low), -50), 50) * (to - from);
  return { low, high, place, valueAt: (pixel) => low + ((pixel - from) / (to - from)) * (high - low) };
}

// With the digits that tell it from a value one step away.
export function numberText(value, step) {
  const digits = Math.floor(Math.log10(Math.abs(value) || step)) - Math.floor(Math.log10(step)) + 1;
  const rounded = Math.abs(value) < step / 2 ? 0 : Number(value.toPrecision(Math.min(Math.max(digits, 1), 15)));
  const size = Math.abs(rounded);
  if (size >= 1e15 || (size && size < 1e-4)) return rounded.toExponential().replace("+", "");
  const [unit, suffix] = SUFFIXES.find(([least]) => size >= least) ?? [1, ""];
  return (rounded / unit).toLocaleString("en", { maximumSignificantDigits: 15 }) + suffix;
}

export function numberTicks({ low, high }, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size * most >= high - low) ?? 10 * power;
  const values = Array.from({ length: most + 1 }, (_, i) => (Math.ceil(low / step) + i) * step);
  return values.filter((value) => value <= high).map((value) => [value, numberText(value, step)]);
}

// Steps follow the calendar of the chosen zone, so that a day starts at its midnight.
export function timeTicks({ low, high }, most) {
  const step = STEPS.find(({ length }) => length * most >= high - low);
  if (!step) return numberTicks({ low, high }, most);
  const { part, count } = step;
  const start = partsOf(low).map((value, i) => (i <= part ? value : Number(i === DAY_PART)));
  if (part !== DAY_PART) start[part] -= start[part] % count;
  const times = Array.from({ length: most + 3 }, (_, i) => fromParts(start.with(part, start[part] + i * count)));
  return [...new Set(times)].filter((time) => time >= low && time <= high).map((time) => [time, timeText(time, part)]);
}

function timeText(time, part) {
  const [year, month, day, ...clock] = partsOf(time);
  if (part === YEAR_PART || (part === MONTH_PART && !month)) return String(year);
  if (part === MONTH_PART) return MONTHS[month];
  if (part === DAY_PART || !clock.some(Boolean)) return `${day} ${MONTHS[month]}`;
  return clock.slice(0, part > MINUTE_PART ? 3 : 2).map((value) => String(value).padStart(2, "0")).join(":");
}

// What the ticks leave out: the day if they show only the clock, and else the year.
export function datesText({ low, high }) {
  const [first, last] = [low, high].map(partsOf).map(([year, month, day]) =>
    (high - low < 3 * DAY ? `${day} ${MONTHS[month]} ${year}` : String(year)));
  return first === last ? first : `${first} to ${last}`;
}
