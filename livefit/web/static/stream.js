// One stream: its answer, its charts, what can be asked of it, and its fit.

import { change } from "./address.js";
import { draw } from "./chart.js";
import { $, badges, html, tell, update } from "./dom.js";
import { offer } from "./fields.js";
import { makePointable } from "./pointing.js";
import { forAddress, inZone, printed, sentence } from "./times.js";

const RANGES = { "1h": "Hour", "1d": "Day", "7d": "Week", "30d": "Month", "": "All" };
const MOST_MARKS = 6; // Of each kind, the newest are also listed.

export function showStream(stream, view) {
  const needs = stream.needs.filter(({ kind }) => kind !== "later");
  const isHeard = stream.seen && !needs.some(({ kind }) => kind === "silent");
  update($("badges"), badges(needs), isHeard && html("span", { class: "quiet" }, `Seen ${stream.seen}`));
  update($("answer"), sentence(stream.answer));
  tell("details", stream.details?.map((parts) => html("span", {}, sentence(parts), " ")));
  update($("notices"), stream.notices?.map((text) => html("p", { class: "notice" }, inZone(text))));
  $("fitted").hidden = !stream.n;
  if (!stream.n) return;
  showCharts(stream, view);
  showQuestions(stream);
  showFit(stream);
  showChecks(stream.checks);
}

function showCharts({ charts, along, held, change: { at }, events }, view) {
  const overTime = [charts.main, charts.past].find((chart) => chart?.takes_ranges);
  const chosen = view.start || view.end ? null : view.last ?? "";
  $("range").hidden = !overTime && chosen === "";
  update($("ranges"), Object.entries(RANGES).map(([last, text]) =>
    html("button", { value: last, "aria-pressed": String(last === chosen) }, text)));
  offer($("along"), along.choices, along.chosen);
  for (const name of ["past", "slopes"]) $(`${name}-card`).hidden = !charts[name];
  for (const [name, chart] of Object.entries(charts)) {
    const figure = $(`${name}-chart`);
    if (chart) makePointable(figure, draw(figure, { ...chart, compared: chart.takes_ranges ? at : null }), view.stream);
  }
  update($("legend"), legend(charts.main, view), held.length > 0 && html("span", {}, "With ", sentence(held)));
  $("comparing").hidden = !overTime && !events && !view.at;
  tell("events", events);
  update($("marks"), marks(overTime));
}

function legend({ history, points, fit, alarms, restarts, newest }, { level = 0.95 }) {
  const share = `${Number((100 * level).toPrecision(6))}%`;
  const [hasLine, hasBands] = [fit?.y, fit?.confidence[0]].map((values) => values?.some(Number.isFinite));
  const keys = {
    history: history && "Means",
    points: points.x.length && "Readings",
    fit: hasLine && (newest ? "Forecast" : "Fit"),
    confidence: hasBands && `${share} for the level`,
    prediction: hasBands && `${share} for a reading`,
    alarm: alarms.x.length && "Alarm",
    restart: restarts?.length && "Restart",
  };
  return Object.entries(keys).map(([kind, text]) => text && html("span", {}, html("i", { class: `key ${kind}` }), text));
}

function marks(chart) {
  if (!chart) return [];
  const alarms = chart.alarms.x.map((x) => ({ x, text: "Alarm" }));
  const restarts = chart.restarts.map((each) => ({ ...each, text: each.margin ? "Restart, about" : "Restart" }));
  return [...restarts.slice(-MOST_MARKS), ...alarms.slice(-MOST_MARKS)].sort((a, b) => b.x - a.x)
    .map(({ x, margin, text }) => html("li", { "data-key": `${text} ${x}` }, html("button", { value: x }, `${text} ${printed(x, margin)}`)));
}

function showQuestions({ fields, takes_limit, prediction, arrival, change: { sentences, problem } }) {
  $("asking").hidden = !fields.length;
  $("reaching").hidden = !takes_limit;
  update($("predictors"), fields.map(predictorField));
  tell("prediction", sentence(prediction));
  tell("arrival", sentence(arrival));
  tell("change", problem && inZone(problem), sentences.map((parts) => html("p", {}, sentence(parts))));
}

function predictorField({ field, name, is_time, levels, usual }, _, all) {
  const own = { id: field, "data-field": field };
  const control = levels.length
    ? html("select", { ...own, "data-chosen": usual }, levels.map((level) => html("option", { value: level }, level)))
    : html("input", { ...own, "data-time": is_time && "", placeholder: is_time ? printed(usual.time) : usual });
  return html("label", { class: "grows" }, all.length > 1 ? name : `Predict at ${is_time ? "a time" : name}`, control);
}

function showFit({ formula, coefficients: [heading, ...rows], remarks }) {
  update($("formula"), formula);
  const cell = (text, i) => html(i ? "td" : "th", { "data-label": i > 0 && heading[i] }, text);
  update(
    $("coefficients"),
    html("thead", {}, html("tr", {}, heading.map((text) => html("th", {}, text)))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map(cell)))),
  );
  update($("remarks"), remarks.map((text) => html("span", {}, text, " ")));
}

function showChecks(checks) {
  update($("checked"), checks?.rows ?? "No model checks: there is no sample of these rows");
  update($("verdicts"), checks?.verdicts.map(({ assumption, holds, text, evidence }) => {
    const [kind, mark] = holds === null ? ["unknown", "?"] : holds ? ["good", "✓"] : ["warn", "!"];
    return html("li", { class: kind, title: evidence }, html("b", {}, `${mark} ${assumption}`), `: ${inZone(text)}`);
  }));
  $("check-charts").hidden = !checks?.charts.residuals;
  for (const [id, chart] of Object.entries(checks?.charts ?? {})) draw($(id), chart);
}

$("ranges").onclick = ({ target }) => target.matches("button") && change({ last: target.value, start: "", end: "" });
$("marks").onclick = ({ target }) => target.matches("button") && change({ at: forAddress(target.value) });
