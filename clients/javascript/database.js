// A browser's storage for a cache: IndexedDB, under keys of [policy, id]. Tabs may share it.

import { warn } from "./errors.js";

const STORE = "kept";

const resultOf = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

export class Database {
  #name;
  #policy;
  #database;

  constructor(name, policy) {
    [this.#name, this.#policy] = [name, policy];
  }

  async read() {
    const opening = indexedDB.open(this.#name, 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    this.#database = await resultOf(opening);
    // Otherwise a page that deletes the database would wait for this one to close.
    this.#database.onversionchange = () => this.close();
    const store = this.#database.transaction(STORE, "readwrite").objectStore(STORE);
    const range = IDBKeyRange.bound([this.#policy], [this.#policy, []]);
    const [keys, records] = await Promise.all([store.getAllKeys(range), store.getAll(range)].map(resultOf));
    return records.filter((record, at) => {
      if (record?.id === keys[at][1] && record.steps >= 0 && typeof record.data === "string") return true;
      store.put(record, `damaged ${keys[at].join(" ")}`);
      store.delete(keys[at]);
      warn(`a damaged part of the cache ${this.#name} was set aside`);
      return false;
    });
  }

  write(records, gone) {
    const transaction = this.writeNow(records, gone);
    return new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
  }

  /** It commits without waiting for the page's next task, which a closing page never runs. */
  writeNow(records, gone) {
    const transaction = this.#database.transaction(STORE, "readwrite");
    const store = transaction.objectStore(STORE);
    for (const { id, steps, data } of records) store.put({ id, steps, data }, [this.#policy, id]);
    for (const id of gone) store.delete([this.#policy, id]);
    transaction.commit();
    return transaction;
  }

  close() {
    this.#database?.close();
  }
}
