// Steps that have yet to reach the service, packed into batches that keep their ids.

const MOST_STEPS = 1000;
// In characters. A batch is small enough for a closing page to send.
const [BATCH_SIZE, REQUEST_SIZE, QUEUE_SIZE] = [2 ** 15, 2 ** 19, 2 ** 26];
// Roughly what a step, and a stretch, take beside their states.
const [STEP_SIZE, STRETCH_SIZE] = [30, 120];

const prefix = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
let count = 0;

export const uniqueName = () => `${prefix}-${(++count).toString(36).padStart(6, "0")}`;

export class Outbox {
  dropped = 0;
  /** How many steps wait. */
  length = 0;
  #limit;
  #batches = [];
  #size = 0;
  #open = emptyBatch();
  // For the cache to follow: the batches that it lacks, and the ids that it can forget.
  #unsaved = new Set();
  #delivered = [];

  constructor(limit) {
    this.#limit = limit;
  }

  /** How many steps would be lost if the program ended now. */
  get unsaved() {
    return [...this.#unsaved].reduce((steps, batch) => steps + batch.steps, this.#open.steps);
  }

  /** A step's states are JSON already, since the game may change its own values. */
  add(step) {
    if (this.length >= this.#limit || this.#size >= QUEUE_SIZE) {
      this.dropped++;
      return false;
    }
    const open = this.#open;
    let run = open.latest.get(step.episode);
    if (run?.at(-1).nextState !== step.state || run[0].version !== step.version || run[0].skill !== step.skill) {
      open.runs.push((run = []));
      open.latest.set(step.episode, run);
      open.size += STRETCH_SIZE + step.state.length;
    }
    run.push(step);
    this.length++;
    open.size += STEP_SIZE + step.nextState.length + 6 * (step.mask?.length ?? 0);
    if (++open.steps >= MOST_STEPS || open.size >= BATCH_SIZE) this.seal();
    return true;
  }

  seal() {
    const { runs, steps } = this.#open;
    if (!steps) return;
    // Ids sort by age, which is how a cache keeps them in order.
    const id = `${Date.now().toString(36)}-${uniqueName()}`;
    const batch = { id, steps, data: `{"id":"${id}","episodes":[${runs.map(stretch)}]}`, inCache: false };
    this.#open = emptyBatch();
    this.#size += batch.data.length;
    this.#batches.push(batch);
    this.#unsaved.add(batch);
  }

  /** Puts the batches of an earlier run first. */
  restore(kept) {
    this.#batches = [...kept.map((batch) => ({ ...batch, inCache: true })), ...this.#batches];
    for (const { steps, data } of kept) {
      this.length += steps;
      this.#size += data.length;
    }
  }

  /** As many as fit in one request. */
  oldest(mostSize = REQUEST_SIZE) {
    let [steps, size] = [0, 0];
    const end = this.#batches.findIndex((batch) => (steps += batch.steps) > MOST_STEPS || (size += batch.data.length) > mostSize);
    return this.#batches.slice(0, end < 0 ? undefined : Math.max(end, 1));
  }

  remove(oldest) {
    for (const batch of this.#batches.splice(0, oldest.length)) {
      this.length -= batch.steps;
      this.#size -= batch.data.length;
      this.#unsaved.delete(batch);
      if (batch.inCache) this.#delivered.push(batch.id);
    }
  }

  /** The batches that the cache lacks, and the ids that are gone since this was last asked. */
  changes() {
    this.seal();
    this.#unsaved.forEach((batch) => (batch.inCache = true));
    return [[...this.#unsaved], this.#delivered.splice(0)];
  }

  saved(batches) {
    batches.forEach((batch) => this.#unsaved.delete(batch));
  }
}

function emptyBatch() {
  return { runs: [], latest: new Map(), steps: 0, size: 0 };
}

/** A stretch is steps of one episode that follow each other, chosen by one version and skill. */
function stretch(run) {
  const last = run.at(-1);
  const rest = JSON.stringify({
    episode: last.episode,
    actions: run.map((step) => step.action),
    rewards: run.map((step) => step.reward),
    version: last.version,
    skill: last.skill ?? undefined,
    probabilities: last.version && run.map((step) => step.probability),
    masks: run.some((step) => step.mask) ? run.map((step) => step.mask) : undefined,
    next_action: last.nextAction,
    terminated: last.terminated || undefined,
    truncated: last.truncated || undefined,
  });
  return `{"states":[${run[0].state},${run.map((step) => step.nextState)}],${rest.slice(1)}`;
}
