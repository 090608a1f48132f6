// All policies at a glance.

import { DIRECTIONS } from "./answers.js";
import { call } from "./api.js";
import { el, figures, number } from "./dom.js";
import { createExample } from "./examples.js";
import { fill } from "./redraw.js";

export function badges(policy, { direction, findings }) {
  const [, tone, trend] = DIRECTIONS[direction];
  return [
    el("span.badge", policy.kind === "dqn" ? "network (dqn)" : "table"),
    (policy.learning.paused || policy.frozen) && el("span.badge.warn", policy.frozen ? "frozen: cannot learn" : "paused"),
    trend && el(`span.badge.${tone}`, trend),
    findings.some(({ remedies }) => !remedies.includes("resume")) && el("span.badge.warn", "needs a look"),
    policy.serving.trial && el("span.badge", "trial"),
  ];
}

const summary = (policy, verdict) =>
  el("a.card", { href: `#/policies/${encodeURIComponent(policy.name)}`, "data-id": policy.name },
    el("h2", policy.name),
    el("div.row", badges(policy, verdict)),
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
    createExample(),
    el("p", "It will appear here. Open it to see the two calls that your game makes."),
    el("p", "Or ", el("a", { href: "#/play" }, "play a game"), " against one that starts from nothing."),
  );

export function overviewPage() {
  const list = el("div");
  async function refresh() {
    const [{ policies }, { verdicts }] = await Promise.all([call("v1/policies"), call("v1/verdicts")]);
    const cards = policies.filter(({ name }) => Object.hasOwn(verdicts, name)).map((policy) => summary(policy, verdicts[policy.name]));
    fill(list, cards.length ? el("div.columns.fill", cards) : nothingYet());
  }
  return { title: "Policies", content: [el("h1", "Policies"), list], refresh };
}
