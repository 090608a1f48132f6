/** An object of the policy's fields. Without those: numbers for a network, and for a table an integer, text, or a list or object of those. */
export type State = number | string | object;

/** A field's type, its choices, or the long form. */
export type Field = "number" | "integer" | "flag" | readonly string[] | {
  type?: "number" | "integer" | "flag";
  low?: number;
  high?: number;
  bins?: number;
  choices?: readonly string[];
  fields?: Record<string, Field>;
  shape?: number | readonly number[];
  default?: unknown;
};

/** What a new policy is like. */
export interface Blank {
  /** By default a table, unless there is a `state_size` or a real number with no bins. */
  kind?: "table" | "dqn";
  fields?: Record<string, Field>;
  /** How many numbers a state has, or their shape. */
  state_size?: number | readonly number[];
  hidden?: number[];
  learning?: Record<string, unknown>;
}

/** Which actions are legal: one flag for each action. */
export type Mask = ArrayLike<boolean | number>;

/** An access key, a player's token, or a function that gives a token and is asked again once that expires. */
export type Key = string | (() => string | Promise<string>);

export type Fallback = (state: State, mask: Mask | null) => number;

export interface Options {
  url?: string;
  /** In Node, QLOOP_KEY by default. */
  key?: Key;
  /** Milliseconds to wait for an action, 1000 by default. */
  deadline?: number;
  /** The action to play when none came in time. By default a random legal one, or else 0. */
  fallback?: Fallback;
  /** How many undelivered transitions are kept: 10,000, or 1,000,000 with `local` or `cacheDir`. */
  queueSize?: number;
  /** Act from a downloaded copy of the policy, and report in the background. */
  local?: boolean;
  /** Where the copy and undelivered transitions are kept: a folder in Node, an IndexedDB database in a browser. */
  cacheDir?: string;
  /** The same as `cacheDir`. */
  cache_dir?: string;
  /** The copy to start from if none is cached, from `qloop export POLICY FILE.local`: parsed, or its path or URL. */
  shipped?: string | object;
  /** From 0, random play, to 1, its best, for every player that has none of its own. Without one, they explore. */
  skill?: number | null;
}

export interface Outcome {
  mask?: Mask;
  /** The game ended. */
  terminated?: boolean;
  /** The episode was cut short, as by a time limit. */
  truncated?: boolean;
  /** The action that was really played, if that was not the one given. */
  played?: number | string;
}

/** The service found fault with a message. Sending it again would not help. */
export class Refused extends Error {}

/** One character. Await each of its calls before its next. Calls made in the same tick share a request. */
export interface Player {
  /** From 0 to 1, or null. It may be changed at any time. Unless it has its own, a player has its client's. */
  skill: number | null;
  /** Starts an episode, and gives its first action. */
  begin(state: State, mask?: Mask | { mask?: Mask }): Promise<number>;
  /** Reports what the last action led to, and gives the next: null if the episode is over. */
  step(reward: number, state?: State | null, outcome?: Outcome): Promise<number | null>;
  /** As `begin`, but never waits. Remotely, that gives the answer to an earlier state. */
  beginNow(state: State, mask?: Mask | { mask?: Mask }): number;
  /** As `step`, but never waits. Remotely, that gives the answer to an earlier state. */
  stepNow(reward: number, state?: State | null, outcome?: Outcome): number | null;
}

export interface Client extends Player {}

/** A game's connection to one policy. It is one player itself, and `player()` gives more. */
export class Client {
  constructor(policy: string, options?: Options);
  key?: Key;
  deadline: number;
  fallback: Fallback;
  /** The cache and the shipped copy have been read. It is rejected if the shipped copy cannot be. */
  readonly ready: Promise<void>;
  /** That of the local copy, once there is one. */
  readonly version: number | null;
  /** How many actions were fallbacks. */
  readonly fallbacks: number;
  /** How many transitions a full queue turned away, or the service refused. */
  readonly dropped: number;
  /** Another character. Without `report` it never explores, and teaches nothing. */
  player(options?: { report?: boolean; skill?: number | null }): Player;
  /**
   * Makes the policy unless it exists. Its players are given only these actions, even if it gains more.
   *
   * Only an admin key makes one. With any other, this checks that it is there, as asked for. If the
   * service is away, that is done once it is back. A local client also gets its copy.
   */
  create(actions: number | string[], blank?: Blank): Promise<void>;
  /**
   * Delivers what is queued, and gives how many transitions were neither delivered nor cached.
   *
   * It gives up as soon as the service is found to be away or, given `milliseconds`, after those.
   */
  close(milliseconds?: number): Promise<number>;
}
