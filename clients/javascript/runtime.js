// Timers and the program's end, in a browser or in Node.

// How long awaited calls may run on before the event loop gets a turn.
const SLICE_MS = 2;

export const inNode = Boolean(globalThis.process?.versions?.node) && !globalThis.document;
export const now = () => performance.now();

/** A timer that does not keep Node running. */
export function later(ms, action) {
  const timer = setTimeout(action, ms);
  timer.unref?.();
  return timer;
}

/** What the promise gives, or undefined if that takes too long. */
export function within(ms, promise, start = (ms, action) => setTimeout(action, ms)) {
  let timer;
  const late = new Promise((resolve) => (timer = start(Math.min(ms, 2 ** 31 - 1), resolve)));
  return Promise.race([promise, late]).finally(() => clearTimeout(timer));
}

let turn, turnAskedAt, channel;

/** Not by `setTimeout`, which browsers slow down to 4 ms, and to a second in a hidden tab. */
export function nextTurn() {
  return (turn ??= new Promise((resolve) => {
    const done = () => resolve((turn = undefined));
    turnAskedAt = now();
    if (inNode) return void setImmediate(done);
    (channel ??= new MessageChannel()).port1.onmessage = done;
    channel.port2.postMessage(null);
  }));
}

/** Awaiting a settled promise lets no reply or timer in, so a loop of calls must await this. */
export function yieldIfDue() {
  const next = nextTurn();
  return now() - turnAskedAt > SLICE_MS ? next : undefined;
}

/** The links that are not closed. Each can `finish` if there is time, and `leave` if not. */
export const openLinks = new Set();

let [isLeaving, leavesAgain] = [false, false];

function leave() {
  [isLeaving, leavesAgain] = [true, false];
  openLinks.forEach((link) => link.leave());
}

/** A game may end its episodes in a `pagehide` listener that runs after the one here. */
export function leaveAgainIfLeaving() {
  if (!isLeaving || leavesAgain) return;
  leavesAgain = true;
  queueMicrotask(leave);
}

if (inNode) {
  process.on("beforeExit", () => openLinks.forEach((link) => link.finish()));
  process.on("exit", leave);
} else {
  globalThis.addEventListener?.("pagehide", leave);
  globalThis.addEventListener?.("pageshow", () => (isLeaving = false));
  // A phone may end a hidden page without another event.
  globalThis.document?.addEventListener("visibilitychange", () => openLinks.forEach((link) => link.flush()));
}
