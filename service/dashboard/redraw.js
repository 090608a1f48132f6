// Bringing the page up to date in place, so that no click, focus or selection is lost to it.

import { el } from "./dom.js";

// Sooner than this, nobody can have seen that a button is another one.
const REACTION_MS = 600;

let pointer = null;
let intruder = { button: null, at: 0 };
addEventListener("pointermove", (event) => (pointer = event.pointerType === "mouse" ? [event.clientX, event.clientY] : null));

const pointedAt = () => pointer && document.elementFromPoint(...pointer)?.closest("button");

/** Whether it has just come under the pointer, where another button was. */
export const hasIntruded = (button) => button === intruder.button && performance.now() - intruder.at < REACTION_MS;

/** The children must be new elements. One with a `data-id` is only ever matched with its namesake. */
export function fill(parent, ...children) {
  const next = el("div", ...children);
  if (next.innerHTML === parent.innerHTML) return;
  const before = pointedAt();
  patchChildren(parent, next);
  const after = pointedAt();
  if (before && after && after !== before) intruder = { button: after, at: performance.now() };
}

function patchChildren(parent, next) {
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const wanted = [...next.childNodes].map((node) => patched(spare.get(kindOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, at) => parent.childNodes[at] === node || parent.insertBefore(node, parent.childNodes[at] ?? null));
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.id}`;

function patched(old, next) {
  if (!old) return next;
  if (old instanceof Text) return old.data === next.data ? old : Object.assign(old, { data: next.data });
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the page's security policy refuses it as an attribute
    else old.setAttribute(name, value);
  }
  Object.assign(old, { onclick: next.onclick, onchange: next.onchange });
  patchChildren(old, next);
  return old;
}
