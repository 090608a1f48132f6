// The qloop client for browsers and Node: a game's connection to one policy. qloop.d.ts describes it.

import { checked, checkedSkill, isPlain } from "./arguments.js";
import { Cache } from "./cache.js";
import { Refused } from "./errors.js";
import { Link } from "./link.js";
import { Outbox } from "./outbox.js";
import { Player } from "./player.js";
import { inNode, within } from "./runtime.js";
import { Service } from "./service.js";

export { Refused };

const OPTIONS = ["url", "key", "deadline", "fallback", "queueSize", "local", "cacheDir", "cache_dir", "shipped", "skill"];
const BLANK = ["kind", "fields", "state_size", "hidden", "learning"];
const [QUEUE, LOCAL_QUEUE, CREATE_MS] = [10_000, 1_000_000, 3000];

// A link ends once no player can use it.
const abandoned = new FinalizationRegistry((link) => link.finish());

function anyLegal(_state, mask) {
  const legal = mask ? [...mask.keys()].filter((action) => mask[action]) : [];
  return legal[Math.floor(Math.random() * legal.length)] ?? 0;
}

/** One with no bins, which a table cannot take. */
function hasRealNumber(fields) {
  return Object.values(fields ?? {}).some((form) => {
    if (!isPlain(form) || form.choices) return form === "number";
    return form.fields ? hasRealNumber(form.fields) : (form.type ?? "number") === "number" && !form.bins;
  });
}

export class Client extends Player {
  #shared;

  constructor(policy, options = {}) {
    const { url = "http://127.0.0.1:8000", key, deadline = 1000, fallback = anyLegal } = checked(options, OPTIONS);
    const { queueSize, local = false, cacheDir = options.cache_dir, shipped } = options;
    const skill = checkedSkill(options.skill);
    if (shipped && !local) throw new TypeError("a shipped copy is only used with { local: true }");
    const service = new Service(policy, url, key ?? (inNode ? process.env.QLOOP_KEY : undefined));
    const outbox = new Outbox(queueSize ?? (local || cacheDir ? LOCAL_QUEUE : QUEUE));
    const cache = cacheDir ? new Cache(cacheDir, policy, outbox) : undefined;
    const link = new Link(service, outbox, cache, local, shipped);
    const shared = { link, deadline, fallback, fallbacks: 0, names: null, skill };
    super(shared, true);
    this.#shared = shared;
    abandoned.register(shared, link);
  }

  player(options = {}) {
    const { report, skill } = checked(options, ["report", "skill"]);
    return new Player(this.#shared, report ?? true, skill);
  }

  async create(actions, blank = {}) {
    const { link } = this.#shared;
    const { kind, fields, state_size: size } = checked(blank, BLANK);
    this.#shared.names = Array.isArray(actions) ? [...actions] : null;
    link.knownActions = this.#shared.names?.length ?? (Number(actions) || null);
    const first = link.create({ ...blank, actions, kind: kind ?? (size || hasRealNumber(fields) ? "dqn" : "table") });
    await link.ready;
    const reply = await within(CREATE_MS, first);
    if (reply?.status === 401) throw new Refused(reply.detail);
    link.throwRefusal(true);
  }

  async close(milliseconds) {
    const lost = await this.#shared.link.close(milliseconds);
    this.#shared.link.throwRefusal();
    return lost;
  }

  get ready() { return this.#shared.link.ready; }
  get version() { return this.#shared.link.copy?.version ?? null; }
  get fallbacks() { return this.#shared.fallbacks; }
  get dropped() { return this.#shared.link.outbox.dropped; }

  get key() { return this.#shared.link.service.key; }
  set key(key) { this.#shared.link.service.key = key; }

  get skill() { return this.#shared.skill; }
  set skill(skill) { this.#shared.skill = checkedSkill(skill); }

  get deadline() { return this.#shared.deadline; }
  set deadline(milliseconds) { this.#shared.deadline = milliseconds; }

  get fallback() { return this.#shared.fallback; }
  set fallback(fallback) { this.#shared.fallback = fallback; }
}
