// Pong on a grid, and all that it takes to give it a learning opponent. docs/guide.md explains it.

export const [COLUMNS, ROWS] = [18, 11];
export const ACTIONS = ["up", "stay", "down"];
export const LEARNING = { gamma: 0.8 };

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const anySlope = () => Math.floor(Math.random() * 3) - 1;

export class Pong {
  ball = { x: 2, y: 5, dx: 1, dy: 1 };
  // The middle row of each paddle, which is three rows high. The policy has the right one.
  left = 5;
  right = 5;
  score = { left: 0, right: 0 };
  // For each of the policy's recent chances, whether it returned the ball.
  returned = [];
  #action = null;

  constructor(client) {
    this.client = client;
  }

  /** Only what matters, and relative to the paddle, so that the same states come back often. */
  state() {
    const { x, y, dy } = this.ball;
    return [clamp(y - this.right, -3, 3), dy, x >= COLUMNS - 5 ? "near" : "far"];
  }

  /** One frame. An episode lasts for as long as the ball is on its way to the policy. */
  frame(leftWants) {
    const coming = this.ball.dx > 0;
    this.left += clamp(clamp(leftWants, 1, ROWS - 2) - this.left, -1, 1);
    if (!coming) return void this.#moveBall();

    this.#action ??= this.client.beginNow(this.state());
    const before = this.right;
    this.right = clamp(this.right + this.#action - 1, 1, ROWS - 2);
    const ending = this.#moveBall();
    if (ending) {
      this.returned = [...this.returned, ending === "hit"].slice(-20);
      this.#action = this.client.stepNow(ending === "hit" ? 1 : -1, null, { terminated: true });
    } else {
      // A small reward for moving closer makes the first minute's learning visible.
      const closer = Math.abs(this.ball.y - before) - Math.abs(this.ball.y - this.right);
      this.#action = this.client.stepNow(0.2 * closer, this.state());
    }
  }

  /** Gives "hit" or "miss" if the ball has reached a paddle's column. */
  #moveBall() {
    const ball = this.ball;
    if (ball.y + ball.dy < 0 || ball.y + ball.dy >= ROWS) ball.dy *= -1;
    ball.x += ball.dx;
    ball.y += ball.dy;
    if (ball.x > 0 && ball.x < COLUMNS - 1) return null;
    const hit = Math.abs(ball.y - (ball.dx > 0 ? this.right : this.left)) <= 1;
    if (hit) {
      this.ball = { ...ball, dx: -ball.dx, dy: anySlope() };
    } else {
      this.score[ball.dx > 0 ? "left" : "right"]++;
      this.ball = { x: 2, y: Math.floor(Math.random() * ROWS), dx: 1, dy: anySlope() };
    }
    return hit ? "hit" : "miss";
  }
}
