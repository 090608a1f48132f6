/** Numbers for a network. An integer, text, or a list or object of those for a table. */
export type State = number | string | ArrayLike<unknown> | Record<string, unknown>;

/** Which actions are legal: one flag for each action. */
export type Mask = ArrayLike<boolean | number>;

export interface Options {
  url?: string;
  /** An access key, or a player's token. */
  key?: string;
  /** Milliseconds to wait for an action, 1000 by default. */
  deadline?: number;
  /** The action to play when none came in time. By default a random legal one, or else 0. */
  fallback?: (state: State, mask: Mask | null) => number;
  /** How many undelivered transitions are kept, 10,000 by default. */
  queueSize?: number;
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

/** One player. Give each its own, and await each call before the next. */
export class Client {
  constructor(policy: string, options?: Options);
  key?: string;
  deadline: number;
  /** How many actions were fallbacks. */
  readonly fallbacks: number;
  /** How many transitions a full queue turned away. */
  readonly dropped: number;
  /** Makes the policy unless it exists: a table or, given `state_size`, a network. */
  create(
    actions: number | string[],
    blank?: { state_size?: number; hidden?: number[]; learning?: Record<string, unknown> },
  ): Promise<void>;
  /** Starts an episode, and gives its first action. */
  begin(state: State, mask?: Mask | { mask?: Mask }): Promise<number>;
  /** Reports what the last action led to, and gives the next: null if the episode is over. */
  step(reward: number, state?: State | null, outcome?: Outcome): Promise<number | null>;
  /** Waits for the queue to empty. Gives how many transitions were never delivered. */
  close(milliseconds?: number): Promise<number>;
}
