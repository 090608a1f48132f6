// Looking at a table's Q-values: as rows, and on a grid.

import { actionCount, actionName, call, policyPath, values } from "./api.js";
import { card, el, empty, number, table } from "./dom.js";
import { fill } from "./redraw.js";

const ARROWS = { up: "↑", down: "↓", left: "←", right: "→" };
const PAGE = 50;
const MOST_COLUMNS = 30;
// A search reads every row, so it is not repeated each second.
const SEARCH_MS = 5000;

function spread(figures) {
  const [low, high] = [Math.min(...figures), Math.max(...figures)];
  return (value) => (high > low ? (value - low) / (high - low) : 0.5);
}

/** `tryState` is given a state of the row that was chosen. */
export function rowsCard(policy, tryState) {
  let [offset, readAt] = [0, 0];
  const [rows, count, actions] = [el("div.scroll", { tabindex: 0 }), el("span.soft"), [...Array(actionCount(policy)).keys()]];
  const turn = (by) => () => ((offset = by === undefined ? 0 : Math.max(0, offset + by)), read().catch(() => {}));
  const search = el("input", { type: "search", oninput: turn() });
  const [earlier, later] = [el("button", { onclick: turn(-PAGE) }, "Previous"), el("button", { onclick: turn(PAGE) }, "Next")];
  const firsts = actions.filter((action) => action % MOST_COLUMNS === 0);
  const columns = el("select", { "aria-label": "Actions", onchange: turn(0) }, firsts.map((value) =>
    el("option", { value }, `${value + 1} to ${Math.min(value + MOST_COLUMNS, actions.length)} of ${actions.length}`)));
  const query = () => new URLSearchParams({ search: search.value, offset, limit: PAGE }).toString();

  async function read() {
    const sent = query();
    readAt = performance.now();
    const found = await call(`${policyPath(policy.name)}/table?${sent}`);
    if (sent !== query()) return;
    if (offset && !found.rows.length) return turn()(); // it has shrunk
    const shown = actions.slice(Number(columns.value)).slice(0, MOST_COLUMNS);
    const line = ({ state, label, example, q_values, action: best }) =>
      el("tr", { "data-id": state },
        el("td.state", el("button.link", { title: "Try this state", onclick: () => tryState(policy.state_size ? example : state) }, label)),
        firsts.length > 1 && el("td.best", actionName(policy, best)),
        shown.map((action) => el(action === best ? "td.best" : "td", number(q_values[action]))));
    const headings = ["State", ...(firsts.length > 1 ? ["Best"] : []), ...shown.map((action) => actionName(policy, action))];
    fill(rows, found.rows.length ? table(headings, found.rows.map(line)) : empty(search.value ? "No state matches." : "It has not learned any state yet."));
    count.textContent = found.total ? `${offset + 1} to ${offset + found.rows.length} of ${found.total.toLocaleString("en")}` : "";
    [earlier.disabled, later.disabled] = [offset === 0, offset + PAGE >= found.total];
  }

  const controls = el("div.row.fields", el("label", "Search states", search), firsts.length > 1 && el("label", "Actions", columns), earlier, later);
  const refresh = () => (search.value && performance.now() - readAt < SEARCH_MS ? null : read());
  return { element: card("Table", controls, rows, el("p", count)), refresh };
}

export function gridCard(policy, title = "Best action in each cell") {
  const [rows, columns] = policy.states.grid;
  const style = { "grid-template-columns": `repeat(${columns}, 1fr)`, "max-width": `${(21 * columns) / rows}rem` };
  const grid = el(columns > 6 ? "div.grid.dense" : "div.grid", { style });
  async function refresh() {
    const reply = await values(policy, { states: [...Array(rows * columns).keys()] });
    const best = reply.q_values.map((row) => Math.max(...row));
    const heat = spread(best.filter((_, cell) => reply.known[cell]));
    fill(grid, best.map((q, cell) => {
      if (!reply.known[cell] || reply.q_values[cell].every((other) => other === q)) return el("div.cell");
      const name = actionName(policy, reply.actions[cell]);
      const about = { title: `${cell}: ${name}, ${number(q)}`, style: { "--heat": heat(q).toFixed(2) } };
      return el("div.cell.known", about, el("b", ARROWS[name.toLowerCase()] ?? name), el("small", q.toFixed(2)));
    }));
  }
  return { element: card(title, grid, el("p.soft", "A stronger colour is a higher value. Blank cells have no best action yet.")), refresh };
}
