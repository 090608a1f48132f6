// Who sent the latest transitions. That takes reading the log, so it is not done each second.

import { call, policyPath } from "./api.js";
import { card, el, empty, moment, number } from "./dom.js";
import { fill } from "./redraw.js";

// The least time between two readings, and how many times longer than it took.
const [PAUSE_MS, IDLE_FACTOR] = [3000, 30];

function marks({ set_aside, set_aside_transitions, undone, undone_transitions, unusual, trusted, blocked }) {
  const part = (all, count, word) => (all ? word : count > 0 && `${number(count)} ${word}`);
  const warnings = [part(set_aside, set_aside_transitions, "set aside"), !undone && unusual];
  const notes = [part(undone, undone_transitions, "undone"), trusted && "trusted", blocked && "blocked"];
  return [warnings.map((text) => text && el("span.badge.warn", text)), notes.map((text) => text && el("span.badge", text))];
}

function entry(one, commands) {
  const { sender, transitions, episodes, mean_return, rewards, time, why, undone, trusted, set_aside, set_aside_transitions } = one;
  const doubted = set_aside || set_aside_transitions > 0;
  return el("li", { "data-id": sender },
    el("div.row.apart",
      el("div.row", el("b.name", sender || "(no name)"), marks(one)),
      sender && el("div.row", !undone && commands.undo(sender), (doubted || trusted) && commands.trust(sender, !trusted))),
    doubted && why && el("p", `Set aside because ${why}.`),
    el("small", [
      `transitions: ${number(transitions)}`,
      `rewards: ${[...new Set(rewards)].map(number).join(" to ")}`,
      episodes && `return: ${number(mean_return)}`,
      `last heard: ${moment(time)}`,
    ].filter(Boolean).join(" · ")),
  );
}

export function sendersCard(name, commands) {
  const [list, count] = [el("div.scroll", { tabindex: 0 }), el("p.soft")];
  const search = el("input", { type: "search", oninput: () => read().catch(() => {}) });
  let [dueAt, readings, shown] = [0, 0, {}];

  async function read() {
    const [reading, began] = [++readings, performance.now()];
    dueAt = Infinity;
    const { senders, total, hidden } = await call(`${policyPath(name)}/senders?${new URLSearchParams({ search: search.value })}`)
      .finally(() => (dueAt = performance.now() + Math.max(PAUSE_MS, IDLE_FACTOR * (performance.now() - began))));
    if (reading !== readings) return;
    shown.total = total;
    fill(list, senders.length ? el("ul.entries", senders.map((one) => entry(one, commands))) : empty(total ? "No sender matches." : "No transitions yet."));
    count.textContent = total ? `Senders lately: ${number(total)}, the unusual first.${hidden ? ` ${number(hidden)} more are not shown: search for them.` : ""}` : "";
  }

  /** It reads again at once for news of a sender, and otherwise only now and then, while it is in view. */
  function refresh({ revision, events }) {
    const news = events.findLast(({ kind }) => ["set aside", "trusted", "rebuilt", "served"].includes(kind))?.revision;
    const isDue = revision !== shown.revision && performance.now() > dueAt && (!shown.total || list.getBoundingClientRect().top < innerHeight);
    if (news === shown.news && !isDue) return;
    shown = { news, revision };
    read().catch(() => (shown = {}));
  }

  return { element: card("Senders", el("div.row.fields", el("label", "Search senders", search)), list, count), refresh };
}

export function localPlayers({ total, senders }, { learning }) {
  if (!total) {
    const closed = !learning.download && [" Players may do so once the setting ", el("code", "download"), " is true."];
    return el("p.soft", "Nobody has asked for a copy to act from in the last five minutes.", closed);
  }
  const line = ({ sender, time }) => el("li", { "data-id": sender }, el("div.row.apart", el("span.name", sender || "Games with no key or name"), el("small", moment(time))));
  return [
    el("p.soft", "These have asked for a copy to act from in the last five minutes."),
    el("ul.entries", senders.map(line)),
    total > senders.length && el("p.soft", `And ${number(total - senders.length)} more.`),
  ];
}
