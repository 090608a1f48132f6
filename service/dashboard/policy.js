// One policy's page.

import { answers } from "./answers.js";
import { actionName, call, policyPath } from "./api.js";
import { chart } from "./charts.js";
import { commandsFor } from "./commands.js";
import { settingsCard, versionsTable } from "./controls.js";
import { bars, card, el, empty, figures, moment, number, sentence, table } from "./dom.js";
import { badges } from "./overview.js";
import { fill } from "./redraw.js";
import { localPlayers, sendersCard } from "./senders.js";
import { stateCard } from "./trying.js";
import { gridCard, rowsCard } from "./values.js";

// The service keeps about two minutes of points. The page keeps more while it is open.
const MOST_POINTS = 1800;
// How far back "Per second" looks.
const RATE_SECONDS = 3;

const timed = (rows) =>
  el("ul.entries", rows.map(({ time, sender, detail }) => el("li", el("small", moment(time), sender && ` · ${sender}`), sentence(detail))));

function serving({ mode, why, waiting_for, proven_version, trial }, epsilon) {
  const side = (name, { episodes, mean_return }) => el("tr", el("td", name), el("td", episodes), el("td", number(mean_return)));
  return [
    el("p", el("b", { "small steps": `Small steps from version ${proven_version}.`, "proven version": `Proven version ${proven_version}.` }[mode] ?? "Every update."), " ", sentence(why)),
    epsilon > 0.2 && el("p.soft", `It is still exploring: ${Math.round(100 * epsilon)}% of its actions try something out, which holds its returns down.`),
    waiting_for && el("p.soft", `Waiting for ${waiting_for.replaceAll("`", "")}.`),
    trial && table(["Trial", "Episodes", "Return"], [side(`Version ${trial.version}`, trial.challenger), side("Served", trial.incumbent)]),
  ];
}

function actionShares(policy, actions) {
  const most = Math.max(...actions.map(({ share }) => share));
  return bars(actions.map(({ action, share }) => [actionName(policy, action), share, `${Math.round(100 * share)}%`, share === most]));
}

export function policyPage(name) {
  const path = policyPath(name);
  const [marks, actionsRow, body, top, numbers] = [el("div.row"), el("div.row"), el("div.stack.roomy"), el("div.stack.roomy"), el("div.card")];
  const [status, shares] = [el("div"), el("div")];
  const [versionList, events, rejected, local] = [0, 1, 2, 3].map(() => el("div.scroll", { tabindex: 0 }));
  const quiet = "No transitions yet.";
  const charts = [
    chart("Episode return", { mean_return: "return", epsilon: "ε" }, "No episode has ended yet."),
    chart("TD error and max Q", { td_error: "TD error", max_q: "max Q" }, "Nothing has been learned yet."),
    chart("Traffic", { per_second: "transitions/s", lag: "lag" }, quiet),
  ];
  const commands = commandsFor(name, refresh);
  const senders = sendersCard(name, commands);
  // `shape` is all that the layout depends on.
  let [shape, points, counts, settings, lookups, asked, drawn] = [null, [], [], null, [], 0, 0];

  function layOut(policy) {
    settings = settingsCard(policy, refresh);
    const state = stateCard(policy);
    const [rows, grid] = [policy.kind === "table" && rowsCard(policy, state.show), policy.states.grid && gridCard(policy)];
    lookups = [state, rows, grid].filter(Boolean);
    const columns = (...cards) => el("div.columns", cards);
    const stack = (...cards) => el("div.stack.roomy", cards);
    body.replaceChildren(
      top,
      numbers,
      columns(charts.map((one) => one.element)),
      columns(grid?.element, rows?.element, state.element),
      columns(card("What is served", status), card("Share of each action", shares), settings.element),
      columns(card("Versions", versionList), card("Events", events)),
      columns(senders.element, stack(card("Local players", local), card("Refused input", rejected))),
    );
  }

  /** From the count of all that is stored, whatever becomes of it. */
  function perSecond(time, stored) {
    counts = [...counts.filter((_, at) => !(counts[at + 1]?.time < time - RATE_SECONDS)), { time, stored }];
    const seconds = time - counts[0].time;
    return seconds > 0.5 ? Math.round((10 * (stored - counts[0].stored)) / seconds) / 10 : null;
  }

  async function refresh() {
    const turn = ++asked;
    const [policy, activity, versions] = await Promise.all(["", "/activity", "/versions"].map((route) => call(path + route)));
    if (turn < drawn) return; // overtaken by a later one
    drawn = turn;
    const now = JSON.stringify([activity.id, policy.actions, policy.states, policy.learning.algo]);
    if (!shape) layOut(policy);
    if ((shape ??= now) !== now) return "outdated";
    const { live, transitions } = policy;
    points = [...points.filter((point) => point.time < activity.points[0]?.time), ...activity.points].slice(-MOST_POINTS);
    charts.forEach((one) => one.draw(points));
    fill(marks, badges(policy, activity.verdict));
    fill(actionsRow, commands.pause(!policy.learning.paused), commands.save(), commands.download());
    fill(top, answers(policy, activity, commands));
    const skipped = Object.values(policy.skipped).reduce((sum, count) => sum + count, 0);
    fill(numbers, figures({
      "Recent return": number(live.mean_return),
      Episodes: number(live.episodes),
      Transitions: number(transitions.stored),
      "Per second": number(perSecond(activity.time, transitions.stored)),
      "Learner lag": number(transitions.stored - transitions.applied - skipped),
      Exploring: `${Math.round(100 * live.epsilon)}%`,
      Version: number(policy.version),
    }));
    fill(status, serving(policy.serving, live.epsilon));
    fill(shares, activity.actions.length ? actionShares(policy, activity.actions) : empty(transitions.stored ? "Nothing since its values were last replaced." : quiet));
    fill(events, policy.events.length ? timed(policy.events.toReversed()) : empty("Nothing has happened yet."));
    fill(rejected, activity.rejected.length ? timed(activity.rejected) : empty("Nothing has been refused lately."));
    fill(local, localPlayers(activity.local_players, policy));
    fill(versionList, versionsTable(policy, versions, commands));
    settings.show(policy);
    senders.refresh(policy);
    await Promise.all(lookups.map((lookup) => lookup.refresh()));
  }

  const heading = el("div.row.apart", el("div.row", el("h1", name), marks), actionsRow);
  return { title: name, policy: name, content: [heading, body], refresh, close: () => charts.forEach((one) => one.close()) };
}
