// Builds elements and brings the page up to date. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const keyOf = (node, i) => `${node.nodeName} ${node.dataset?.key === undefined ? i : `=${node.dataset.key}`}`;

// Replacing nodes would lose the selection, the focus and any click that is under way. So the old
// ones stay and take on what differs. Children with a data-key are followed when they move.
export function update(parent, ...children) {
  const wanted = [...html("div", {}, children).childNodes];
  const old = new Map([...parent.childNodes].map((node, i) => [keyOf(node, i), node]));
  const nodes = wanted.map((node, i) => {
    const kept = old.get(keyOf(node, i));
    return kept ? takeOn(kept, node) : node;
  });
  const present = [...parent.childNodes];
  if (nodes.length === present.length && nodes.every((node, i) => node === present[i])) return;
  if (present.some(isSelected)) return;
  present.filter((node) => !nodes.includes(node)).forEach((node) => node.remove());
  // Moving a node blurs it, so the others move around the one that has the focus.
  const focused = nodes.findIndex((node) => node.contains(document.activeElement));
  if (focused < 0) return parent.append(...nodes);
  nodes[focused].before(...nodes.slice(0, focused));
  nodes[focused].after(...nodes.slice(focused + 1));
}

function takeOn(old, node) {
  if (old.isEqualNode(node)) return old;
  if (old.nodeType === Node.TEXT_NODE) {
    if (!isSelected(old)) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  update(old, [...node.childNodes]);
  return old;
}

// Shows the element only if there is something to say.
export function tell(id, ...children) {
  update($(id), children);
  $(id).hidden = !$(id).hasChildNodes();
}

export const count = (number) => number.toLocaleString("en");

export const badges = (needs) => needs.map(({ kind, text }) => html("span", { class: `badge ${kind}` }, text));
