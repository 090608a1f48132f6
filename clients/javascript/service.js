// Requests to one policy, one at a time.

import { inNode, later, within } from "./runtime.js";

// For a reply to begin, and then for the rest, which may be a large download.
const [REPLY_MS, BODY_MS] = [10_000, 120_000];

const transport = inNode ? import("./http.js") : globalThis;

/** 401 too: the key may be an expired token, which the game can replace. */
export const isTemporary = (status) => [0, 401, 408, 429].includes(status) || status >= 500;

export class Service {
  #key;
  #token;
  #underWay;

  constructor(policy, url, key) {
    this.url = `${String(url).replace(/\/$/, "")}/v1/policies/${encodeURIComponent(policy)}`;
    if (!/^(https?:\/\/|[./])/i.test(this.url)) {
      throw new TypeError(`expected a url such as http://localhost:8000, got ${JSON.stringify(url)}`);
    }
    this.#key = key;
  }

  get key() {
    return this.#key;
  }

  set key(key) {
    [this.#key, this.#token] = [key, undefined];
  }

  /** The status is 0 if there was no answer. After a 401, a key that is a function is asked again. */
  async request(method, route, body, heldTag) {
    const hadToken = Boolean(this.#token);
    const reply = await this.#once(method, route, body, heldTag);
    if (reply.status !== 401) return reply;
    this.#token = undefined;
    return hadToken ? this.#once(method, route, body, heldTag) : reply;
  }

  /** A request that outlives its page. */
  sendLast(route, body) {
    fetch(this.url + route, { method: "POST", headers: this.#headers(), body, keepalive: true }).catch(() => {});
  }

  close() {
    this.#underWay?.abort();
  }

  async #once(method, route, body, heldTag) {
    const control = (this.#underWay = new AbortController());
    try {
      if (typeof this.#key === "function") this.#token ||= await within(REPLY_MS, this.#key(), later);
    } catch (error) {
      return { status: 0, body: {}, detail: `no key: ${error}`, retryAfter: 0 };
    }
    let timer = later(REPLY_MS, () => control.abort());
    try {
      const headers = { ...this.#headers(), ...(heldTag && { "If-None-Match": `"${heldTag}"` }) };
      const options = { method, headers, body, signal: control.signal, cache: "no-store" };
      const reply = await (await transport).fetch(this.url + route, options);
      clearTimeout(timer);
      timer = later(BODY_MS, () => control.abort());
      const [status, text] = [reply.status, await reply.text()];
      const answer = (status !== 304 && JSON.parse(text)) || {};
      const retryAfter = 1000 * reply.headers.get("retry-after") || 0;
      return { status, body: answer, detail: String(answer.detail ?? `status ${status}`), retryAfter };
    } catch (error) {
      const detail = `no answer from ${this.url} (${error.code || error})${this.#originHint()}`;
      return { status: 0, body: {}, detail, retryAfter: 0 };
    } finally {
      clearTimeout(timer);
      this.#underWay = undefined;
    }
  }

  #headers() {
    const key = typeof this.#key === "function" ? this.#token : this.#key;
    return key ? { Authorization: `Bearer ${key}` } : {};
  }

  /** A browser does not let a page tell a refused origin from a stopped service. */
  #originHint() {
    const page = globalThis.location;
    if (!page || !/^http/i.test(this.url) || this.url.startsWith(`${page.origin}/`)) return "";
    return page.protocol === "file:"
      ? ". This page is a file: serve it from localhost, or from an origin that the service's --origins names"
      : `. If the service is running, it may need --origins ${page.origin}`;
  }
}
