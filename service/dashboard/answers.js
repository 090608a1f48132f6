// The top of a policy's page: is it getting better, is anything wrong, and what should I do?

import { card, el, span } from "./dom.js";
import { loopExample } from "./examples.js";

// After so long with no transition, the page says that nobody is playing.
const IDLE_SECONDS = 60;

/** For each direction of the returns: the answer, its tone, and a badge. */
export const DIRECTIONS = {
  unknown: ["Too early to say.", "soft", null],
  better: ["Yes.", "good", "getting better"],
  "levelled off": ["It did, and has levelled off.", "good", "levelled off"],
  steady: ["It is holding steady.", "soft", "steady"],
  worse: ["No, it is getting worse.", "bad", "getting worse"],
};

// The remedies that are a card further down.
const CARDS = { versions: "Versions", senders: "Senders", settings: "Learning", refused: "Refused input" };

function goTo(title) {
  const target = document.querySelector(`section[aria-label="${title}"]`);
  target.scrollIntoView({ block: "center" });
  target.querySelector("input, [tabindex]")?.focus({ preventScroll: true });
}

function remedyButton(remedy, sender, commands) {
  const title = CARDS[remedy];
  if (title) return el("button", { "data-id": remedy, onclick: () => goTo(title) }, `Go to ${title}`);
  return { accept: commands.accept, resume: () => commands.pause(false, "Resume"), undo: () => commands.undo(sender), trust: () => commands.trust(sender, true) }[remedy]();
}

const answer = (text, tone) => el(`p.answer.${tone}`, text);
const list = (items) => el(items.length > 1 ? "ol" : "ol.single", items);

function nothingToDo(policy, direction, idle) {
  if (policy.frozen) return [answer("Nothing.", "soft"), el("p", "This network is frozen: it is served, but cannot learn.")];
  if (!policy.transitions.stored) return [answer("Connect your game.", "soft"), el("p", "It needs two calls, as shown below.")];
  if (idle) return [answer("Play.", "soft"), el("p", "It learns only from what your game reports.")];
  const next = direction === "steady" && !policy.evaluation
    ? "If it should play better than this, check that the state has all that it needs to decide, and that the rewards say what you want."
    : "Let the games go on.";
  return [answer("Nothing.", "good"), el("p", next)];
}

export function answers(policy, { verdict: { direction, detail, findings }, points, time }, commands) {
  const silence = time - points.at(-1)?.time;
  const idle = silence > IDLE_SECONDS;
  const id = ({ remedies, sender }) => ({ "data-id": `${remedies} ${sender}` });
  return [
    el("div.columns.answers",
      card("Is it getting better?",
        answer(...DIRECTIONS[direction]),
        el("p", policy.transitions.stored ? detail : "No game has reported a step yet."),
        idle && el("p.soft", `Nothing has come for ${span(silence)}.`)),
      card("Is anything wrong?", findings.length
        ? [answer("Yes.", "bad"), list(findings.map((one) => el("li", id(one), one.problem)))]
        : [answer("No.", "good"), el("p", "qloop has found nothing amiss in what it has been sent.")]),
      card("What should I do?", findings.length
        ? list(findings.map((one) => el("li", id(one), one.advice, el("div.row", one.remedies.map((remedy) => remedyButton(remedy, one.sender, commands))))))
        : nothingToDo(policy, direction, idle)),
    ),
    !policy.transitions.stored && !policy.frozen && card("The loop of two calls", loopExample(policy)),
  ];
}
