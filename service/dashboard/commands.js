// Buttons that change something. Each acts once, on what was pointed at, and tells how it went.

import { call, policyPath, request } from "./api.js";
import { el, sentence, toast } from "./dom.js";
import { hasIntruded } from "./redraw.js";

let busy = false;

/** A handler for a click or a submit. `work` gives the words for its outcome. */
export const doing = (work, refresh, underWay = "Working…") => async (event) => {
  event.preventDefault();
  if (event.detail > 1) return; // the second half of a double click
  if (busy) return toast("The last change is still under way.", Infinity);
  if (event.detail && hasIntruded(event.currentTarget)) return toast("That button had only just moved there, so nothing was done.");
  document.body.classList.toggle("busy", (busy = true));
  toast(underWay, Infinity);
  const outcome = await work().catch((problem) => sentence(problem.message));
  document.body.classList.toggle("busy", (busy = false));
  toast(outcome);
  // The page's own loop reports a service that is away.
  await Promise.resolve(refresh()).catch(() => {});
};

export const said = (reply, done) => (reply.applied ? done : `Not yet: ${reply.reason}.`);

async function download(name) {
  const reply = await request(`${policyPath(name)}/export`);
  const href = URL.createObjectURL(await reply.blob());
  const file = name + reply.headers.get("Content-Disposition").match(/(\.\w+)"?$/)[1];
  el("a", { href, download: file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return `Downloaded ${file}.`;
}

/** Makers of the buttons for one policy. */
export function commandsFor(name, refresh) {
  const change = async (route, message, done, method = "POST") => {
    const reply = await call(policyPath(name) + route, method, message);
    return said(reply, done?.(reply) ?? sentence(reply.events.at(-1).detail));
  };
  const button = (id, text, label, work, underWay) =>
    el("button", { "data-id": id, "aria-label": label ?? false, onclick: doing(work, refresh, underWay) }, text);
  return {
    pause: (paused, text = paused ? "Pause learning" : "Resume learning") => button("pause", text, null, () =>
      change("", { learning: { paused } }, () => (paused ? "Paused. Transitions are still logged." : "Learning again."), "PATCH")),
    save: () => button("save", "Save a version", null, () => change("/versions", {}, (reply) => `Saved as version ${reply.version}.`)),
    download: () => button("download", "Download", null, () => download(name), "Downloading…"),
    accept: () => button("accept", "Accept the change", null, () => change("/accept-rewards")),
    rollBack: (version) => button(`version ${version}`, "Roll back", `Roll back to version ${version}`, () =>
      change("/rollback", { version }, () => `Serving version ${version}. What it had learned is kept as a version.`)),
    undo: (sender) => button(`undo ${sender}`, "Undo", `Undo ${sender}`, () =>
      change("/rebuild", { without: sender }), `Learning again without ${sender}…`),
    trust: (sender, trusted) => button(`trust ${sender}`, trusted ? "Trust" : "Stop trusting", `${trusted ? "Trust" : "Stop trusting"} ${sender}`, () =>
      change("/trust", { sender, trusted }, () => `${sender} is ${trusted ? "trusted" : "screened again"}.`)),
  };
}
