// The address holds the whole view, down to the scroll position. Nothing else remembers any of it.

const SCROLL_PAUSE = 150;
let timer, isRestoring = true;

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function asHash(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

// A link to another list or stream. Only the time zone goes along.
export const linkTo = (fields) => asHash({ ...fields, zone: current().zone });

// A link to this view with some changes.
export const linkWith = (changes) => asHash({ ...current(), scroll: "", ...changes });

// Typing replaces the entry in the browser's history, so that Back does not go letter by letter.
export function change(changes, { replace = false } = {}) {
  noteScroll();
  const hash = asHash({ ...current(), ...changes });
  if (hash !== asHash(current())) history[replace ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new Event("viewchange"));
}

function noteScroll() {
  clearTimeout(timer);
  const scroll = String(Math.round(scrollY) || "");
  if (isRestoring || scroll === (current().scroll ?? "")) return;
  history.replaceState(null, "", asHash({ ...current(), scroll }));
}

// The page has its height only once the view has arrived.
export function restoreScroll() {
  if (isRestoring) scrollTo(0, Number(current().scroll) || 0);
  isRestoring = false;
}

history.scrollRestoration = "manual";
addEventListener("click", noteScroll, { capture: true });
addEventListener("scroll", () => {
  clearTimeout(timer);
  timer = setTimeout(noteScroll, SCROLL_PAUSE);
});
addEventListener("popstate", () => {
  isRestoring = true;
  dispatchEvent(new CustomEvent("viewchange", { detail: "navigated" }));
});
