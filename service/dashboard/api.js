// Calling the service. The key lasts as long as the tab, and is never put in an address.

// How long a read, and a change, may wait for its reply to begin.
const [READ_MS, CHANGE_MS] = [10_000, 60_000];

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const serviceUrl = new URL("..", import.meta.url).href;
export const key = () => sessionStorage.getItem("qloop-key") ?? undefined;
export const useKey = (text) => sessionStorage.setItem("qloop-key", text.trim());
export const forgetKey = () => sessionStorage.removeItem("qloop-key");
export const policyPath = (name) => `v1/policies/${encodeURIComponent(name)}`;
export const actionName = (policy, action) => policy.actions[action] ?? String(action);
export const actionCount = (policy) => policy.actions.length ?? policy.actions;

export async function request(path, method = "GET", message = undefined) {
  // The service keeps this sender's slips out of the games' refused input.
  const headers = { "Qloop-Sender": "qloop-dashboard", ...(key() && { Authorization: `Bearer ${key()}` }) };
  const reads = method === "GET" || path.endsWith("/q");
  const control = new AbortController();
  const timer = setTimeout(() => control.abort(), reads && !path.endsWith("/export") ? READ_MS : CHANGE_MS);
  const options = { method, headers, body: JSON.stringify(message), signal: control.signal };
  const response = await fetch(serviceUrl + path, options).catch(() => null).finally(() => clearTimeout(timer));
  if (response?.ok) return response;
  const problem = await response?.json().catch(() => null);
  if (problem?.detail) throw new Problem(response.status, problem.detail);
  // A proxy answers in its own words for a service that is away.
  if (response && response.status < 502) throw new Problem(response.status, `The service answered ${response.status}.`);
  throw new Problem(0, `The service is not answering${reads ? "" : ", so that may or may not have been done"}.`);
}

export const call = async (path, method, message) => (await request(path, method, message)).json();

/** Without `known_actions`, the best action would be one that the oldest build of the game knows. */
export const values = (policy, query) =>
  call(`${policyPath(policy.name)}/q`, "POST", { ...query, known_actions: actionCount(policy) });
