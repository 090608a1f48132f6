// Chooses the page from the address, and refreshes it once a second.

import { Problem, key, useKey } from "./api.js";
import { el, fill } from "./dom.js";
import { overviewPage } from "./overview.js";
import { playPage } from "./play.js";
import { policyPage } from "./policy.js";

const [main, trouble] = ["page", "trouble"].map((id) => document.getElementById(id));
// A page has a `title`, its `content`, a `refresh()`, and perhaps a `close()`.
let page;

function pageFor(address) {
  const [, section, name] = address.split("/");
  if (section === "policies" && name) return policyPage(decodeURIComponent(name));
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
    el("p.soft", "Make one with ", el("code", "qloop keys create NAME --role admin"), ". This tab keeps it until it is closed."),
    (key() || problem.status === 403) && el("p.error", { role: "alert" }, problem.message),
    el("div.row.fields", el("label", "Admin key", input), el("button.main", "Open")),
  );
  return { title: "Key", content, refresh() {} };
}

function missingPage(problem) {
  const content = el("div.card.narrow", el("h1", "Not found"), el("p", problem.message), el("a", { href: "#/" }, "All policies"));
  return { title: "Not found", content, refresh() {} };
}

async function show(next) {
  page?.close?.();
  page = next;
  document.title = `${next.title} · qloop`;
  main.replaceChildren();
  fill(main, next.content);
  (main.querySelector("input[type=password]") ?? main).focus({ preventScroll: true });
  while (page === next) {
    try {
      if (!document.hidden) await next.refresh();
      trouble.hidden = true;
    } catch (error) {
      if (page !== next) return;
      if (error instanceof Problem && [401, 403].includes(error.status)) return show(keyPage(error));
      if (error instanceof Problem && error.status === 404) return show(missingPage(error));
      trouble.textContent = `${error.message} Trying again…`;
      trouble.hidden = false;
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

addEventListener("hashchange", () => show(pageFor(location.hash)));
show(pageFor(location.hash));
