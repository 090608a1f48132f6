// Node's storage for a cache: a file for each record, which appears whole or not at all.

import { createHash } from "node:crypto";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { mkdir, readFile, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { warn } from "./errors.js";
import { uniqueName } from "./outbox.js";

const [FILES_AT_ONCE, ABANDONED_MS] = [32, 60_000];

const digest = (text) => createHash("sha256").update(text).digest("hex");
const contents = ({ steps, data }) => `${digest(`${steps} ${data}`)} ${steps} ${data}`;

export const readText = (path) => readFile(path, "utf8");

export class Folder {
  #path;

  constructor(parent, policy) {
    this.#path = resolve(parent instanceof URL ? fileURLToPath(parent) : parent, `${encodeURIComponent(policy)}.qloop`);
  }

  async read() {
    await mkdir(this.#path, { recursive: true });
    const [names, records] = [(await readdir(this.#path)).sort(), []];
    // Another program may share the folder, and have delivered a batch meanwhile.
    const read = (name) => this.#read(name).catch((error) => (error.code === "ENOENT" ? null : Promise.reject(error)));
    while (names.length) records.push(...(await Promise.all(names.splice(0, FILES_AT_ONCE).map(read))));
    return records.filter(Boolean);
  }

  async write(records, gone) {
    for (const record of records) {
      const partial = this.#file(uniqueName(), "partial");
      await writeFile(partial, contents(record));
      await rename(partial, this.#file(record.id));
    }
    for (const id of gone) await rm(this.#file(id), { force: true });
  }

  /** For a program that is ending, and will run nothing more that is asynchronous. */
  writeNow(records, gone) {
    for (const record of records) {
      const partial = this.#file(uniqueName(), "partial");
      writeFileSync(partial, contents(record));
      renameSync(partial, this.#file(record.id));
    }
    for (const id of gone) rmSync(this.#file(id), { force: true });
  }

  close() {}

  #file(id, ending = "kept") {
    return join(this.#path, `${id}.${ending}`);
  }

  async #read(name) {
    const [id, ending] = name.split(".");
    const file = join(this.#path, name);
    if (ending === "partial" && Date.now() - (await stat(file)).mtimeMs > ABANDONED_MS) await rm(file);
    if (ending !== "kept") return null;
    const [, checksum, steps, data] = /^(\w+) (\d+) (.*)$/s.exec(await readText(file)) ?? [];
    if (checksum === digest(`${steps} ${data}`)) return { id, steps: Number(steps), data };
    const aside = this.#file(id, `damaged-${Date.now()}`);
    await rename(file, aside);
    warn(`a damaged part of the cache was set aside as ${aside}`);
    return null;
  }
}
