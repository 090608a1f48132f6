// Who sent the latest transitions. Reading the log takes work, so it is done only when asked.

import { call, policyPath } from "./api.js";
import { doing } from "./controls.js";
import { card, clock, el, empty, fill, number, table } from "./dom.js";

export function sendersCard(name) {
  const list = el("div.scroll", { tabindex: 0 });
  const row = ({ sender, transitions, episodes, mean_return, rewards, time, undone, undone_transitions, blocked }) =>
    el("tr",
      el("td.text", sender || "(none)", undone_transitions > 0 && (undone ? " (undone)" : ` (${number(undone_transitions)} undone)`), blocked && " (blocked)"),
      [transitions, episodes, mean_return].map((figure) => el("td", number(figure))),
      el("td", rewards.map(number).join(" to ")),
      el("td.when", clock(time)),
    );
  async function look() {
    const { senders, total } = await call(`${policyPath(name)}/senders`);
    const headings = ["Sender", "Transitions", "Episodes", "Return", "Rewards", "Last heard"];
    fill(list, total ? [
      table(headings, senders.map(row)),
      el("p.soft", "To undo one: ", el("code", "qloop rebuild POLICY --version N --without SENDER"), ". To keep a player out: ", el("code", "qloop keys block SENDER")),
    ] : empty("No transitions yet."));
    return `Senders in the latest transitions: ${number(total)}.`;
  }
  return card("Senders", el("div.row", el("button", { onclick: doing(look, () => {}) }, "Show who sent what")), list);
}
