// Asks the server again and again, at the pace that it sets. Text only ever goes in as text.

import { draw } from "./chart.js";

const PAGE = 50;
const SILENT_SECONDS = 60;
const SILENT_PACES = 10;
const UNITS = [["y", 31557600], ["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

const $ = (id) => document.getElementById(id);
const list = { sort: "name", descending: false, offset: 0 };
let timer, asking;

function make(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function tell(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

function row(tag, cells) {
  const tr = make("tr");
  for (const cell of cells) tr.appendChild(make(tag)).append(cell);
  return tr;
}

// Rebuilding what has not changed would swallow clicks and selections.
function update(parent, children) {
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.tagName === "TR") update(old, [...child.children]);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const figure = (value) => value === null ? "–" : String(Number(Number(value).toPrecision(4)));
const count = (value) => value === null ? "–" : value.toLocaleString("en");

function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? UNITS.at(-1);
  return `${Math.floor(seconds / size)} ${unit}`;
}

function ago(seen, now) {
  return seen === null ? "–" : `${duration(Math.abs(now - seen))} ${seen > now + 1 ? "ahead" : "ago"}`;
}

function showList({ streams, total, offset, now }) {
  update($("streams").tBodies[0], streams.map((each) => {
    const link = Object.assign(make("a", each.name), { href: `#${new URLSearchParams({ stream: each.name })}` });
    return row("td", [link, count(each.n), figure(each.slope), figure(each.r2), count(each.alarms), ago(each.seen, now)]);
  }));
  $("count").textContent = total ? `${count(offset + 1)} to ${count(offset + streams.length)} of ${count(total)}` : "";
  $("previous").disabled = !offset;
  $("next").disabled = offset + PAGE >= total || offset < list.offset;
  const advice = "No streams yet. Try: echo 1,2 | livefit push first -x 1 -y 2";
  tell("no-streams", total ? "" : $("search").value ? "No stream matches." : advice);
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = list.descending ? "descending" : "ascending";
    button.parentNode.ariaSort = button.dataset.sort === list.sort ? order : null;
  }
}

function badges(view) {
  const age = view.now - view.seen;
  const silent = view.seen !== null && age > Math.max(SILENT_SECONDS, SILENT_PACES * view.pace);
  return [
    [true, `${count(view.n)} rows`],
    [view.seen !== null, silent ? `Silent for ${duration(age)}` : `Seen ${ago(view.seen, view.now)}`, silent],
    [view.alarms !== null, `Alarms: ${count(view.alarms)}`],
    [view.alarm_run, `Alarming now: ${view.alarm_run} in a row`, true],
    [view.restarts !== null, `Restarts: ${count(view.restarts)}`],
  ].filter(([shown]) => shown).map(([, text, warns]) => make("span", text, warns ? "badge warn" : "badge"));
}

function showChecks(checks, n) {
  const none = n ? "No model checks: this stream keeps no sample of its rows." : "No model checks yet.";
  $("checked").textContent = checks?.rows ?? none;
  update($("verdicts"), (checks?.verdicts ?? []).map(({ assumption, holds, text, evidence }) => {
    const item = Object.assign(make("li", "", holds === null ? "" : holds ? "good" : "warn"), { title: evidence });
    item.append(make("b", `${holds === null ? "?" : holds ? "✓" : "!"} ${assumption}`), `: ${text}`);
    return item;
  }));
  $("check-plots").hidden = !checks?.quantiles[0].length;
  if ($("check-plots").hidden) return;
  const { residuals, quantiles } = checks;
  const level = [residuals[0], residuals[0].map(() => 0)];
  draw($("residuals"), { points: residuals, line: level, x_name: "fitted value", y_name: "residual" });
  draw($("quantiles"), { points: quantiles, line: [quantiles[0], quantiles[0]], x_name: "normal quantile", y_name: "standardised residual" });
}

function showStream(view) {
  $("formula").textContent = view.formula;
  update($("badges"), badges(view));
  const missing = view.status === "ok" ? "" : `Some figures are undefined: ${view.status}.`;
  tell("state", view.n ? [missing, view.refused].join(" ").trim() : "This stream is empty. Its fit appears with its first rows.");
  draw($("fit"), view.chart ?? { points: [[], []], line: [[], []], x_name: "", y_name: "" });
  const [head, ...body] = view.coefficients;
  update($("coefficients"), [row("th", head), ...body.map((cells) => row("td", cells))]);
  $("notes").textContent = view.remarks.join("\n");
  tell("prediction", view.prediction);
  tell("forecast", view.forecast);
  showChecks(view.checks, view.n);
}

function question(stream) {
  if (stream === null) return `page/streams?${new URLSearchParams({ ...list, search: $("search").value })}`;
  const chosen = ["inference", "level", "x", "y", "direction"].map((id) => [id, $(id).value]);
  return `page/view?${new URLSearchParams([["stream", stream], ...chosen])}`;
}

function setConnected(connected) {
  document.body.classList.toggle("disconnected", !connected);
  $("connection").textContent = connected ? "Live" : "Disconnected. Trying again…";
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const stream = new URLSearchParams(location.hash.slice(1)).get("stream");
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  let response, answer;
  try {
    response = await fetch(question(stream), { headers, signal: AbortSignal.any([signal, AbortSignal.timeout(10000)]) });
    answer = await response.json();
  } catch {
    answer = null;
  }
  if (signal.aborted) return;
  if (!document.hidden) timer = setTimeout(refresh, 1000 * (answer?.again ?? 1));
  setConnected(answer !== null);
  if (answer === null) return;

  const locked = response.status === 401;
  $("sign-in").hidden = !locked;
  tell("problem", response.ok || (locked && !sessionStorage.token) ? "" : answer.message);
  $("list").hidden = stream !== null || !response.ok;
  $("stream").hidden = stream === null || locked;
  $("found").hidden = !response.ok;
  $("name").textContent = stream;
  document.title = stream === null ? "livefit" : `${stream} · livefit`;
  if (response.ok) (stream === null ? showList : showStream)(answer);
  if (locked) clearTimeout(timer);
}

function relist(changes) {
  Object.assign(list, { offset: 0 }, changes);
  refresh();
}

for (const button of document.querySelectorAll("[data-sort]")) {
  const { sort } = button.dataset;
  button.onclick = () => relist({ sort, descending: sort === list.sort ? !list.descending : sort !== "name" });
}
$("search").oninput = () => relist({});
$("previous").onclick = () => relist({ offset: Math.max(list.offset - PAGE, 0) });
$("next").onclick = () => relist({ offset: list.offset + PAGE });
$("stream").oninput = window.onhashchange = document.onvisibilitychange = refresh;
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("token").value.trim().replace(/[^ -~]/g, "?");
  refresh();
};
refresh();
