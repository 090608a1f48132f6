// Calling the service. The key lasts as long as the tab, and is never put in an address.

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const serviceUrl = new URL("..", import.meta.url).href;
export const key = () => sessionStorage.getItem("qloop-key") ?? undefined;
export const useKey = (text) => sessionStorage.setItem("qloop-key", text.trim());
export const policyPath = (name) => `v1/policies/${encodeURIComponent(name)}`;
export const actionName = (policy, action) => policy.actions[action] ?? String(action);

/** `body` is JSON text. */
export async function request(path, method = "GET", body = undefined) {
  const headers = key() ? { Authorization: `Bearer ${key()}` } : {};
  const response = await fetch(serviceUrl + path, { method, headers, body }).catch(() => {
    throw new Problem(0, "The service is not answering.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  throw new Problem(response.status, problem.detail);
}

export const call = async (path, method, message) => (await request(path, method, JSON.stringify(message))).json();
