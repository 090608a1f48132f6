// What all of a client's players share: a loop that talks to the service, and one that saves.

import { Refused, warn } from "./errors.js";
import { LocalCopy } from "./local.js";
import { inNode, later, leaveAgainIfLeaving, nextTurn, now, openLinks, within } from "./runtime.js";
import { isTemporary } from "./service.js";
import { isPlace, parsedCopy, readCopy } from "./shipped.js";

// How often steps are saved and, by a local client, sent.
const TICK_MS = 250;
// The first download waits so long for a call of `create`.
const CREATE_MS = 50;
const [MOST_QUERIES, LONGEST_PAUSE_MS] = [1000, 5000];
// On closing, a service that is silent for so long is taken to be away.
const SILENT_MS = 1000;
// Browsers let a closing page send 64 KiB.
const LAST_REQUEST_SIZE = 60_000;

const stepsIn = (batches) => batches.reduce((steps, batch) => steps + batch.steps, 0);

export class Link {
  copy;
  refusal;
  /** How many actions this build of the game has, once it has said. */
  knownActions = null;
  #cache;
  #opened;
  // For each player, its latest question.
  #queries = new Map();
  #creation;
  // When each kind of request is next due, and when the one under way began.
  #sendAt = 0;
  #retryAt = 0;
  #downloadAt;
  #askedAt = Infinity;
  #pause = 0;
  #failures = 0;
  #isAway = false;
  #stopped = false;
  #said = new Set();
  #wake = () => {};

  constructor(service, outbox, cache, local, shipped) {
    Object.assign(this, { service, outbox, local });
    if (shipped && !isPlace(shipped)) this.#startFrom(parsedCopy(shipped));
    this.#cache = cache;
    this.#downloadAt = local ? now() + CREATE_MS : Infinity;
    const reading = this.#open(shipped);
    this.#opened = reading.catch(() => {});
    // A promise of its own, so that a failure that nobody awaits is still reported.
    this.ready = reading.then(() => {});
    this.#opened.then(() => Promise.all([this.#talk(), cache && this.#save()]));
    openLinks.add(this);
  }

  isStalled(ms) {
    return this.#stopped || now() - this.#askedAt > ms;
  }

  report(step) {
    if (!this.outbox.add(step)) this.warnOnce("the queue is full, so new steps are dropped: see `queueSize`");
    leaveAgainIfLeaving();
  }

