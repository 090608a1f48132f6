// A policy's settings, and its versions.

import { call, policyPath } from "./api.js";
import { doing, said } from "./commands.js";
import { card, el, moment, number, table } from "./dom.js";

export function settingsCard(policy, refresh) {
  const rate = policy.kind === "dqn" ? "learning_rate" : "alpha";
  const stepSize = policy.learning.algo === "planning" ? {} : { [rate]: "α, step size" };
  const labels = { ...stepSize, gamma: "γ, foresight", epsilon: "ε, random share" };
  const edited = new Set();
  const inputs = Object.keys(labels).map((name) =>
    el("input", { name, type: "number", min: 0, max: 1, step: "any", required: true, oninput: () => edited.add(name) }));
  const onsubmit = doing(async () => {
    const changed = inputs.filter((input) => edited.has(input.name)).map((input) => [input.name, input.valueAsNumber]);
    if (!changed.length) return "Nothing was changed.";
    const reply = await call(policyPath(policy.name), "PATCH", { learning: Object.fromEntries(changed) });
    edited.clear();
    return said(reply, "Settings changed.");
  }, refresh);
  const form = el("form.row.fields", { onsubmit }, inputs.map((input) => el("label", labels[input.name], input)), el("button.main", "Apply"));
  return {
    element: card("Learning", form, el("p.soft", "An ε set here stays constant.")),
    show({ learning, live }) {
      for (const input of inputs.filter((one) => !edited.has(one.name) && one !== document.activeElement)) {
        input.value = input.name === "epsilon" ? Number(live.epsilon.toFixed(3)) : learning[input.name];
      }
    },
  };
}

export function versionsTable(policy, { versions, learned_since }, commands) {
  const moved = learned_since && policy.serving.mode !== "proven version";
  const row = ({ version, origin, time, episodes, mean_return }) =>
    el("tr", { "data-id": version },
      el("td", `${version}, ${origin} `,
        version === policy.version && el("span.badge.good", moved ? `served, plus ${number(learned_since)} learned` : "served"),
        version === policy.serving.trial?.version && el("span.badge.warn", "on trial")),
      el("td.soft", moment(time)),
      el("td", { title: `From ${number(episodes)} episodes` }, number(mean_return)),
      el("td", commands.rollBack(version)),
    );
  return table(["Version", "Saved", "Its return", ""], versions.toReversed().map(row));
}
