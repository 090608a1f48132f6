// Reading a structured state as the service does: as a row of numbers, or as its cells' key.

import { isPlain } from "./arguments.js";
import { Refused } from "./errors.js";
import { byCodePoint, keyOf } from "./states.js";

const [FLOAT32_MAX, EXACT_INTEGERS] = [3.4028234663852886e38, 2 ** 24];
const isReal = (value) => typeof value === "number" && Math.abs(value) <= FLOAT32_MAX;
const isNumber = (value) => isReal(value) || typeof value === "boolean";
const SCALARS = {
  number: ["a finite 32-bit number", isReal],
  integer: ["a whole number within ±16,777,216", (value) => Number.isInteger(value) && Math.abs(value) <= EXACT_INTEGERS],
  flag: ["true or false", (value) => typeof value === "boolean" || value === 0 || value === 1],
};

const product = (shape) => shape.reduce((count, side) => count * side, 1);
const listed = (names) => names.slice(0, 30).join(", ");

/** Its path grows on the way out, so that a state that fits pays nothing for one. */
class Misfit {
  constructor(cause, path = "") {
    Object.assign(this, { cause, path });
  }
}

const expected = (what, value) => new Misfit(`expected ${what}, got ${JSON.stringify(value).slice(0, 200)}`);
const within = (place, misfit) => Object.assign(misfit, { path: place + misfit.path });

export class Layout {
  /** While this is set, what a later build may have added is passed over, and named to it. */
  onUnknown;
  #takesFlat;
  #isPlain;
  #earlierSizes;
  #read;

