// Acting from a downloaded copy of a policy, as the service would.

import { exploringChances, skillChances } from "./chances.js";
import { Refused } from "./errors.js";
import { cellKey, countUpTo, Layout } from "./layouts.js";
import { forwardPass } from "./network.js";
import { keyOf } from "./states.js";

// With no prototype, a state named "constructor" is a state like any other.
const bare = (rows) => Object.setPrototypeOf(rows, null);

export class LocalCopy {
  #everything;
  #builds;
  #layout;
  #onUnknown;
  // For each version, a function from a state, and whether it is for exploring, to a figure for each action.
  #values = new Map();

  /** A partial document brings `old` up to date, and changes its rows in place. */
  constructor(document, old) {
    if (document.format !== 1) throw new TypeError(`this client cannot read format ${document.format}`);
    this.document = document.partial && old ? merged(document, old.document) : document;
    const { version, actions, action_names: names, values, trial, numbers, builds } = this.document;
    Object.assign(this, { version, names, challenger: trial?.version ?? 0, share: trial?.share ?? 0 });
    this.#everything = Array(actions).fill(true);
    // A copy that an earlier release saved has no `builds`.
    this.#builds = builds ?? { actions: [actions], by_field: {}, by_size: {} };
    this.#layout = numbers && new Layout(numbers, Object.keys(this.#builds.by_size).map(Number));
    this.#values.set(version, this.#reader(values));
    if (trial) this.#values.set(trial.version, this.#reader(trial.values, values));
  }

  /** For a copy that may be older than the game: what it lacks is named to the function, and not refused. */
  allowUnknown(onUnknown) {
    this.#onUnknown = onUnknown;
    if (this.#layout) this.#layout.onUnknown = onUnknown;
  }

  /** The cached copy has learned more, but may be from before a growth that this one has. */
  orCached(cached) {
    const extent = ({ document }) => document.actions + (document.numbers?.size ?? 0);
    return cached && extent(cached) >= extent(this) ? cached : this;
  }

  qValues(state, version) {
    return [...this.#values.get(version)(state, false)];
  }

  /** The probability of each action. Null if the copy knows none of the legal ones. */
  chances(query, version) {
    const { state, previous, skill } = query;
    const explores = query.explores && skill === null;
    const values = this.#values.get(version)(state, explores);
    const legal = this.#legal(query);
    if (!values.every(Number.isFinite)) throw new Refused("state: its numbers are too large for this network");
    if (!legal.includes(true)) return null;
    if (skill !== null && skill < 1) return skillChances(values, legal, skill);
    return exploringChances(values, legal, previous, explores ? this.document.explore : {});
  }

  choose(query, version) {
    const chances = this.chances(query, version);
    if (!chances) return null;
    let left = Math.random();
    let action = chances.findIndex((chance) => (left -= chance) < 0);
    if (action < 0) action = chances.findIndex(Boolean);
    return { action, probability: Math.min(chances[action], 1), version };
  }

  #legal(query) {
    const { mask, knownActions } = query;
    const [count, counts] = [this.#everything.length, this.#builds.actions];
    const known = knownActions ?? (mask || counts.length === 1 ? Infinity : this.#shownBy(query));
    if (mask) {
      if (!mask.some((can, action) => can && action < known)) throw new Refused("mask: no action is legal");
      if (mask.length > count && this.#onUnknown) this.#onUnknown(`the actions after the first ${count}`);
      else if (!counts.includes(mask.length)) throw new Refused(`mask: expected ${count} flags, one per action, got ${mask.length}`);
    }
    return this.#everything.map((_, action) => action < known && (!mask || mask[action] === true));
  }

  /** How many actions a build that has not said must know. */
  #shownBy({ state, previous }) {
    const { actions, by_field: byField, by_size: bySize } = this.#builds;
    const shown = Array.isArray(state)
      ? [bySize[state.length] ?? 0]
      : Object.keys(byField).map((name) => (Object.hasOwn(state, name) ? byField[name] : 0));
    const least = Math.max((Number(previous) || 0) + 1, ...shown);
    return Math.min(...actions.filter((count) => count >= least));
  }

  /** A challenger's rows are only those that differ from the served ones `under` it. */
  #reader(values, under) {
    if (values.layers) {
      const forward = forwardPass(values.layers, this.#layout.size);
      if (forward([]).length !== this.#everything.length) {
        throw new TypeError("the network does not give a value for each action");
      }
      return (state) => forward(this.#layout.numbersOf(state));
    }
    const [rows, ranks, others] = [values.rows, values.ranks, under?.rows ?? {}].map(bare);
    const rowKey = this.#rowKey();
    return (state, explores) => {
      const key = rowKey(state);
      return (explores && ranks[key]) || rows[key] || others[key] || values.initial;
    };
  }

  #rowKey() {
    if (!this.#layout) return keyOf;
    const { layout, bins } = this.document.numbers;
    const key = bins ? (numbers) => `[${numbers.map((number, at) => countUpTo(bins[at], number))}]` : cellKey(layout);
    return (state) => key(this.#layout.numbersOf(state));
  }
}

function merged(changes, { values, trial }) {
  for (const name of changes.values ? ["rows", "ranks"] : []) Object.assign(values[name], changes.values[name]);
  return { ...changes, values, trial: changes.trial && { ...trial, ...changes.trial }, partial: false };
}
