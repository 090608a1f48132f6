// What a game keeps between runs: its copy of the policy, and batches not yet delivered.

import { Database } from "./database.js";
import { warn } from "./errors.js";
import { LocalCopy } from "./local.js";
import { inNode, now } from "./runtime.js";

const [COPY, SAVE_COPY_MS] = ["copy", 30_000];

/** A cache that fails is warned of, and the game goes on without it. */
export class Cache {
  #place;
  #policy;
  #outbox;
  #storage;
  #writing;
  #savedCopy;
  #copyDueAt = 0;

  constructor(place, policy, outbox) {
    [this.#place, this.#policy, this.#outbox] = [place, policy, outbox];
  }

  /** Fills the outbox, and gives the copy if there is one. */
  async open() {
    try {
      const Storage = inNode ? (await import("./folder.js")).Folder : Database;
      const storage = new Storage(this.#place, this.#policy);
      const records = await storage.read();
      this.#storage = storage;
      this.#outbox.restore(records.filter(({ id }) => id !== COPY));
      return (this.#savedCopy = usable(records.find(({ id }) => id === COPY)));
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** One write follows another, so that a batch is never removed before it has been written. */
  save(copy, isLast = false) {
    return (this.#writing = Promise.resolve(this.#writing).then(async () => {
      if (!this.#storage) return;
      const [records, gone] = this.#changes(copy, isLast);
      if (records.length || gone.length) await this.#storage.write(records, gone);
      this.#outbox.saved(records);
    }).catch((error) => this.#fail(error)));
  }

  saveNow(copy) {
    if (!this.#storage) return;
    try {
      const [records, gone] = this.#changes(copy, true);
      this.#storage.writeNow(records, gone);
      this.#outbox.saved(records);
    } catch (error) {
      this.#fail(error);
    }
  }

  close() {
    this.#storage?.close();
    this.#storage = undefined;
  }

  #changes(copy, isLast) {
    const [records, gone] = this.#outbox.changes();
    if (copy && copy !== this.#savedCopy && (isLast || now() > this.#copyDueAt)) {
      records.push({ id: COPY, steps: 0, data: JSON.stringify(copy.document) });
      [this.#savedCopy, this.#copyDueAt] = [copy, now() + SAVE_COPY_MS];
    }
    return [records, gone];
  }

  #fail(error) {
    warn(`nothing more is kept in ${this.#place}: ${error}`);
    this.close();
  }
}

function usable(record) {
  try {
    return record && new LocalCopy(JSON.parse(record.data));
  } catch (error) {
    return void warn(`the cached copy is damaged, or for a newer client, and was left out: ${error}`);
  }
}
