// Reading a state as the service does: as a table's key.

import { Refused } from "./errors.js";

const WHOLE = /^(0|-?[1-9][0-9]*)(?:\.0)?$/;
const TOKEN = new RegExp(
  String.raw`\s*(?:("(?:[^"\\]|\\.)*"|true|false|null|[\[\]{}:]|,(?!\s*\)))` +
    String.raw`|'([^'\\]*)'|(-?[0-9][0-9.]*)|np\.[a-z]+[0-9]*\((-?[0-9][0-9.]*)\)` +
    String.raw`|(?:np\.)?(True|False|None|\(|\))_?|(,))|(.)`,
  "gs",
);
const AS_JSON = { True: "1", False: "0", None: "null", "(": "[", ")": "]" };

/** From a state as JSON gives it. */
export function keyOf(state) {
  if (state === null) throw new Refused("state: a state cannot be null");
  const key = spelt(state);
  return key.startsWith('"') ? JSON.parse(key) : key;
}

// Built as text, since an object would put names that are numbers first, and round long integers.
function spelt(value) {
  if (value === null) return "null";
  if (typeof value === "string") return speltText(value);
  if (Array.isArray(value)) return `[${value.map(spelt)}]`;
  if (typeof value === "object") {
    const names = Object.keys(value).sort(byCodePoint);
    return `{${names.map((name) => `${JSON.stringify(name)}:${spelt(value[name])}`)}}`;
  }
  if (value % 1) throw new Refused(`state: ${value} is not a whole number: round it, or use a network`);
  return String(Number(value));
}

export function byCodePoint(one, other) {
  let at = 0;
  while (at < one.length && one[at] === other[at]) at++;
  return (one.codePointAt(at) ?? -1) - (other.codePointAt(at) ?? -1);
}

/** Text that spells a whole number, a list or an object is that value. */
function speltText(text) {
  const whole = WHOLE.exec(text)?.[1];
  if (whole) return BigInt(whole) >= -(2n ** 63n) && BigInt(whole) < 2n ** 64n ? whole : `"${whole}"`;
  if (/^[([{]/.test(text)) {
    try {
      const written = JSON.parse(text.replace(TOKEN, respelt));
      if (Object.keys(written).length) return spelt(written);
    } catch {
      // It only looked like one.
    }
  }
  return JSON.stringify(text);
}

function respelt(_token, json, quoted, number, numpyNumber, word, lastComma, stray) {
  if (stray) throw new SyntaxError(stray);
  return lastComma ? "" : `${json ?? AS_JSON[word] ?? JSON.stringify(quoted ?? number ?? numpyNumber)} `;
}
