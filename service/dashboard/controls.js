// Changing a policy: its settings, pausing, and its versions.

import { call, policyPath, request } from "./api.js";
import { card, clock, el, fill, number, table, toast } from "./dom.js";

/** A handler that tells how the work went, and then refreshes the page. */
export const doing = (work, refresh) => async (event) => {
  event.preventDefault();
  try {
    toast(await work());
    await refresh();
  } catch (problem) {
    toast(problem.message);
  }
};

const said = (reply, done) => (reply.applied ? done : `Not yet: ${reply.reason}.`);

export function buttons(policy, refresh) {
  const [path, paused] = [policyPath(policy.name), policy.learning.paused];
  const button = (id, text, work) => el("button", { "data-id": id, onclick: doing(work, refresh) }, text);
  return [
    button("pause", paused ? "Resume learning" : "Pause learning", async () =>
      said(await call(path, "PATCH", { learning: { paused: !paused } }), paused ? "Learning again." : "Paused. Transitions are still logged.")),
    button("save", "Save a version", async () => {
      const reply = await call(`${path}/versions`, "POST");
      return said(reply, `Saved as version ${reply.version}.`);
    }),
    button("download", "Download", async () => {
      const reply = await request(`${path}/export`);
      const href = URL.createObjectURL(await reply.blob());
      const download = policy.name + reply.headers.get("Content-Disposition").match(/(\.\w+)"?$/)[1];
      el("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      return `Downloaded ${download}.`;
    }),
  ];
}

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

export function showVersions(holder, policy, { versions, learned_since }, refresh) {
  const rollBack = (version) => doing(async () =>
    said(await call(`${policyPath(policy.name)}/rollback`, "POST", { version }), `Serving version ${version}. What it had learned is kept as a version.`), refresh);
  const row = ({ version, origin, time, mean_return }) =>
    el("tr",
      el("td", version, " ",
        version === policy.version && el("span.badge.good", learned_since ? `served, plus ${number(learned_since)} learned` : "served"),
        version === policy.serving.trial?.version && el("span.badge.warn", "on trial")),
      el("td", origin),
      el("td.when", { title: new Date(1000 * time).toString() }, clock(time)),
      el("td", number(mean_return)),
      el("td", el("button", { "data-id": version, "aria-label": `Roll back to version ${version}`, onclick: rollBack(version) }, "Roll back")),
    );
  fill(holder, table(["Version", "Origin", "Saved", "Return", ""], versions.toReversed().map(row)));
}
