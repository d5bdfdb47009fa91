// Builds and updates elements. Every string becomes a text node or an attribute's value, never markup.

// What a browser would obey, draw nothing for, or let pass for a space.
const INVISIBLE = /((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

const codeOf = (character) => "U+" + character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");

export const hasInvisible = (text) => INVISIBLE.test(text);

// Splitting leaves the invisible characters at the odd places.
const revealing = (text, show) => text.split(INVISIBLE).map((part, i) => (i % 2 ? show(codeOf(part)) : part));

const isContent = (value) => value !== undefined && value !== null && value !== false && value !== "";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (!isContent(value)) continue;
    const isRead = name === "title" || name === "aria-label";
    element.setAttribute(name, isRead ? revealing(value, (code) => `[${code}]`).join("") : value);
  }
  for (const child of children.flat(Infinity).filter(isContent)) {
    const parts = child instanceof Node ? [child] : revealing(String(child), (code) => h("mark", { class: "invisible" }, code));
    for (const part of parts) element.append(part);
  }
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Gives parent these children, and keeps the elements that it can: with them stay focus, selection and what was typed.
export function show(parent, ...children) {
  updateChildren(parent, h("div", {}, children));
}

function updateChildren(parent, model) {
  const wanted = [...model.childNodes];
  const byId = new Map([...parent.children].map((child) => [child.id, child]));
  wanted.forEach((next, i) => {
    const own = next.id && (byId.get(next.id) ?? next); // an element with an id moves; others are matched by place
    if (own && own !== parent.childNodes[i]) parent.insertBefore(own, parent.childNodes[i] ?? null);
    const current = parent.childNodes[i];
    if (!current) parent.append(next);
    else if (current.nodeName !== next.nodeName || current.id !== next.id) current.replaceWith(next);
    else if (!current.isEqualNode(next)) update(current, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(current, next) {
  if (current instanceof Text) {
    current.data = next.data;
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!next.hasAttribute(name) && name !== "open") current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  if (current instanceof HTMLInputElement && current !== document.activeElement) current.value = next.value;
  updateChildren(current, next);
}
