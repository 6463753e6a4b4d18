// Asks for the view in the address again and again, at the pace that the server sets.

import { current, linkTo, restoreScroll } from "./address.js";
import { $, html, tell, update } from "./dom.js";
import { showFields } from "./fields.js";
import { showList } from "./list.js";
import { ask, hasToken, setToken } from "./server.js";
import { showStream } from "./stream.js";
import { inZone, localZone } from "./times.js";

const RETRY_SECONDS = 1;
let timer, asking, shown, redraw;

function showPlace({ stream, fleet }, ownFleet) {
  const name = stream ?? fleet;
  const step = (text, fields) => html("a", { href: linkTo(fields) }, text);
  tell("trail", name !== undefined && step("All streams", {}), ownFleet && step(ownFleet, { fleet: ownFleet }));
  tell("name", name);
  $("home").href = linkTo({});
  document.title = name ? `${name} · livefit` : "livefit";
}

function showMain(id) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== id;
  if (id !== "stream") update($("badges"));
}

function showConnection(reply) {
  document.body.classList.toggle("disconnected", !reply);
  const state = reply?.answer ? "Live" : reply ? "Connected" : "Disconnected. Trying again…";
  update($("connection"), state);
}

function showRefusal({ status, message }) {
  const isFirstVisit = status === 401 && !hasToken();
  tell("problem", !isFirstVisit && message && inZone(message[0].toUpperCase() + message.slice(1)));
  update($("token-label"), hasToken() ? "Enter another token" : "This server needs a token");
  $("sign-in").hidden = ![401, 403].includes(status);
  $("sign-out").hidden = !hasToken();
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const { scroll, zone, ...view } = current();
  const kind = view.stream === undefined ? "list" : "stream";
  const reply = await ask(kind === "list" ? "page/streams" : "page/view", view, signal);
  if (signal.aborted) return;
  if (!document.hidden && reply?.status !== 401) {
    timer = setTimeout(refresh, 1000 * (reply?.answer?.again ?? RETRY_SECONDS));
  }
  showConnection(reply);
  // The last figures stay up without a connection, but never under another stream's name.
  const place = JSON.stringify([view.stream, view.fleet]);
  if (!reply && place === shown) return;
  shown = place;
  redraw = () => show(view, kind, reply ?? {});
  redraw();
  if (reply?.answer) restoreScroll();
}

function show(view, kind, reply) {
  showRefusal(reply);
  showPlace(view, reply.answer?.fleet);
  showMain(reply.answer && kind);
  if (reply.answer) (kind === "list" ? showList : showStream)(reply.answer, view);
  showFields();
}

addEventListener("viewchange", ({ detail }) => {
  // A selection holds its text still, which is right only while the view stays the same.
  if (!document.activeElement.matches("input")) getSelection().removeAllRanges();
  showFields({ evenFocused: detail === "navigated" });
  refresh();
});
addEventListener("resize", () => redraw?.());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
$("sign-out").onclick = () => {
  setToken("");
  location.reload(); // So that nothing of what the token showed stays behind.
};
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("token").value);
  $("token").value = "";
  refresh();
};
if (localZone() !== "UTC") $("zone").options[0].text = localZone().split("/").at(-1).replaceAll("_", " ");
showFields();
refresh();
