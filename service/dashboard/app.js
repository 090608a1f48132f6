// Chooses the page from the address, and refreshes it once a second.

import { Problem, call, forgetKey, key, policyPath, useKey } from "./api.js";
import { el, sentence } from "./dom.js";
import { overviewPage } from "./overview.js";
import { playPage } from "./play.js";
import { policyPage } from "./policy.js";

const [REFRESH_MS, SLOW_MS] = [1000, 2500];
const [main, trouble, signOut] = ["page", "trouble", "sign-out"].map((id) => document.getElementById(id));
// A page has a `title`, its `content` and a `refresh()`, which gives "outdated" if the page must be made anew.
// It may have a `close()`, and say what happens `meanwhile` when the service is away.
let page;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed as it is, with a bare %
  }
}

function pageFor(address) {
  const [, section, name] = address.split("/");
  if (section === "policies" && name) return policyPage(decoded(name));
  return section === "play" ? playPage() : overviewPage();
}

function keyPage(problem) {
  const input = el("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    useKey(input.value);
    show(pageFor(location.hash));
  };
  const content = el("form.card.narrow", { onsubmit },
    el("h1", "This service needs an admin key"),
    el("p.soft", "Make one with ", el("code", "qloop keys create NAME --role admin"), ". This tab keeps it until you sign out or close it."),
    (key() || problem.status === 403) && el("p.error", { role: "alert" }, sentence(problem.message)),
    el("div.row.fields", el("label", "Admin key", input), el("button.main", "Open")),
  );
  return { title: "Key", content, refresh() {} };
}

function missingPage(problem, name) {
  const content = el("div.card.narrow", el("h1", "Not found"), el("p", problem.message), el("a", { href: "#/" }, "All policies"));
  const refresh = () => call(policyPath(name)).then(() => "outdated", (error) => error.status === 404 || Promise.reject(error));
  return { title: "Not found", content, refresh };
}

function complain(text) {
  const whole = text && `${text} ${page.meanwhile ?? "What you see is out of date."} Trying again…`;
  if (trouble.textContent !== whole) trouble.textContent = whole;
  trouble.hidden = !text;
}

async function show(next) {
  page?.close?.();
  page = next;
  document.title = `${next.title} · qloop`;
  signOut.hidden = !key();
  main.replaceChildren(...[next.content].flat());
  (main.querySelector("input[type=password]") ?? main).focus({ preventScroll: true });
  while (page === next) {
    const slow = setTimeout(() => page === next && complain("The service is not answering."), SLOW_MS);
    const [outcome] = await Promise.allSettled([document.hidden || next.refresh()]);
    clearTimeout(slow);
    if (page !== next) return;
    const { value, reason } = outcome;
    if (value === "outdated") return show(pageFor(location.hash));
    if (reason instanceof Problem && [401, 403].includes(reason.status)) return show(keyPage(reason));
    if (reason?.status === 404 && next.policy) return show(missingPage(reason, next.policy));
    if (reason && !(reason instanceof Problem)) reportError(reason);
    complain(reason ? sentence(reason.message) : "");
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

// Loading the page again also ends the Play page's client, which holds the key.
signOut.onclick = () => (forgetKey(), location.reload());
addEventListener("hashchange", () => show(pageFor(location.hash)));
show(pageFor(location.hash));
