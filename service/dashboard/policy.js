// One policy's page.

import { actionName, call, policyPath } from "./api.js";
import { chart } from "./charts.js";
import { buttons, settingsCard, showVersions } from "./controls.js";
import { bars, card, clock, el, empty, figures, fill, number, table } from "./dom.js";
import { badges } from "./overview.js";
import { sendersCard } from "./senders.js";
import { gridCard, rowsCard, stateCard } from "./values.js";

// The service keeps about two minutes of points. The page keeps more while it is open.
const MOST_POINTS = 1800;

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const timed = (rows) => table(null, rows.map(({ time, detail }) => el("tr", el("td.when", clock(time)), el("td.text", detail))));

function serving({ mode, why, waiting_for, proven_version, trial }, epsilon) {
  const side = (name, { episodes, mean_return }) => el("tr", el("td", name), el("td", episodes), el("td", number(mean_return)));
  return [
    el("p", el("b", { "small steps": `Small steps from version ${proven_version}.`, "proven version": `Proven version ${proven_version}.` }[mode] ?? "Every update."), " ", sentence(why)),
    epsilon > 0.2 && el("p.soft", `It is still exploring: ${Math.round(100 * epsilon)}% of its actions try something out, which holds its returns down.`),
    waiting_for && el("p.soft", `Waiting for ${waiting_for}.`),
    trial && table(["Trial", "Episodes", "Return"], [side(`Version ${trial.version}`, trial.challenger), side("Served", trial.incumbent)]),
  ];
}

export function policyPage(name) {
  const path = policyPath(name);
  const [marks, actionsRow] = [el("div.row"), el("div.row")];
  const [body, hints, numbers, status, shares] = [el("div.stack.roomy"), el("div.stack"), el("div.card"), el("div"), el("div")];
  const [versionList, events, rejected] = [0, 1, 2].map(() => el("div.scroll", { tabindex: 0 }));
  const quiet = "No transitions yet.";
  const charts = [
    chart("Episode return", { mean_return: "return", epsilon: "ε" }, "No episode has ended yet."),
    chart("TD error and max Q", { td_error: "TD error", max_q: "max Q" }, quiet),
    chart("Traffic", { per_second: "transitions/s", lag: "lag" }, quiet),
  ];
  let [points, settings, lookups] = [[], null, []];

  function layOut(policy) {
    settings = settingsCard(policy, refresh);
    const [state, rows, grid] = [stateCard(policy), policy.kind === "table" && rowsCard(policy), policy.states.grid && gridCard(policy)];
    lookups = [state, rows, grid].filter(Boolean);
    const columns = (...cards) => el("div.columns", cards);
    fill(body,
      hints,
      numbers,
      columns(charts.map((one) => one.element)),
      rows && columns(grid?.element, rows.element),
      columns(card("What is served", status), state.element, card("Share of each action", shares)),
      columns(card("Versions", versionList), el("div.stack.roomy", settings.element, card("Events", events))),
      columns(sendersCard(name), card("Refused input", rejected)),
    );
  }

  async function refresh() {
    const [policy, activity, versions] = await Promise.all(["", "/activity", "/versions"].map((route) => call(path + route)));
    if (!settings) layOut(policy);
    const [{ live, transitions }, latest] = [policy, activity.points.at(-1)];
    points = [...points.filter((point) => point.time < activity.points[0]?.time), ...activity.points].slice(-MOST_POINTS);
    charts.forEach((one) => one.draw(points));
    fill(marks, badges(policy));
    fill(actionsRow, buttons(policy, refresh));
    fill(hints, policy.hints.map((hint) => el("p.banner", hint)));
    const skipped = Object.values(policy.skipped).reduce((sum, count) => sum + count, 0);
    fill(numbers, figures({
      "Recent return": number(live.mean_return),
      Episodes: number(live.episodes),
      Transitions: number(transitions.stored),
      "Per second": number(latest && Date.now() / 1000 - latest.time < 5 ? Math.round(latest.per_second) : 0),
      "Learner lag": number(transitions.stored - transitions.applied - skipped),
      "ε": number(live.epsilon),
      Version: number(policy.version),
    }));
    fill(status, serving(policy.serving, live.epsilon));
    const most = Math.max(...activity.actions.map(({ share }) => share));
    fill(shares, activity.actions.length
      ? bars(activity.actions.map(({ action, share }) => [actionName(policy, action), share / most, `${Math.round(100 * share)}%`, share === most]))
      : empty(quiet));
    fill(events, policy.events.length ? timed(policy.events.toReversed()) : empty("Nothing has happened yet."));
    fill(rejected, activity.rejected.length ? timed(activity.rejected) : empty("Nothing has been refused lately."));
    showVersions(versionList, policy, versions, refresh);
    settings.show(policy);
    await Promise.all(lookups.map((lookup) => lookup.refresh()));
  }

  const heading = el("div.row.apart", el("div.row", el("h1", name), marks), actionsRow);
  return { title: name, content: [heading, body], refresh, close: () => charts.forEach((one) => one.close()) };
}
