// The qloop client for browsers and Node: one player's loop of two calls, which never waits past
// its deadline. qloop.d.ts describes the interface.

const BATCH = 200;
const QUERIES_AT_ONCE = 4;
const REQUEST_MS = 10_000;

/** The service found fault with a message. Sending it again would not help. */
export class Refused extends Error {}

function anyLegal(_state, mask) {
  const legal = mask ? [...mask.keys()].filter((action) => mask[action]) : [0];
  return legal[Math.floor(Math.random() * legal.length)];
}

// 401 too: the key may be an expired token, which the game can replace.
const worthRetrying = (status) => [0, 401, 408, 429].includes(status) || status >= 500;

// JSON would make every Set and Map `{}`, and so one state.
function writable(_name, value) {
  if (value instanceof Set || value instanceof Map) throw new TypeError("expected an array or an object, not a Set or a Map");
  return value;
}

// A copy, since the game may change the value before it is sent. It throws for what JSON cannot hold.
const frozen = (value) => JSON.parse(JSON.stringify(ArrayBuffer.isView(value) ? [...value] : value ?? null, writable));

const isPlain = (value) => typeof value === "object" && value !== null && !(Symbol.iterator in value);

// A misspelt `terminated` must not pass for false, nor a URL or a mask in the place of options.
function checked(options, known) {
  const plain = isPlain(options);
  const stray = plain ? Object.keys(options).find((name) => !known.includes(name)) : options;
  if (plain && stray === undefined) return options;
  throw new TypeError(`expected options among { ${known.join(", ")} }, got ${JSON.stringify(stray)}`);
}

async function within(ms, promise) {
  let timer;
  const late = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  return Promise.race([promise, late]).finally(() => clearTimeout(timer));
}

export class Client {
  fallbacks = 0;
  dropped = 0;
  #url;
  #queueSize;
  #prefix = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  #count = 0;
  // The state that the player is in, and what is known of the action chosen for it.
  #last = null;
  #queue = [];
  #delivering = null;
  #asking = 0;
  #refusal = null;
  #closed = false;

  constructor(policy, options = {}) {
    const { url = "http://127.0.0.1:8000", key, deadline = 1000, fallback = anyLegal } =
      checked(options, ["url", "key", "deadline", "fallback", "queueSize"]);
    Object.assign(this, { key, deadline, fallback });
    this.#url = `${url.replace(/\/$/, "")}/v1/policies/${encodeURIComponent(policy)}`;
    this.#queueSize = options.queueSize ?? 10_000;
  }

  async create(actions, blank = {}) {
    const kind = "state_size" in checked(blank, ["state_size", "hidden", "learning"]) ? "dqn" : "table";
    const { status, answer } = await this.#request("PUT", "", { kind, actions, ...blank });
    // Only an admin key makes one. For any other, it is enough that it is there.
    if (status === 403 && (await this.#request("POST", "/q", { states: [] })).status === 200) return;
    if (status !== 200 && status !== 201) throw new Refused(answer.detail);
  }

  async begin(state, options) {
    const mask = isPlain(options) ? checked(options, ["mask"]).mask : options;
    const query = { state: frozen(state), mask: frozen(mask), episode: this.#name() };
    return this.#choose(query, this.#ask(query));
  }

  async step(reward, state, options = {}) {
    const { mask, terminated = false, truncated = false, played } =
      checked(options, ["mask", "terminated", "truncated", "played"]);
    if (!this.#last) throw new Error("no episode is under way: await begin(), and each step()");
    let last = this.#last;
    this.#last = null;
    if (played !== undefined && played !== last.action) {
      last = { state: last.state, episode: last.episode, action: played };
    }
    const query = { state: frozen(state), mask: frozen(mask), episode: last.episode };
    const outcome = { reward, next_state: query.state, next_mask: query.mask, terminated, truncated };
    const reply = this.#report(frozen({ ...last, ...outcome, id: this.#name() }));
    if (!terminated && !truncated) return this.#choose(query, reply ?? this.#ask(query));
    await this.#await(reply);
    return null;
  }

  async close(ms = 10_000) {
    await within(ms, this.#delivering);
    this.#closed = true;
    await this.#await(null);
    return this.#queue.length + this.dropped;
  }

  #name() {
    return `${this.#prefix}-${String(++this.#count).padStart(9, "0")}`;
  }

  async #choose({ state, mask, episode }, reply) {
    let { action, probability, version } = await this.#await(reply);
    if (action === undefined) {
      if (!this.fallbacks++) console.warn(`qloop: playing a fallback, with no answer from ${this.#url}`);
      [action, probability, version] = [this.fallback(state, mask)];
    }
    this.#last = { state, episode, action, probability, version };
    return action;
  }

  // A late reply is never looked at. A refusal is thrown by the first call to find it.
  async #await(reply) {
    const answer = (await within(this.deadline, reply)) ?? {};
    const refusal = this.#refusal;
    this.#refusal = null;
    if (refusal) throw refusal;
    return answer;
  }

  // An action with no transition: to begin with, or while transitions are queued.
  async #ask(query) {
    if (this.#asking >= QUERIES_AT_ONCE) return null;
    this.#asking++;
    const { answer } = await this.#request("POST", "/step", query, true);
    this.#asking--;
    return answer;
  }

  // Queues it. If nothing is before it, its own reply will bring the next action.
  #report(transition) {
    if (this.#queue.length >= this.#queueSize) {
      this.dropped++;
      return null;
    }
    if (this.#queue.push(transition) > 1) return null;
    return new Promise((reply) => (this.#delivering = this.#deliver(reply)));
  }

  async #deliver(reply) {
    let [pause, singly] = [0, 0];
    while (this.#queue.length && !this.#closed) {
      const some = this.#queue.slice(0, singly ? 1 : BATCH);
      const single = some.length === 1;
      const [route, body] = single ? ["/step", some[0]] : ["/transitions?wait=stored", some];
      const { status, answer, retryAfter } = await this.#request("POST", route, body, single);
      reply(answer);
      if (worthRetrying(status)) {
        pause = Math.max(retryAfter, Math.min(2 * pause + 50, 5000) * (0.8 + Math.random() / 5));
        await new Promise((resolve) => setTimeout(resolve, pause));
      } else if (status >= 400 && !single) {
        singly = some.length; // one of them is at fault, and the rest must get through
      } else {
        this.#queue.splice(0, some.length);
        [pause, singly] = [0, Math.max(0, singly - 1)];
      }
    }
  }

  // The status is 0 if there was no answer.
  async #request(method, route, message, refuses = false) {
    try {
      const response = await fetch(this.#url + route, {
        method,
        headers: this.key ? { Authorization: `Bearer ${this.key}` } : {},
        body: JSON.stringify(message),
        signal: AbortSignal.timeout(REQUEST_MS),
      });
      const [status, answer] = [response.status, await response.json()];
      if (refuses && status >= 400 && status < 500 && status !== 408 && status !== 429) {
        this.#refusal = new Refused(answer.detail);
      }
      return { status, answer, retryAfter: 1000 * response.headers.get("Retry-After") || 0 };
    } catch (error) {
      return { status: 0, answer: { detail: `no answer from ${this.#url}: ${error}` }, retryAfter: 0 };
    }
  }
}
