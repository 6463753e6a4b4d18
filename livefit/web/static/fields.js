// Ties each element that has a data-field to the field of that name in the address.

import { change, current } from "./address.js";
import { html, update } from "./dom.js";
import { forAddress, parsed, printed } from "./times.js";

const TYPING_PAUSE = 250;
// A field that changes takes these others along, which would no longer fit.
const CLEARS = {
  search: ["from"], sort: ["from"], limit: ["from"], direction: ["from"], start: ["last"], end: ["last"],
};
let timer, pending = {};

function timeIn(element, text, utc) {
  return "time" in element.dataset ? parsed(text, utc) : NaN;
}

// What somebody is typing stays as it is, unless they have gone to another view.
export function showFields({ evenFocused = false } = {}) {
  if (evenFocused) pending = {};
  for (const element of document.querySelectorAll("[data-field]")) {
    const { field } = element.dataset;
    if (field in pending || (element === document.activeElement && !evenFocused)) continue;
    const text = current()[field] ?? "";
    const time = timeIn(element, text, true); // As the server reads an address that names no zone.
    const shown = Number.isNaN(time) ? text : printed(time);
    if (element.value !== shown) element.value = shown;
    if (element.selectedIndex < 0) element.value = element.dataset.chosen ?? "";
  }
}

// For a select whose options come from the server, which also says what is chosen by default.
export function offer(select, choices, chosen) {
  update(select, choices.map((choice) => html("option", { value: choice }, choice)));
  select.dataset.chosen = chosen;
  select.closest("label").hidden = choices.length < 2;
}

function commit(replace) {
  clearTimeout(timer);
  const changes = pending;
  pending = {};
  if (Object.keys(changes).length) change(changes, { replace });
}

addEventListener("input", ({ target }) => {
  const { field } = target.dataset;
  if (!field) return;
  const isChoice = target.tagName === "SELECT";
  const { value } = target;
  const time = timeIn(target, value);
  if (isChoice) commit(true);
  for (const other of CLEARS[field] ?? []) pending[other] = "";
  pending[field] = Number.isNaN(time) ? value : forAddress(time);
  clearTimeout(timer);
  if (isChoice) commit(false);
  else timer = setTimeout(commit, TYPING_PAUSE, true);
});
addEventListener("change", () => commit(true));
