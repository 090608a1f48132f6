// Pong's court: drawing it, and reading where the person wants their paddle.

import { colour, el } from "./dom.js";
import { COLUMNS, ROWS } from "./pong.js";

const CELL = 48;
const KEYS = { ArrowUp: -1, KeyW: -1, ArrowDown: 1, KeyS: 1 };

export class Court {
  // The keys that are down, the latest last; and one that was let go before a frame saw it.
  #held = new Set();
  #tapped = 0;
  #row = Math.floor(ROWS / 2);
  #colours = {};
  #listening = new AbortController();

  /** `start` is called for a tap or an arrow, and `toggle` for the space bar. */
  constructor(start, toggle) {
    const point = (event) => (this.#row = Math.floor((event.offsetY / this.canvas.clientHeight) * ROWS));
    this.canvas = el("canvas.court", {
      width: COLUMNS * CELL,
      height: ROWS * CELL,
      tabindex: 0,
      "aria-label": "Pong. Move your paddle with the up and down arrows, and pause with the space bar.",
      onpointermove: point,
      onpointerdown: (event) => (point(event), start()),
      onkeydown: (event) => {
        if (event.code !== "Space" && !(event.code in KEYS)) return;
        event.preventDefault();
        if (event.repeat) return;
        if (event.code === "Space") return toggle();
        this.#held.add(event.code);
        this.#tapped = KEYS[event.code];
        start();
      },
    });
    // On the window, since a key may be let go anywhere.
    const options = { signal: this.#listening.signal };
    addEventListener("keyup", (event) => this.#held.delete(event.code), options);
    addEventListener("blur", () => this.#held.clear(), options);
  }

  /** The row that a paddle which is now at `row` should move to, in this frame. */
  wanted(row) {
    const direction = KEYS[[...this.#held].at(-1)] ?? this.#tapped;
    this.#tapped = 0;
    return direction ? (this.#row = row + direction) : this.#row;
  }

  readColours() {
    this.#colours = Object.fromEntries(["line", "soft", "ink", "accent", "second"].map((name) => [name, colour(name)]));
  }

  /** Draws the game `part` of the way from where it `was` a frame ago. */
  draw(was, game, part, message) {
    const [{ width, height }, pen, colours] = [this.canvas, this.canvas.getContext("2d"), this.#colours];
    const between = (from, to) => (Math.abs(to - from) > 1 ? to : from + (to - from) * part);
    const block = (fillStyle, x, y, wide, high) => {
      Object.assign(pen, { fillStyle }).beginPath();
      pen.roundRect(...[x + 0.5 - wide / 2, y + 0.5 - high / 2, wide, high].map((cells) => cells * CELL), CELL);
      pen.fill();
    };
    pen.clearRect(0, 0, width, height);
    for (let row = 0; row < ROWS; row++) block(colours.line, (COLUMNS - 1) / 2, row, 0.08, 0.5);
    Object.assign(pen, { font: `600 ${CELL}px system-ui`, textAlign: "center", fillStyle: colours.soft });
    pen.fillText(game.score.left, width * 0.38, CELL * 1.4);
    pen.fillText(game.score.right, width * 0.62, CELL * 1.4);
    block(colours.second, -0.2, between(was.left, game.left), 0.35, 3);
    block(colours.accent, COLUMNS - 0.8, between(was.right, game.right), 0.35, 3);
    block(colours.ink, between(was.x, game.ball.x) * 0.96 + 0.34, between(was.y, game.ball.y), 0.5, 0.5);
    Object.assign(pen, { font: `600 ${CELL * 0.8}px system-ui` }).fillText(message, width / 2, height * 0.8);
  }

  close() {
    this.#listening.abort();
  }
}
