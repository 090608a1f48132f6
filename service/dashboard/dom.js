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
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const card = (title, ...content) => el("section.card", { "aria-label": title }, el("h2", title), ...content);

export const empty = (text) => el("p.empty", text);

export const figures = (named) =>
  el("dl.figures", Object.entries(named).map(([name, value]) => el("div", el("dt", name), el("dd", value))));

export const table = (headings, rows) =>
  el("table", headings && el("thead", el("tr", headings.map((text) => el("th", text)))), el("tbody", rows));

/** Each row is a name, a value, its text, and whether to stress it. Every bar starts at zero. */
export function bars(rows) {
  const [low, high] = [Math.min, Math.max].map((extreme) => extreme(0, ...rows.map(([, value]) => value)));
  const percent = (length) => `${((100 * length) / (high - low || 1)).toFixed(1)}%`;
  return el("div.bars", rows.map(([name, value, text, best]) => [
    el("span", name),
    el("div", el(best ? "div.bar.best" : "div.bar", { style: { "margin-left": percent(Math.min(value, 0) - low), width: percent(Math.abs(value)) } })),
    el("span", text),
  ]));
}

/** The service's own words, which may begin with a name, and so keep their case. */
export const sentence = (text) => text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/(?<![.?…])$/, ".");

export function number(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size && size < 1e-6) return "≈0";
  const notation = size >= 1e15 ? "scientific" : size >= 1e5 ? "compact" : "standard";
  const digits = notation === "standard" && size >= 1000 ? 5 : 3;
  return value.toLocaleString("en", { notation, maximumSignificantDigits: digits, signDisplay: "negative" });
}

export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString([], { hourCycle: "h23" });

export const moment = (seconds) =>
  `${new Date(1000 * seconds).toLocaleDateString([], { day: "numeric", month: "short" }).replace(" ", "\u00a0")} ${clock(seconds)}`;

export function span(seconds) {
  const [size, unit] = [[86_400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= size) ?? [1, "second"];
  return Math.floor(seconds / size).toLocaleString("en", { style: "unit", unit, unitDisplay: "long" });
}

/** A colour of the style sheet, as it is in the current scheme, for drawing on a canvas. */
export function colour(name) {
  const probe = document.body.appendChild(el("span", { style: { color: `var(--${name})` } }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

let toastTimer;
export function toast(text, ms = 6000) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  if (ms < Infinity) toastTimer = setTimeout(() => (element.textContent = ""), ms);
}
