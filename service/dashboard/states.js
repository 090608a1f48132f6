// Entering a state: a control for each named field, or else one line of text.
// A control has an `element`, `get()` for its value, and `set(value)`.

import { el } from "./dom.js";

// A larger grid is typed as a list.
const MOST_CELLS = 64;

const product = (shape) => shape.reduce((size, side) => size * side, 1);
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([name, one]) => [name, change(one, name)]));

/** With the lowest value for each part of that layout. */
function plainest({ type, kind, low, names, shape, start = 0, item, items, fields, defaults = {} }) {
  if (type === "symbols") return 0;
  if (type === "scalar") return kind === "flag" ? false : kind === "integer" ? Math.ceil(low ?? 0) : (low ?? 0);
  if (type === "one_of") return names?.[0] ?? start;
  if (type === "items") return items.map(plainest);
  if (type === "fields") return mapValues(fields, (part, name) => (Object.hasOwn(defaults, name) ? defaults[name] : plainest(part)));
  return Array(product(shape)).fill(item ? plainest(item) : 0);
}

export const plainestState = ({ states }) => plainest(states.layout ?? states);

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const WORDS = new Map([["true", true], ["false", false], ["True", true], ["False", false]]);

/** JSON, or items apart by commas or spaces, in any brackets or none. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    const items = text.replaceAll("−", "-").split(/[\s,;()[\]]+/).filter(Boolean);
    return items.map((item) => (NUMBER.test(item) ? Number(item) : (WORDS.get(item) ?? item.replace(/^(["'])(.*)\1$/, "$2"))));
  }
}

/** The states that the text may mean. The last is the likeliest, if the policy knows none of them. */
export function meanings({ states }, text) {
  const value = parsed(text);
  if (states.type === "numbers") return [typeof value === "object" || states.layout?.type === "one_of" ? value : [value]];
  // A table reads a state from its text, which keeps long numbers exact.
  const isBareList = Array.isArray(value) && value.length > 1 && !/^\s*[[({]/.test(text);
  const [asText, isNumbers] = [[...new Set([text, text.trim() || text])], isBareList && value.every(Number.isFinite)];
  return !isBareList ? asText : isNumbers ? [...asText, value] : [value, ...asText];
}

function input(label, attributes, get, set) {
  const field = el("input", attributes);
  return { element: el("label", label, field), get: () => get(field), set: (value) => set(field, value) };
}

function group(label, parts, columns) {
  const style = columns ? { "grid-template-columns": `repeat(${columns}, minmax(4.5rem, 1fr))` } : {};
  const inner = el("div.controls", { style }, parts.map((part) => part.element));
  return label ? el("fieldset", el("legend", label), inner) : inner;
}

export function control(layout, label) {
  const { type, kind, names, shape, item, fields } = layout;
  if (type === "fields") {
    const parts = mapValues(fields, control);
    return {
      element: group(label, Object.values(parts)),
      get: () => mapValues(parts, (part) => part.get()),
      set: (value) => mapValues(parts, (part, name) => part.set(value[name])),
    };
  }
  if (type === "grid" && product(shape) <= MOST_CELLS) {
    const cells = Array.from({ length: product(shape) }, (_, at) => control(item, `${label} ${at + 1}`));
    return {
      element: group(label, cells, shape.length > 1 && shape.at(-1)),
      get: () => cells.map((cell) => cell.get()),
      set: (value) => value.flat(shape.length - 1).forEach((one, at) => cells[at].set(one)),
    };
  }
  if (names) {
    const select = el("select", { "aria-label": label }, names.map((name) => el("option", { value: name }, name)));
    return { element: el("label", label, select), get: () => select.value, set: (value) => (select.value = value) };
  }
  if (kind === "flag") return input(label, { type: "checkbox" }, (box) => box.checked, (box, value) => (box.checked = value));
  if (type === "scalar" || type === "one_of") {
    const attributes = { type: "number", step: kind === "number" ? "any" : 1, required: true };
    return input(label, attributes, (field) => field.valueAsNumber, (field, value) => (field.value = value));
  }
  return input(label, { required: true }, (field) => parsed(field.value), (field, value) => (field.value = JSON.stringify(value)));
}