  constructor({ size, layout, by_fields: byFields }, earlierSizes) {
    this.size = size;
    [this.#takesFlat, this.#isPlain, this.#earlierSizes] = [!byFields, "size" in layout, earlierSizes];
    this.#read = this.#reader(layout);
  }

  /** From a state as JSON gives it. */
  numbersOf(state) {
    if (this.#takesFlat && Array.isArray(state) && state.every(isNumber)) {
      const lacking = this.size - state.length;
      if (!lacking) return state;
      if (this.#isPlain && this.#earlierSizes.includes(state.length)) return state.concat(Array(lacking).fill(0));
      if (this.#isPlain && lacking < 0 && this.onUnknown) {
        this.onUnknown(`a state's numbers after the first ${this.size}`);
        return state.slice(0, this.size);
      }
    }
    const numbers = [];
    try {
      this.#read(state, numbers);
    } catch (error) {
      throw error instanceof Misfit ? new Refused(`state${error.path}: ${error.cause}`) : error;
    }
    return numbers;
  }

  /** A function that adds a value's numbers to a list. */
  #reader(node) {
    if (node.scalar) return scalar(...SCALARS[node.scalar]);
    if (node.choices) return this.#choice(node.choices);
    if (node.one_of) return oneOf(node.start, node.one_of);
    if (node.item) return grid(node.shape, this.#reader(node.item));
    if (!node.parts) return box(node.size);
    const parts = new Map(node.parts.map(([name, part]) => [name, this.#reader(part)]));
    return parts.has(0) ? items([...parts.values()]) : this.#fields(parts, new Map(Object.entries(node.defaults ?? {})));
  }

  #choice(names) {
    const places = new Map(names.map((name, place) => [name, place]));
    return (value, numbers) => {
      if (typeof value !== "string") throw expected(`one of ${listed(names)}`, value);
      if (!places.has(value)) this.#passOver("choice", value, names, "");
      addOneAmongZeros(numbers, places.get(value) ?? 0, names.length);
    };
  }

  #fields(parts, defaults) {
    const names = [...parts.keys()];
    return (value, numbers) => {
      if (!isPlain(value)) throw expected(`an object with ${listed(names)}`, value);
      for (const name of Object.keys(value)) if (!parts.has(name)) this.#passOver("field", name, names, `.${name}`);
      for (const name of names) {
        const part = (Object.hasOwn(value, name) ? value[name] : null) ?? defaults.get(name);
        try {
          if (part === undefined) throw new Misfit("this field is required");
          parts.get(name)(part, numbers);
        } catch (misfit) {
          throw within(`.${name}`, misfit);
        }
      }
    };
  }

  #passOver(what, name, known, path) {
    if (this.onUnknown) return this.onUnknown(`the ${what} '${name}'`);
    const likenesses = known.map((other) => likeness(name.slice(0, 100).toLowerCase(), other.toLowerCase()));
    const nearest = known[likenesses.indexOf(Math.max(0.6, ...likenesses))];
    const advice = nearest === undefined ? `expected one of ${listed(known)}` : `did you mean '${nearest}'?`;
    throw new Misfit(`unknown ${what} '${name.slice(0, 100)}'; ${advice}`, path);
  }
}

/** The share of their letters that are in their longest common subsequence. */
function likeness(one, other) {
  let row = Array(other.length + 1).fill(0);
  for (const letter of one.split("")) {
    const above = row;
    row = [0];
    for (let at = 0; at < other.length; at++) row.push(letter === other[at] ? above[at] + 1 : Math.max(row[at], above[at + 1]));
  }
  return (2 * row.at(-1)) / (one.length + other.length);
}

function addOneAmongZeros(numbers, place, count) {
  for (let at = 0; at < count; at++) numbers.push(Number(at === place));
}

const scalar = (what, fits) => (value, numbers) => {
  if (!fits(value)) throw expected(what, value);
  numbers.push(Number(value));
};

const oneOf = (start, count) => (value, numbers) => {
  const fits = isNumber(value) && value % 1 === 0 && value >= start && value < start + count;
  if (!fits) throw expected(`a whole number from ${start} to ${start + count - 1}`, value);
  addOneAmongZeros(numbers, value - start, count);
};

const box = (size) => (value, numbers) => {
  const flat = [value].flat(Infinity);
  if (flat.length !== size || !flat.every(isNumber)) throw expected(`${size} numbers`, value);
  for (const number of flat) numbers.push(number);
};

const items = (parts) => (value, numbers) => {
  if (!Array.isArray(value) || value.length !== parts.length) throw expected(`a list of ${parts.length}`, value);
  let at = 0;
  try {
    for (; at < parts.length; at++) parts[at](value[at], numbers);
  } catch (misfit) {
    throw within(`[${at}]`, misfit);
  }
};

function grid(shape, item) {
  const count = product(shape);
  const flat = items(Array(count).fill(item));
  if (shape.length === 1) return flat;
  const nested = items(Array(shape[0]).fill(grid(shape.slice(1), item)));
  return (value, numbers) => (Array.isArray(value) && value.length === count && !Array.isArray(value[0]) ? flat : nested)(value, numbers);
}

function sizeOf(node) {
  if (node.item) return product(node.shape) * sizeOf(node.item);
  if (node.parts) return node.parts.reduce((size, [, part]) => size + sizeOf(part), 0);
  return node.choices?.length ?? node.one_of ?? node.size ?? 1;
}

/** A number's bin: how many edges are not above it, in 32 bits. */
export const countUpTo = (edges, number) => edges.findLastIndex((edge) => edge <= Math.fround(number)) + 1;

/** A function from a state's numbers to its key in a table of fields, for the part from `at` on. */
export function cellKey(node, at = 0) {
  if (node.scalar) return node.edges ? (numbers) => countUpTo(node.edges, numbers[at]) : (numbers) => numbers[at];
  if (node.item) {
    const cells = Array.from({ length: product(node.shape) }, (_, index) => cellKey(node.item, at + index * sizeOf(node.item)));
    return (numbers) => `[${cells.map((cell) => cell(numbers))}]`;
  }
  if (node.parts) {
    const cells = node.parts
      .map(([name, part]) => [name, cellKey(part, (at += sizeOf(part)) - sizeOf(part))])
      .sort(([one], [other]) => byCodePoint(one, other))
      .map(([name, cell]) => [`${JSON.stringify(name)}:`, cell]);
    return (numbers) => `{${cells.map(([label, cell]) => label + cell(numbers))}}`;
  }
  const choices = node.choices ?? Array.from({ length: node.one_of }, (_, place) => node.start + place);
  const texts = choices.map((choice) => keyOf([choice]).slice(1, -1));
  return (numbers) => texts[numbers.indexOf(1, at) - at];
}
