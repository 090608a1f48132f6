// The page on which a person plays Pong against a policy that starts blank.

import { Client } from "../clients/javascript/qloop.js";
import { Problem, call, key, policyPath, serviceUrl } from "./api.js";
import { doing, said } from "./commands.js";
import { Court } from "./court.js";
import { card, el, figures, number, sentence, toast } from "./dom.js";
import { ACTIONS, LEARNING, Pong } from "./pong.js";
import { fill } from "./redraw.js";
import { gridCard } from "./values.js";

const FRAME_MS = 75;
// Fast-forward is held back, since what is learned arrives once a second and should be seen to help.
const [FAST_MS, FAST_FRAMES] = [16, 10];
const PATH = policyPath("pong");

// It outlives the page, so that the score stays, and its client goes on sending the moves that wait.
let game;

const newGame = () => new Pong(new Client("pong", { url: serviceUrl, key: key(), local: true, cacheDir: "qloop-play" }));

export function playPage() {
  (game ??= newGame()).client.key = key();
  const snapshot = () => ({ ...game.ball, left: game.left, right: game.right });
  // `created` is the client that has made sure of the policy.
  let [mode, open, forgetting, created, was, frameAt, grid] = ["stopped", true, false, null, snapshot(), 0, undefined];
  // Without a copy of the policy, the opponent would only be the client's fallback.
  const canPlay = () => !forgetting && game.client.version !== null;

  const court = new Court(() => mode === "stopped" && setMode("playing"), () => setMode(mode === "stopped" ? "playing" : "stopped"));
  const modes = Object.entries({ playing: "Play", fast: "Fast-forward" }).map(([name, text]) =>
    el("button", { "aria-pressed": "false", name, onclick: () => setMode(mode === name ? "stopped" : name) }, text));
  const [numbers, beside] = [el("div"), el("div.stack.roomy")];

  function setMode(next) {
    mode = next;
    modes.forEach((button) => button.setAttribute("aria-pressed", button.name === mode));
    if (mode === "playing") court.canvas.focus();
  }

  async function forget() {
    court.canvas.focus({ preventScroll: true });
    await call(PATH);
    forgetting = true;
    try {
      // The moves that still wait would otherwise be learned afterwards.
      await game.client.close();
      return said(await call(`${PATH}/rollback`, "POST", { version: 1 }), "It is blank again.");
    } finally {
      game = newGame();
      await create().finally(() => (forgetting = false));
    }
  }

  async function create() {
    const { client } = game;
    await client.create(ACTIONS, { learning: LEARNING }).catch((refusal) => Promise.reject(new Problem(409, refusal.message)));
    created = client;
  }

  async function run() {
    while (open) {
      [was, frameAt] = [snapshot(), performance.now()];
      try {
        if (canPlay() && mode === "playing") game.frame(court.wanted(game.left));
        if (canPlay() && mode === "fast") for (let frame = 0; frame < FAST_FRAMES; frame++) game.frame(game.ball.y + game.ball.dy);
      } catch (refusal) {
        setMode("stopped");
        toast(sentence(refusal.message));
      }
      await new Promise((resolve) => setTimeout(resolve, mode === "fast" ? FAST_MS : FRAME_MS));
    }
  }

  function animate() {
    const message = !canPlay() ? "Fetching the opponent…" : mode === "stopped" ? "Press Play, or tap here" : "";
    court.draw(was, game, Math.min(1, (performance.now() - frameAt) / FRAME_MS), message);
    if (open) requestAnimationFrame(animate);
  }

  function showFigures(learned) {
    const share = game.returned.filter(Boolean).length / game.returned.length;
    fill(numbers, figures({
      Score: `${game.score.left} : ${game.score.right}`,
      "Balls returned": game.returned.length ? `${Math.round(100 * share)}%` : "–",
      ...learned,
    }));
  }

  async function refresh() {
    court.readColours();
    if (grid === undefined) {
      const onGrid = (await call("v1/policies")).policies.find((policy) => policy.states.grid);
      grid = onGrid ? gridCard(onGrid, `Meanwhile, ${onGrid.name} learns its way`) : null;
      if (grid) beside.append(grid.element);
    }
    if (forgetting) return;
    if (created !== game.client) await create();
    const [{ live, learning }, { seen }] = await Promise.all([call(PATH), call(`${PATH}/activity`)]).catch((problem) => {
      if (problem.status === 404) created = null; // it was deleted
      throw problem;
    });
    showFigures({ "Steps learned": learning.paused ? "paused" : number(seen), "Exploring moves": `${Math.round(100 * live.epsilon)}%` });
    await grid?.refresh().catch(() => {}); // its policy may be gone
  }

  beside.append(card("Your opponent", numbers, el("p", el("a", { href: "#/policies/pong" }, "See its charts and its table"))));
  // The keys stay with the court, or else the space bar would make it forget again.
  const forgetButton = el("button", { onclick: doing(forget, refresh, "Forgetting…"), onmousedown: (event) => event.preventDefault() }, "Make it forget");
  const table = card("Pong against a policy that starts blank",
    el("div.row", modes, forgetButton),
    court.canvas,
    el("p.soft", "Press Play. You have the left paddle: use the arrow keys, the mouse or a finger. Fast-forward lets a bot stand in for you."),
  );
  court.readColours();
  showFigures();
  run();
  requestAnimationFrame(animate);
  return {
    title: "Play",
    content: el("div.play.stack.roomy", el("h1", "Play"), el("div.wide-first", table, beside)),
    refresh,
    get meanwhile() {
      return canPlay() ? "The opponent plays on without learning, and this browser keeps the moves for later." : "There is no opponent to play yet.";
    },
    close: () => ((open = false), court.close()),
  };
}
