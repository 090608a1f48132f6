// All policies at a glance.

import { call, serviceUrl } from "./api.js";
import { el, figures, fill, number } from "./dom.js";

export function badges(policy) {
  const { mode, trial } = policy.serving;
  return [
    el("span.badge", policy.kind === "dqn" ? "network (dqn)" : "table"),
    policy.learning.paused || policy.frozen ? el("span.badge.warn", policy.frozen ? "frozen: cannot learn" : "paused") : el("span.badge.good", mode),
    policy.hints.length > 0 && el("span.badge.warn", "needs a look"),
    trial && el("span.badge.warn", "trial"),
  ];
}

const summary = (policy) =>
  el("a.card", { href: `#/policies/${encodeURIComponent(policy.name)}`, "data-id": policy.name },
    el("h2", policy.name),
    el("div.row", badges(policy)),
    figures({
      "Recent return": number(policy.live.mean_return),
      Transitions: number(policy.transitions.stored),
      Version: number(policy.version),
    }),
  );

const nothingYet = () =>
  el("div.card.narrow",
    el("h2", "No policies yet"),
    el("p", "Create a blank one, which will learn from your game:"),
    el("pre", { tabindex: 0 }, `curl -X PUT ${serviceUrl}v1/policies/enemy \\\n  -d '{"kind": "table", "actions": ["left", "right"]}'`),
    el("p", "Or ", el("a", { href: "#/play" }, "play a game"), " against one that starts from nothing."),
  );

export function overviewPage() {
  const list = el("div");
  async function refresh() {
    const { policies } = await call("v1/policies");
    fill(list, policies.length ? el("div.columns.fill", policies.map(summary)) : nothingYet());
  }
  return { title: "Policies", content: [el("h1", "Policies"), list], refresh };
}
