// Prints and reads times, in the viewer's zone or in UTC. A time is in seconds since 1970.

import { current } from "./address.js";
import { html } from "./dom.js";

export const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const WRITTEN = /^(\d{4})-(\d\d)-(\d\d)(?:[T ]+(\d\d?)(?::(\d\d)(?::(\d\d(?:\.\d+)?))?)?)?\s*(Z|UTC|[+-]\d\d:\d\d)?$/i;
const IN_UTC = /\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d UTC|T\d\d:\d\d:\d\d(?:\.\d+)?Z)/g;

const isUtc = () => current().zone === "UTC";
export const localZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
export const zoneName = () => (isUtc() ? "UTC" : localZone());

// The year, the month from 0, the day, the hour, the minute and the second on the chosen clock.
export function partsOf(time) {
  const date = new Date(time * 1000);
  const get = isUtc() ? "getUTC" : "get";
  return ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds"].map((part) => date[get + part]());
}

export const fromParts = (parts, utc = isUtc()) => (utc ? Date.UTC(...parts) : new Date(...parts)) / 1000;

// No finer than the margin supports.
export function printed(time, margin = 0) {
  const step = margin >= 3 * HOUR && margin < 2 * DAY ? HOUR : 0;
  const [year, month, ...rest] = partsOf(step ? Math.round(time / step) * step : time);
  if (Number.isNaN(year)) return String(time);
  const [mm, dd, hour, minute, second] = [month + 1, ...rest].map((part) => String(part).padStart(2, "0"));
  const clock = margin >= 2 * DAY ? "" : ` ${hour}:${minute}${margin < MINUTE && rest.at(-1) ? `:${second}` : ""}`;
  return `${String(year).padStart(4, "0")}-${mm}-${dd}${clock}${isUtc() ? " UTC" : ""}`;
}

// Reads what `printed` prints, and ISO 8601. NaN for anything else.
export function parsed(text, utc = isUtc()) {
  const found = WRITTEN.exec(text.trim());
  if (!found) return NaN;
  const [year, month, day, hour, minute, second] = found.slice(1, 7).map((part) => Number(part ?? 0));
  const zone = found[7];
  const isDay = new Date(Date.UTC(year, month - 1, day)).getUTCMonth() === month - 1;
  if (!isDay || hour > 23 || minute > 59 || second >= 60) return NaN;
  const ahead = /\d/.test(zone) ? Number(`${zone[0]}1`) * (zone.slice(1, 3) * HOUR + zone.slice(4) * MINUTE) : 0;
  return fromParts([year, month - 1, day, hour, minute], Boolean(zone) || utc) + second - ahead;
}

// An address names its zone, so that a link means the same moment to everybody.
export const forAddress = (time) => new Date(time * 1000).toISOString().replace(".000", "");

// The server's sentences are lists of texts and moments.
export const sentence = (parts) =>
  parts.map((part) => (part.time === undefined ? part : html("time", {}, printed(part.time, part.margin))));

// Its refusals and verdicts are plain text, with times in UTC.
export const inZone = (text) => text.replace(IN_UTC, (time) => printed(parsed(time)));
