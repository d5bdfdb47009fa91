// Draws the route, and again every two seconds. A view or a panel is a function from the route to elements.

import { frame, locked, warnings } from "./frame.js";
import { listenToKeys } from "./keys.js";
import { get, Refusal, takeToken } from "./lib/api.js";
import { copy } from "./lib/command.js";
import { h, show } from "./lib/dom.js";
import { sentence } from "./lib/format.js";
import { note } from "./lib/parts.js";
import { here, panel, route } from "./lib/route.js";
import capability from "./panels/capability.js";
import definition from "./panels/definition.js";
import explain from "./panels/explain.js";
import node from "./panels/node.js";
import why from "./panels/why.js";
import catalogue from "./views/catalogue.js";
import decisions from "./views/decisions.js";
import map from "./views/map.js";
import pending from "./views/pending.js";
import rates from "./views/rates.js";
import reach from "./views/reach.js";

const REFRESH_MS = 2000;
const TYPING_MS = 150;

const views = new Map(Object.entries({ map, catalogue, reach, decisions, pending, rates }));
const panels = new Map(Object.entries({ node, capability, explain, why, definition }));
const [top, main, aside] = ["top", "view", "panel"].map((id) => document.getElementById(id));

let turn = 0; // of the latest drawing; an earlier one that ends later is dropped
let timer;
let summary;
let opened = ""; // what the panel is about
let opener; // gets the focus back when the panel closes

async function draw() {
  const mine = ++turn;
  const at = route();
  const view = views.has(at.view) ? at.view : "map";
  clearTimeout(timer);
  try {
    summary = await get("api/summary");
    const content = await views.get(view)(at, summary);
    if (mine !== turn) return;
    show(top, frame([...views.keys()], view, summary, true));
    if (!document.getElementById(`${view}-view`)) scrollTo(0, 0);
    show(main, warnings(summary), h("div", { id: `${view}-view` }, content));
    document.title = `${sentence(view)} · ${summary.trust_domain} · irca`;
    await drawPanel(at, () => mine === turn);
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return lock(error);
    show(top, frame([...views.keys()], view, summary, false));
    console.warn(error);
  }
  if (mine === turn && !document.hidden) timer = setTimeout(draw, REFRESH_MS);
}

async function drawPanel(at, isLatest) {
  const subject = panels.has(at.open) ? JSON.stringify([at.open, at.name, at.by]) : "";
  const fill = (content) => show(aside, h("a", { class: "close", href: panel(), "aria-keyshortcuts": "Escape" }, "Close"), h("div", {}, content));
  if (subject !== opened) {
    if (!opened) opener = document.activeElement;
    opened = subject;
    aside.hidden = !subject;
    fill(note("Reading…"));
    (subject ? aside : opener.isConnected ? opener : main).focus({ preventScroll: true });
  }
  if (!subject) return;
  const content = await panels.get(at.open)(at, summary).catch((error) => {
    if (!(error instanceof Refusal) || error.status === 401) throw error;
    return note(`${sentence(error.message)}.`);
  });
  if (isLatest()) fill(content);
}

function lock(refusal) {
  [summary, opened, aside.hidden, document.title] = [undefined, "", true, "irca"];
  show(top, frame([]));
  show(main, locked(refusal));
  show(aside);
}

function arrive() {
  takeToken();
  draw();
}

addEventListener("hashchange", arrive);
document.addEventListener("visibilitychange", draw);
document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));
document.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", here({ q: target.value }));
  clearTimeout(timer);
  timer = setTimeout(draw, TYPING_MS);
});
listenToKeys();
arrive();