  /** An empty query only has the steps so far sent. The answer is empty if there is none, and null if overtaken. */
  ask(player, query) {
    this.#queries.get(player)?.answer(null);
    this.#wake();
    return new Promise((answer) => (this.#stopped ? answer({}) : this.#queries.set(player, { query, answer })));
  }

  /** It is tried until the service answers. This gives the first reply. */
  create(blank) {
    const body = JSON.stringify(blank);
    this.#retryAt = 0;
    this.#wake();
    return new Promise((answer) => (this.#creation = { body, answers: [...(this.#creation?.answers ?? []), answer] }));
  }

  throwRefusal(evenIfLocal = false) {
    const refusal = this.refusal;
    this.refusal = undefined;
    if (refusal && (evenIfLocal || !this.local)) throw refusal;
  }

  warnOnce(text) {
    if (this.#said.has(text) || this.#said.size >= 100) return;
    this.#said.add(text);
    warn(text);
  }

  /** Gives how many steps are neither delivered nor kept. */
  async close(ms) {
    await this.#opened;
    await this.#drain(ms);
    this.#stopped = true;
    this.#wake();
    this.service.close();
    await this.#cache?.save(this.copy, true);
    this.#cache?.close();
    openLinks.delete(this);
    return this.outbox.dropped + this.outbox.unsaved;
  }

  /** Closes for a game that did not. */
  async finish() {
    if (openLinks.has(this)) this.#warnOfLoss(await this.close());
  }

  flush() {
    this.#cache?.save(this.copy);
    this.#sendAt = 0;
    this.#wake();
  }

  /** Does what can be done without waiting. The link stays open, since a browser may bring its page back. */
  leave() {
    this.outbox.seal();
    this.#cache?.saveNow(this.copy);
    const batches = inNode ? [] : this.outbox.oldest(LAST_REQUEST_SIZE);
    if (batches.length) this.service.sendLast("/play", this.#playBody(batches, []));
    const fits = batches[0]?.data.length <= LAST_REQUEST_SIZE;
    const sent = fits && !this.#isAway && !this.isStalled(SILENT_MS) ? stepsIn(batches) : 0;
    this.#warnOfLoss(this.outbox.dropped + Math.min(this.outbox.unsaved, this.outbox.length - sent));
  }

  #warnOfLoss(lost) {
    if (lost) warn(`${lost} transitions never reached ${this.service.url}`);
  }

  async #open(shipped) {
    const kept = await this.#cache?.open();
    if (!this.local) return;
    // A page that is offline may have its cache, and no way to fetch a file.
    if (kept) this.#startFrom(this.copy?.orCached(kept) ?? kept);
    if (!isPlace(shipped)) return;
    const read = await readCopy(shipped).catch((error) => kept ?? Promise.reject(error));
    this.#startFrom(read.orCached(kept));
  }

  #startFrom(copy) {
    this.copy = copy;
    copy.allowUnknown((what) => this.warnOnce(`the local copy does not know ${what}, and plays on until it has a newer one`));
  }

  #playBody(batches, queries) {
    return `{"batches":[${batches.map((batch) => batch.data)}],"queries":[${queries}],"known_actions":${this.knownActions}}`;
  }

  /** With no time limit, it waits for as long as the service takes what it is sent. */
  async #drain(ms) {
    const [until, failures] = [now() + ms, this.#failures];
    const isHeldUp = () => this.#failures > failures || this.#retryAt > now() + SILENT_MS || this.isStalled(SILENT_MS);
    [this.#retryAt, this.#downloadAt] = [0, Infinity];
    while (this.outbox.length && !this.#stopped && (ms === undefined ? !isHeldUp() : now() < until)) {
      this.#sendAt = 0;
      this.#wake();
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  }

  async #save() {
    while (!this.#stopped) {
      await new Promise((resolve) => later(TICK_MS, resolve));
      await this.#cache.save(this.copy);
    }
  }

  async #talk() {
    // A turn of the event loop gathers all of a frame's questions.
    for (await nextTurn(); !this.#stopped; await nextTurn()) {
      const times = [this.#creation ? 0 : Infinity, this.outbox.length ? this.#sendAt : Infinity, this.#downloadAt];
      const waits = times.map((time) => Math.max(time, this.#retryAt) - now());
      const [creates, sends, downloads] = waits.map((wait) => wait <= 0);
      if (creates || sends || downloads || this.#queries.size) {
        this.#askedAt = now();
        if (creates) await this.#create();
        if (sends || this.#queries.size) await this.#play();
        if (downloads && !this.#creation) await this.#download();
        this.#askedAt = Infinity;
      } else {
        await within(Math.min(...waits, TICK_MS), new Promise((wake) => (this.#wake = wake)), later);
      }
    }
    this.#queries.forEach(({ answer }) => answer({}));
  }

  async #request(...request) {
    if (this.#stopped) return { status: 0, body: {}, retryAfter: 0 };
    const reply = await this.service.request(...request);
    this.#isAway = isTemporary(reply.status);
    if (this.#isAway && reply.status !== 429 && !this.#stopped) this.warnOnce(reply.detail);
    return reply;
  }

  async #create() {
    const creation = this.#creation;
    const reply = await this.#request("PUT", "", creation.body);
    if (reply.body.exists) reply.status = 200;
    if (!this.#mustRetry(reply)) {
      if (this.#creation === creation) this.#creation = undefined;
      if (reply.status >= 400) this.#refuse(reply.detail);
      else if (this.local) await this.#download();
    }
    creation.answers.forEach((answer) => answer(reply));
  }

  async #play() {
    const asked = [...this.#queries].slice(0, MOST_QUERIES).map(([player, one]) => (this.#queries.delete(player), one));
    const sends = now() >= this.#retryAt && !this.#creation;
    if (sends) this.outbox.seal();
    const batches = sends ? this.outbox.oldest() : [];
    const queries = asked.map(({ query }) => query).filter(Boolean);
    let choices = [];
    if (batches.length || queries.length) {
      const reply = await this.#request("POST", "/play", this.#playBody(batches, queries));
      this.#settle(reply, batches);
      choices = reply.body.choices ?? [];
    }
    for (const { query, answer } of asked) answer((query && choices.shift()) || {});
  }

  #settle(reply, batches) {
    // The policy, or the right to teach it, may yet come back.
    if (reply.status === 403 || reply.status === 404) {
      if (this.#creation) this.#retryAt = 0;
      else this.#refuseOnce(reply.detail);
      [reply.status, this.#isAway] = [503, true];
    }
    if (!batches.length || this.#mustRetry(reply)) return;
    const lost = reply.status >= 400 ? stepsIn(batches) : reply.body.rejected;
    if (lost) {
      this.outbox.dropped += lost;
      this.#refuse(reply.body.errors?.[0] ?? reply.detail);
    }
    this.outbox.remove(batches);
    this.#sendAt = this.outbox.oldest().length ? 0 : now() + TICK_MS;
  }

  async #download() {
    this.#askedAt = now();
    const { status, body, detail, retryAfter } = await this.#request("GET", "/local", undefined, this.copy?.document.tag);
    let wait = LONGEST_PAUSE_MS;
    if (status === 200 || status === 304) {
      try {
        if (status === 200) this.copy = new LocalCopy(body, this.copy);
        this.copy.allowUnknown(undefined);
        wait = 1000 * this.copy.document.refresh_seconds;
      } catch (error) {
        this.#refuseOnce(`the download cannot be used: ${error}`);
      }
    } else if (isTemporary(status) || status === 404) {
      if (status === 404) this.warnOnce(detail); // it may be about to be created
      wait = 2000;
    } else {
      this.#refuseOnce(detail);
    }
    this.#downloadAt = now() + Math.max(wait, retryAfter);
  }

  #mustRetry({ status, retryAfter }) {
    if (!isTemporary(status)) {
      this.#pause = 0;
      return false;
    }
    if (status !== 429) this.#failures++;
    this.#pause = Math.min(2 * this.#pause + 50, LONGEST_PAUSE_MS) * (0.8 + Math.random() / 5);
    this.#retryAt = now() + Math.max(this.#pause, retryAfter);
    return true;
  }

  #refuseOnce(detail) {
    if (!this.#said.has(detail)) this.#refuse(detail);
    this.#said.add(detail);
  }

  /** A local player's frame goes on, whatever becomes of its steps. */
  #refuse(detail) {
    this.refusal = new Refused(detail);
    if (this.local) this.warnOnce(detail);
  }
}
