// The card on which a person enters a state, and sees what the policy makes of each action.

import { actionCount, actionName, call, policyPath, values } from "./api.js";
import { bars, card, el, number, sentence } from "./dom.js";
import { fill } from "./redraw.js";
import { control, meanings, plainestState } from "./states.js";

const MOST_BARS = 200;

function textControl(policy) {
  const { states, state_size } = policy;
  const placeholder = !state_size ? "3, or [1, 0], or text"
    : state_size > 100 && !states.layout ? `${state_size} numbers`
    : JSON.stringify(plainestState(policy));
  const input = el("input", { placeholder, required: true });
  const set = (state) => (input.value = typeof state === "string" ? state : JSON.stringify(state));
  return { element: el("label", "State", input), get: () => input.value, set };
}

/** The first reading of the text that the policy has learned from, or else the likeliest. */
async function meant(policy, text) {
  const readings = meanings(policy, text);
  if (policy.kind !== "table") return readings[0];
  for (const state of readings) {
    if ((await values(policy, { state }).catch(() => ({}))).known) return state;
  }
  // With bins, it may be a row as the table shows it, or its key in an exported file.
  const searches = policy.states.bins ? [text.trim(), JSON.stringify(readings[0])] : [];
  for (const search of searches) {
    const { rows: [row] } = await call(`${policyPath(policy.name)}/table?${new URLSearchParams({ search, limit: 1 })}`);
    if (row && [row.state, row.label].includes(search)) return row.example;
  }
  return readings.at(-1);
}

export function stateCard(policy) {
  const entry = policy.fields ? control(policy.states.layout) : textControl(policy);
  if (policy.fields) entry.set(plainestState(policy));
  const [result, mask] = [el("div"), Array(actionCount(policy)).fill(true)];
  let asked;

  function legality(action) {
    const name = actionName(policy, action);
    const onchange = ({ target }) => {
      target.checked ||= !mask.some((legal, other) => legal && other !== action); // one must stay legal
      mask[action] = target.checked;
      refresh();
    };
    return el("label.check", el("input", { type: "checkbox", "data-id": action, checked: mask[action], "aria-label": `${name} is legal`, onchange }), name);
  }

  function drawn({ q_values, action: best, known }, state) {
    const all = [...q_values.keys()];
    const shown = all.length > MOST_BARS ? all.sort((one, other) => q_values[other] - q_values[one]).slice(0, MOST_BARS) : all;
    return [
      !policy.fields && el("p.soft.clipped", "Read as ", el("code", typeof state === "string" ? state : JSON.stringify(state))),
      el("p", { "aria-live": "polite" }, known ? ["It would play ", el("b", actionName(policy, best)), "."] : "It has never learned from this state."),
      bars(shown.map((action) => [legality(action), q_values[action], number(q_values[action]), known && action === best])),
      el("p.soft", shown.length < all.length && `These are the best ${MOST_BARS} of ${number(all.length)}. `, "Untick an action that is not legal here."),
    ];
  }

  async function refresh() {
    const state = asked;
    if (state === undefined) return;
    try {
      const reply = await values(policy, { state, mask });
      if (state === asked) fill(result, drawn(reply, state));
    } catch (problem) {
      if (state !== asked) return;
      if (problem.status) asked = undefined;
      fill(result, el("p.error", sentence(problem.message)));
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    asked = policy.fields ? entry.get() : await meant(policy, entry.get()).catch(() => entry.get());
    await refresh();
  }

  const element = card("Try a state", el(policy.fields ? "form.stack" : "form.row.fields", { onsubmit }, entry.element, el("div", el("button", "Show values"))), result);
  function show(state) {
    entry.set((asked = state));
    element.scrollIntoView({ block: "nearest" });
    return refresh();
  }
  return { element, refresh, show };
}
