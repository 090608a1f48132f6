// The page on which a person plays Pong against a policy that starts blank.

import { Client } from "../clients/javascript/qloop.js";
import { Problem, call, key, policyPath, serviceUrl } from "./api.js";
import { card, colour, el, figures, fill, number, toast } from "./dom.js";
import { ACTIONS, COLUMNS, LEARNING, Pong, ROWS } from "./pong.js";
import { gridCard } from "./values.js";

const [FRAME_MS, CELL] = [75, 48];
// Fast-forward is held back, since what is learned arrives once a second and should be seen to help.
const [FAST_MS, FAST_FRAMES] = [16, 10];
const KEYS = { ArrowUp: -1, w: -1, ArrowDown: 1, s: 1 };

/** Draws the game `part` of the way from where it was a frame ago. */
function draw(canvas, was, game, part, colours) {
  const pen = canvas.getContext("2d");
  const between = (from, to) => (Math.abs(to - from) > 1 ? to : from + (to - from) * part);
  const block = (fillStyle, x, y, width, height) => {
    Object.assign(pen, { fillStyle }).beginPath();
    pen.roundRect(...[x + 0.5 - width / 2, y + 0.5 - height / 2, width, height].map((cells) => cells * CELL), CELL);
    pen.fill();
  };
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (let row = 0; row < ROWS; row++) block(colours.line, (COLUMNS - 1) / 2, row, 0.08, 0.5);
  Object.assign(pen, { font: `600 ${CELL}px system-ui`, textAlign: "center", fillStyle: colours.soft });
  pen.fillText(game.score.left, canvas.width * 0.38, CELL * 1.4);
  pen.fillText(game.score.right, canvas.width * 0.62, CELL * 1.4);
  block(colours.second, -0.2, between(was.left, game.left), 0.35, 3);
  block(colours.accent, COLUMNS - 0.8, between(was.right, game.right), 0.35, 3);
  block(colours.ink, between(was.x, game.ball.x) * 0.96 + 0.34, between(was.y, game.ball.y), 0.5, 0.5);
}

export function playPage() {
  const client = new Client("pong", { url: serviceUrl, key: key(), local: true });
  const game = new Pong(client);
  const snapshot = () => ({ ...game.ball, left: game.left, right: game.right });
  let [mode, open, ready, wants, held, was, frameAt, grid] = ["stopped", true, false, 5, 0, snapshot(), 0, null];
  let colours = {};

  const canvas = el("canvas.court", {
    width: COLUMNS * CELL,
    height: ROWS * CELL,
    tabindex: 0,
    "aria-label": "Pong. Move your paddle with the up and down arrows.",
    onpointermove: (event) => (wants = Math.floor((event.offsetY / canvas.clientHeight) * ROWS)),
    onkeydown: (event) => event.key in KEYS && (event.preventDefault(), (held = KEYS[event.key]), (wants = game.left + held)),
    onkeyup: () => (held = 0),
  });
  const modes = Object.entries({ playing: "Play", fast: "Fast-forward" }).map(([name, text]) =>
    el("button", { "aria-pressed": "false", name, onclick: () => setMode(mode === name ? "stopped" : name) }, text));
  const forget = () => call(`${policyPath("pong")}/rollback`, "POST", { version: 1 }).then(() => {
    Object.assign(game, { returned: [], score: { left: 0, right: 0 } });
    toast("It is blank again.");
  }, (problem) => toast(problem.message));
  const [numbers, beside] = [el("div"), el("div.stack.roomy")];

  function setMode(next) {
    mode = next;
    modes.forEach((button) => button.setAttribute("aria-pressed", button.name === mode));
    if (mode === "playing") canvas.focus();
  }

  async function run() {
    while (open) {
      [was, frameAt] = [snapshot(), performance.now()];
      if (held) wants = game.left + held;
      try {
        if (ready && mode === "playing") game.frame(wants);
        if (ready && mode === "fast") for (let frame = 0; frame < FAST_FRAMES; frame++) game.frame(game.ball.y + game.ball.dy);
      } catch (refusal) {
        setMode("stopped");
        toast(refusal.message);
      }
      await new Promise((resolve) => setTimeout(resolve, mode === "fast" ? FAST_MS : FRAME_MS));
    }
  }

  function animate() {
    draw(canvas, was, game, Math.min(1, (performance.now() - frameAt) / FRAME_MS), colours);
    if (open) requestAnimationFrame(animate);
  }

  async function refresh() {
    colours = Object.fromEntries(["line", "soft", "ink", "accent", "second"].map((name) => [name, colour(name)]));
    if (!ready) {
      const { policies } = await call("v1/policies");
      await client.create(ACTIONS, { learning: LEARNING }).catch((refusal) => Promise.reject(new Problem(409, refusal.message)));
      const onGrid = policies.find((policy) => policy.states.grid);
      grid = onGrid && gridCard(onGrid, `Meanwhile, ${onGrid.name} learns its way`);
      beside.append(...(grid ? [grid.element] : []));
      ready = true;
    }
    const { live, transitions } = await call(policyPath("pong"));
    const share = game.returned.filter(Boolean).length / game.returned.length;
    fill(numbers, figures({
      "Balls returned": game.returned.length ? `${Math.round(100 * share)}%` : "–",
      "Steps learned": number(transitions.applied),
      "Exploring moves": `${Math.round(100 * live.epsilon)}%`,
    }));
    await grid?.refresh();
  }

  beside.append(card("Your opponent", numbers, el("p", el("a", { href: "#/policies/pong" }, "See its charts and its table"))));
  const court = card("Pong against a policy that starts blank",
    el("div.row", modes, el("button", { onclick: forget }, "Make it forget")),
    canvas,
    el("p.soft", "You have the left paddle: use the arrow keys, the mouse or a finger. Fast-forward lets a bot stand in for you."),
  );
  run();
  requestAnimationFrame(animate);
  const close = () => ((open = false), client.close().catch(() => {}));
  return { title: "Play", content: [el("h1", "Play"), el("div.wide-first", court, beside)], refresh, close };
}
