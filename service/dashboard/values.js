// Looking at a policy's Q-values: for one state, as rows of a table, and on a grid.

import { actionName, call, policyPath, request } from "./api.js";
import { bars, card, el, empty, fill, number, table } from "./dom.js";

const ARROWS = { up: "↑", down: "↓", left: "←", right: "→" };
const PAGE = 50;
const MOST_COLUMNS = 30;

function spread(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return (value) => (high > low ? (value - low) / (high - low) : 0.5);
}

/** A state of that layout, with the lowest value for each part. */
function plainest({ type, shape, start, items, fields }) {
  if (type === "one_of") return start;
  if (type === "items") return items.map(plainest);
  if (type === "fields") return Object.fromEntries(Object.entries(fields).map(([name, part]) => [name, plainest(part)]));
  return Array(shape.reduce((size, side) => size * side, 1)).fill(0);
}

export function stateCard({ states, state_size, ...policy }) {
  const example = !state_size ? "3, or [1, 0], or text"
    : state_size > 100 && !states.layout ? `${state_size} numbers`
    : JSON.stringify(plainest(states.layout ?? states));
  const [input, result] = [el("input", { placeholder: example, required: true }), el("div", { "aria-live": "polite" })];
  let asked = null;
  async function refresh() {
    if (asked === null) return;
    // A table reads a state from its text. A network needs JSON, and its brackets may be left out.
    const state = !state_size ? JSON.stringify(asked) : /^\s*[[{]/.test(asked) || states.layout ? asked : `[${asked}]`;
    try {
      const reply = await (await request(`${policyPath(policy.name)}/q`, "POST", `{"state": ${state}}`)).json();
      const length = spread(reply.q_values);
      fill(result,
        bars(reply.q_values.slice(0, 200).map((q, action) => [actionName(policy, action), length(q), number(q), action === reply.action])),
        !reply.known && el("p.soft", "It has never learned from this state."),
      );
    } catch (problem) {
      asked = null;
      fill(result, el("p.error", problem.message));
    }
  }
  const onsubmit = (event) => (event.preventDefault(), (asked = input.value), refresh());
  const form = el("form.row.fields", { onsubmit }, el("label", "State", input), el("button", "Show values"));
  return { element: card("Try a state", form, result), refresh };
}

export function rowsCard(policy) {
  let offset = 0;
  const [rows, count] = [el("div.scroll", { tabindex: 0 }), el("span.soft")];
  const turn = (by) => () => ((offset = by ? offset + by : 0), refresh().catch(() => {}));
  const search = el("input", { type: "search", oninput: turn(0) });
  const [earlier, later] = [el("button", { onclick: turn(-PAGE) }, "Previous"), el("button", { onclick: turn(PAGE) }, "Next")];
  const query = () => new URLSearchParams({ search: search.value, offset, limit: PAGE }).toString();
  async function refresh() {
    const sent = query();
    const found = await call(`${policyPath(policy.name)}/table?${sent}`);
    if (sent !== query()) return;
    const cells = (row) => row.q_values.slice(0, MOST_COLUMNS).map((q, action) => el(action === row.action ? "td.best" : "td", number(q)));
    const headings = ["State", ...cells(found.rows[0] ?? { q_values: [] }).map((_, action) => actionName(policy, action))];
    fill(rows, found.rows.length
      ? table(headings, found.rows.map((row) => el("tr", el("td.state", row.state), cells(row))))
      : empty(search.value ? "No state matches." : "It has not learned any state yet."));
    count.textContent = found.total ? `${offset + 1} to ${offset + found.rows.length} of ${found.total.toLocaleString("en")}` : "";
    [earlier.disabled, later.disabled] = [offset === 0, offset + PAGE >= found.total];
  }
  const controls = el("div.row.fields", el("label", "Search states", search), earlier, later);
  return { element: card("Table", controls, rows, el("p", count)), refresh };
}

export function gridCard(policy, title = "Best action in each cell") {
  const [rows, columns] = policy.states.grid;
  const style = { "grid-template-columns": `repeat(${columns}, 1fr)`, "max-width": `${(21 * columns) / rows}rem` };
  const grid = el(columns > 6 ? "div.grid.dense" : "div.grid", { style });
  async function refresh() {
    const reply = await call(`${policyPath(policy.name)}/q`, "POST", { states: [...Array(rows * columns).keys()] });
    const best = reply.q_values.map((values) => Math.max(...values));
    const heat = spread(best.filter((_, cell) => reply.known[cell]));
    fill(grid, best.map((q, cell) => {
      if (!reply.known[cell] || reply.q_values[cell].every((other) => other === q)) return el("div.cell");
      const name = actionName(policy, reply.actions[cell]);
      const about = { title: `${cell}: ${name}, ${number(q)}`, style: { "--heat": heat(q).toFixed(2) } };
      return el(heat(q) > 0.6 ? "div.cell.known.hot" : "div.cell.known", about, el("b", ARROWS[name.toLowerCase()] ?? name), el("small", q.toFixed(2)));
    }));
  }
  return { element: card(title, grid, el("p.soft", "A stronger colour is a higher value. Blank cells have no best action yet.")), refresh };
}
