// The list of streams, of the whole server or of one fleet.

import { linkTo, linkWith } from "./address.js";
import { $, badges, count, html, svg, tell, update } from "./dom.js";
import { offer } from "./fields.js";
import { hasToken } from "./server.js";

const NEEDS = { past: "past a limit", due: "due within a week", alarming: "alarming", silent: "silent" };
const OLD_ORDER_SECONDS = 10;

export function showList(list, view) {
  const isEmpty = list.is_complete && !list.population && !view.fleet;
  $("welcome").hidden = !isEmpty;
  $("populated").hidden = isEmpty;
  tell("scope", list.prefix && `This token sees only the names that start with “${list.prefix}”.`);
  if (isEmpty) return showWelcome(list.prefix);
  update($("needs"), Object.entries(list.needs).map(([kind, number]) => tile(kind, number, view.only === kind)));
  tell("fleets", list.fleets.map((fleet) => fleetLink(fleet, view)));
  showPeers(list.peers, view);
  tell("list-notice", list.problem || (!list.is_complete && "Still looking through the streams, so some are missing."));
  update($("streams").tBodies[0], list.streams.map((stream) => row(stream, view)));
  showPages(list);
}

function showWelcome(prefix) {
  // Once it is encoded, a name has nothing that a shell would read.
  const name = encodeURIComponent(`${prefix}first`).replaceAll("'", "%27").replaceAll("%2F", "/");
  const address = new URL(`v1/streams/${name}/rows`, location.href).href.replaceAll("'", "%27");
  const token = hasToken() ? ' -H "Authorization: Bearer $TOKEN"' : "";
  const needs = hasToken() ? " Set TOKEN to a token that may write." : "";
  update($("invitation"), `Send a first reading, and it appears here.${needs}`);
  update($("curl"), `curl -g -H 'Content-Type: application/json'${token} -d 21.5 '${address}'`);
}

function tile(kind, number, isChosen) {
  const href = linkWith({ only: isChosen ? "" : kind, from: "" });
  const attributes = { href, class: number ? kind : "none", "aria-current": isChosen && "true" };
  return html("a", attributes, html("b", {}, count(number)), ` ${NEEDS[kind]}`);
}

function fleetLink({ name, members, needs }, { limit, direction }) {
  const worst = Object.keys(needs).find((kind) => needs[kind]);
  const size = html("span", { class: "quiet" }, `${count(members)} ${members === 1 ? "member" : "members"}`);
  const href = linkTo({ fleet: name, limit, direction });
  return html("a", { href, "data-key": name }, html("i", { class: `dot ${worst ?? "fine"}` }), html("b", {}, name), " ", size);
}

function showPeers(peers, view) {
  $("peers").hidden = !peers;
  if (!peers) return;
  offer($("term"), peers.terms, peers.term);
  update($("peers-sentence"), peers.sentence);
  update($("odd"), peers.members.map(({ name, slope, difference }) => html(
    "li",
    { "data-key": name },
    html("a", { href: linkTo({ stream: name }) }, ownName(name, view)),
    html("span", {}, slope, " ", html("span", { class: "quiet" }, `(${difference} against the usual)`)),
  )));
}

const ownName = (name, { fleet }) => (fleet && name.slice(fleet.length + 1)) || name;

function row(stream, view) {
  const typed = view.limit && !stream.has_limit ? { limit: view.limit, direction: view.direction ?? "up" } : {};
  const link = html("a", { href: linkTo({ stream: stream.name, ...typed }) }, ownName(stream.name, view));
  const path = stream.line.length > 0 && svg("path", { d: `M${stream.line.map(([x, y]) => `${x},${100 - y}`).join("L")}` });
  const line = svg("svg", { viewBox: "0 -8 100 116", preserveAspectRatio: "none", "aria-hidden": "true" }, path);
  const state = stream.n ? badges(stream.needs) : html("span", { class: "quiet" }, "No rows yet");
  const cells = { name: link, state, line, reading: stream.reading, trend: stream.trend, seen: stream.seen };
  const attributes = { "data-key": stream.name, class: stream.needs[0]?.kind };
  return html("tr", attributes, Object.entries(cells).map(([kind, content]) => html("td", { class: kind }, content)));
}

function showPages({ streams, offset, total, previous, next, last, order_age }) {
  const shown = `${count(offset + 1)} to ${count(offset + streams.length)} of ${count(total)}`;
  update($("count"), streams.length ? shown : "No stream matches.");
  tell("order-age", order_age > OLD_ORDER_SECONDS && `Put in order ${Math.round(order_age)} s ago.`);
  const starts = { First: previous && "", Previous: previous, Next: next, Last: last };
  tell("pages", (previous || next) && Object.entries(starts).map(([text, from]) =>
    html("a", { id: text.toLowerCase(), href: from !== null && linkWith({ from }) }, text)));
}
