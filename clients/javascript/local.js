// Acting from a downloaded copy of a policy, as the service would.

import { Refused } from "./errors.js";
import { forwardPass } from "./network.js";
import { keyOf, numbersOf } from "./states.js";

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
// With no prototype, a state named "constructor" is a state like any other.
const bare = (rows) => Object.setPrototypeOf(rows, null);

export class LocalCopy {
  #everything;
  // For each version, a function from a state, and whether it is for exploring, to a figure for each action.
  #values = new Map();

  /** A partial document brings `old` up to date, and changes its rows in place. */
  constructor(document, old) {
    if (document.format !== 1) throw new TypeError(`this client cannot read format ${document.format}`);
    this.document = document.partial && old ? merged(document, old.document) : document;
    const { version, actions, action_names: names, values, trial } = this.document;
    Object.assign(this, { version, names, challenger: trial?.version ?? 0, share: trial?.share ?? 0 });
    this.#everything = Array(actions).fill(true);
    this.#values.set(version, this.#reader(values));
    if (trial) this.#values.set(trial.version, this.#reader(trial.values, values));
  }

  qValues(state, version) {
    return [...this.#values.get(version)(state, false)];
  }

  /** The probability of each action. */
  chances(state, mask, previous, version, explores = true) {
    const { epsilon, temperature, hold, random_ties: randomTies } = this.document.explore;
    const legal = mask ? this.#checked(mask) : this.#everything;
    const values = this.#values.get(version)(state, explores);
    const top = legal.reduce((top, can, action) => (can ? Math.max(top, values[action]) : top), -Infinity);
    if (!Number.isFinite(top)) throw new Refused("state: its numbers are too large for this network");
    const soft = explores && temperature;
    const weigh = (value) => (soft ? Math.exp((value - top) / temperature) : Number(value === top));
    const weights = legal.map((can, action) => (can ? weigh(values[action]) : 0));
    if (!soft && !(explores && randomTies)) {
      const best = weights.indexOf(1);
      return weights.map((_, action) => Number(action === best));
    }
    const held = epsilon && legal[previous] ? hold : 0;
    const greedy = ((1 - held) * (1 - epsilon)) / sum(weights);
    const each = ((1 - held) * epsilon) / sum(legal);
    return weights.map((weight, action) => greedy * weight + each * legal[action] + held * (action === previous));
  }

  choose(state, mask, previous, version, explores) {
    const chances = this.chances(state, mask, previous, version, explores);
    let left = Math.random();
    let action = chances.findIndex((chance) => (left -= chance) < 0);
    if (action < 0) action = chances.findIndex(Boolean);
    return { action, probability: Math.min(chances[action], 1), version };
  }

  #checked(mask) {
    const count = this.#everything.length;
    if (mask.length !== count) throw new Refused(`mask: expected ${count} flags, one per action, got ${mask.length}`);
    if (!mask.includes(true)) throw new Refused("mask: no action is legal");
    return mask;
  }

  /** A challenger's rows are only those that differ from the served ones `under` it. */
  #reader(values, under) {
    const { size, layout, bins } = this.document.numbers ?? {};
    if (values.layers) {
      const forward = forwardPass(values.layers, size);
      if (forward([]).length !== this.#everything.length) {
        throw new TypeError("the network does not give a value for each action");
      }
      return (state) => forward(numbersOf(state, size, layout));
    }
    const [rows, ranks, others] = [values.rows, values.ranks, under?.rows ?? {}].map(bare);
    const binOf = (number, at) => bins[at].findLastIndex((edge) => edge <= Math.fround(number)) + 1;
    return (state, explores) => {
      const key = keyOf(bins ? numbersOf(state, size, layout).map(binOf) : state);
      return (explores && ranks[key]) || rows[key] || others[key] || values.initial;
    };
  }
}

function merged(changes, { values, trial }) {
  for (const name of changes.values ? ["rows", "ranks"] : []) Object.assign(values[name], changes.values[name]);
  return { ...changes, values, trial: changes.trial && { ...trial, ...changes.trial }, partial: false };
}
