// One character's loop of two calls: `begin`, and then `step` until the episode is over.

import { checked, checkedSkill, flags, frozen, isPlain } from "./arguments.js";
import { Refused } from "./errors.js";
import { uniqueName } from "./outbox.js";
import { now, within, yieldIfDue } from "./runtime.js";

const OUTCOME = ["mask", "terminated", "truncated", "played"];
// While the service is silent, a loop with no frame rate would otherwise fill the queue at once.
const STALLED_STEP_MS = 4;

export class Player {
  // The client's link and settings.
  #shared;
  #reports;
  #skill;
  // The skill that the last action was asked for at.
  #askedSkill;
  #episode = null;
  #state;
  #mask;
  // Its `probability` and `version` are there only if the policy chose it for this very state.
  #choice;
  // The version on trial, if this episode is one of its own.
  #challenger = 0;
  // Remote: the answer that a call is waiting for, the newest action that has come, and when it last acted.
  #awaited;
  #newest;
  #actedAt = 0;

  constructor(shared, report, skill) {
    [this.#shared, this.#reports, this.#skill] = [shared, report, checkedSkill(skill)];
  }

  get skill() { return this.#skill ?? this.#shared.skill; }
  set skill(skill) { this.#skill = checkedSkill(skill); }

  begin(state, options) {
    return this.#call(() => this.#begin(state, options));
  }

  step(reward, state, outcome) {
    return this.#call(() => this.#step(reward, state, outcome));
  }

  beginNow(state, options) {
    this.#begin(state, options);
    return this.#result({}, this.#newest);
  }

  stepNow(reward, state, outcome) {
    this.#step(reward, state, outcome);
    return this.#result({}, this.#newest);
  }

  #begin(state, options) {
    const mask = isPlain(options) ? checked(options, ["mask"]).mask : options;
    const { copy } = this.#shared.link;
    [this.#state, this.#mask, this.#episode, this.#awaited] = [frozen(state), flags(mask), uniqueName(), undefined];
    this.#challenger = this.#reports && Math.random() < copy?.share ? copy.challenger : 0;
    return this.#ask();
  }

  #step(reward, nextState, outcome = {}) {
    const { mask, terminated, truncated, played } = checked(outcome, OUTCOME);
    if (!this.#episode || this.#awaited) throw new Error("no episode is under way: await begin(), and each step()");
    const { link } = this.#shared;
    const action = this.#played(played);
    const { probability, version } = action === this.#choice.action ? this.#choice : {};
    const step = {
      episode: this.#episode, state: this.#state, action, probability, version, skill: this.#askedSkill,
      reward: Number(reward), nextState: frozen(nextState), mask: flags(mask),
      terminated: Boolean(terminated), truncated: Boolean(truncated), nextAction: undefined,
    };
    this.#state = step.nextState;
    this.#mask = step.mask;
    if (terminated || truncated) this.#episode = null;
    const answer = this.#episode ? this.#ask(action) : undefined;
    if (!this.#reports) return answer;
    if (link.local && this.#episode) step.nextAction = this.#choice.action;
    link.report(step);
    return link.local || answer ? answer : link.ask(this, "");
  }

  #played(played) {
    if (played === undefined || played === null || played === this.#choice.action_name) return this.#choice.action;
    if (typeof played !== "string") return Number(played);
    const at = (this.#shared.names ?? this.#shared.link.copy?.names ?? []).indexOf(played);
    return at < 0 ? played : at;
  }

  /** Locally this chooses. Remotely it gives a promise of the answer. */
  #ask(previous) {
    const { link } = this.#shared;
    const skill = (this.#askedSkill = this.skill);
    if (link.local) return this.#chooseLocally(link, previous, skill);
    const rest = this.#reports ? { episode: this.#episode, previous } : { epsilon: 0 };
    const answer = link.ask(this, `{"state":${this.#state},${JSON.stringify({ mask: this.#mask, skill, ...rest }).slice(1)}`);
    answer.then((choice) => choice && (this.#newest = choice.action));
    return answer;
  }

  #chooseLocally({ copy, knownActions }, previous, skill) {
    if (!copy) return this.#fallBack();
    if (skill !== null && skill < 1) this.#challenger = 0;
    const version = (this.#challenger === copy.challenger && copy.challenger) || copy.version;
    const query = { state: JSON.parse(this.#state), mask: this.#mask, previous, knownActions, skill, explores: this.#reports };
    try {
      this.#choice = copy.choose(query, version);
    } catch (refusal) {
      this.#episode = null;
      throw refusal;
    }
    if (!this.#choice) this.#fallBack();
  }

  /** A late answer is never looked at. */
  async #call(ask) {
    const { link, deadline } = this.#shared;
    try {
      const pending = ask();
      if (!pending) return this.#result({});
      this.#awaited = pending;
      const ms = link.isStalled(deadline) ? this.#actedAt + STALLED_STEP_MS - now() : deadline;
      const answer = (ms > 0 && (await within(ms, pending))) || {};
      // The game has begun another episode meanwhile.
      if (this.#awaited !== pending) return null;
      [this.#awaited, this.#actedAt] = [undefined, now()];
      return this.#result(answer);
    } finally {
      await yieldIfDue();
    }
  }

  /** A refusal is thrown by the first call to find it, and ends its episode. */
  #result(answer, earlier) {
    const { link } = this.#shared;
    if (link.local) return this.#episode && this.#choice.action;
    if (link.refusal || answer.detail) {
      this.#episode = null;
      link.throwRefusal();
      throw new Refused(answer.detail);
    }
    if (!this.#episode) return null;
    if (answer.action !== undefined) this.#choice = answer;
    else if (earlier !== undefined && (!this.#mask || this.#mask[earlier])) this.#choice = { action: earlier };
    else this.#fallBack();
    return this.#choice.action;
  }

  #fallBack() {
    const shared = this.#shared;
    if (!shared.fallbacks++) shared.link.warnOnce(`playing a fallback, with no answer from ${shared.link.service.url}`);
    this.#choice = { action: shared.fallback(JSON.parse(this.#state), this.#mask) };
  }
}
