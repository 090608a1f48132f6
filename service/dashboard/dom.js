// Building the page. Text always goes in as text, never as markup.

/** `el("a.card", {href}, ...children)`; the attributes may be left out. */
export function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (key === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (value !== false) element.setAttribute(key, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

/** Replaces the content if it differs, and keeps the keyboard's place in it. */
export function fill(parent, ...children) {
  const next = el("div", ...children);
  if (next.innerHTML === parent.innerHTML) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.id;
  parent.replaceChildren(...next.childNodes);
  if (focused) [...parent.querySelectorAll("[data-id]")].find((one) => one.dataset.id === focused)?.focus();
}

export const card = (title, ...content) => el("section.card", { "aria-label": title }, el("h2", title), ...content);

export const empty = (text) => el("p.empty", text);

export const figures = (named) =>
  el("dl.figures", Object.entries(named).map(([name, value]) => el("div", el("dt", name), el("dd", value))));

export const table = (headings, rows) =>
  el("table", headings && el("thead", el("tr", headings.map((text) => el("th", text)))), el("tbody", rows));

/** Each row is a name, a length from 0 to 1, its text, and whether to stress it. */
export const bars = (rows) =>
  el("div.bars", rows.map(([name, length, text, best]) => [
    el("span", name),
    el(best ? "div.bar.best" : "div.bar", { style: { width: `${100 * length}%` } }),
    el("span", text),
  ]));

export function number(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  const notation = size >= 1e5 ? "compact" : size && size < 1e-3 ? "scientific" : "standard";
  const digits = notation === "standard" && size >= 1000 ? 5 : 3;
  return value.toLocaleString("en", { notation, maximumSignificantDigits: digits });
}

export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString([], { hour12: false });

/** A colour of the style sheet, as it is in the current scheme, for drawing on a canvas. */
export function colour(name) {
  const probe = document.body.appendChild(el("span", { style: { color: `var(--${name})` } }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

let toastTimer;
export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), 5000);
}
