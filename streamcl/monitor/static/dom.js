// Builds the page from nodes, never from markup, so that users' text stays text.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves alone what has not changed, which keeps a reader's selection, focus and scroll position.
export function show(id, ...children) {
  const [shown, fresh] = [byId(id), present(children)];
  const wanted = filled(shown.cloneNode(false), {}, fresh);
  if (!wanted.isEqualNode(shown)) patch(shown, wanted);
}

function patch(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((node, i) => {
    if (!old[i]) shown.append(node);
    else if (old[i].nodeName === node.nodeName) patch(old[i], node);
    else old[i].replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

// A card that is there only while it has something to say.
export function showCard(id, children) {
  byId(id).hidden = !children;
  show(id, children);
}

export const table = (heads, rows) =>
  html("table", {},
    html("tr", {}, heads.map((head) => html("th", { scope: "col" }, head))),
    rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))));

export const hint = (text) => html("p", { class: "hint" }, text);

export const banner = (style, ...children) => html("div", { class: `banner ${style}` }, children);
