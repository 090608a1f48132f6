// Commands for a newcomer to copy, which work on this very service.

import { actionName, key, policyPath, serviceUrl } from "./api.js";
import { el } from "./dom.js";
import { plainestState } from "./states.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl(path, message, options = "") {
  const authorization = key() ? '-H "Authorization: Bearer $QLOOP_KEY"' : "";
  const parts = [`curl ${options}${quoted(serviceUrl + path)}`, authorization, `-d ${quoted(JSON.stringify(message))}`];
  return el("pre", { tabindex: 0 }, parts.filter(Boolean).join(" \\\n  "));
}

const keyNote = () => key() && el("p.soft", "First put your key in the shell, with ", el("code", "export QLOOP_KEY=YOUR_KEY"), ".");

export const createExample = () => [keyNote(), curl(policyPath("enemy"), { kind: "table", actions: ["left", "right"] }, "-X PUT ")];

export function loopExample(policy) {
  const [path, state] = [`${policyPath(policy.name)}/step`, plainestState(policy)];
  const action = policy.actions.length ? actionName(policy, 0) : 0;
  const inShell = JSON.stringify(state).length < 500 && [
    keyNote(),
    el("p", "Begin an episode with its first state. The reply has an action to play:"),
    curl(path, { state, episode: "e1" }),
    el("p", "Report what that action earned and where it led, to get the next one. On the last step, add ", el("code", '"terminated": true'), ":"),
    curl(path, { state, action, reward: 1, next_state: state, episode: "e1" }),
  ];
  const python = `with qloop.Client(${JSON.stringify(policy.name)}, "${serviceUrl.slice(0, -1)}") as client:
    action = client.begin(state)
    while action is not None:
        state, reward, over = play(action)  # your game
        action = client.step(reward, state, terminated=over)`;
  return [
    inShell,
    el("p", "The clients, for Python, JavaScript, C# and Godot, make both calls for you:"),
    el("pre", { tabindex: 0 }, python),
    el("p", "qloop's guide, ", el("code", "docs/guide.md"), ", has a whole game. You can also ", el("a", { href: "docs/" }, "try each call in the browser"), "."),
  ];
}
