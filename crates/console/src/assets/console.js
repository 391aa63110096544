// Keeps a page current. Every page works without it, less the live updates.
//
// One rule shapes it: a click must land on what the person was looking at. So a card never moves
// while it can be answered, new ones go at the end, and buttons that have just appeared wait a moment.
"use strict";

const POLL_MS = 1000;
const ARMING_MS = 700;
/** How long a card that was settled elsewhere keeps its place from a new one. */
const LINGER_MS = 10000;
/** A gateway that is stopped or stuck keeps its connections open, and only silence shows it. */
const PATIENCE_MS = 4000;
/** A timeline that stays open takes in no more rows than this. */
const MAX_ROWS = 1000;

const { section, team } = document.body.dataset;
const title = document.title;
const byId = (id) => document.getElementById(id);
const cards = () => [...document.querySelectorAll("#cards > .card")];
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

/** For each settled card, the time from which it may give up its place. */
const settled = new WeakMap();
/** Keys answered here, which a page fetched just before the answer still lists. */
const answered = new Set();
const arming = new WeakMap();
let shown;

// `disabled` would take the focus from a button.
function enable(card, isEnabled) {
  card.ariaBusy = null;
  for (const button of card.querySelectorAll("button")) button.ariaDisabled = String(!isEnabled);
}

function arm(card) {
  if (settled.has(card) || card.ariaBusy) return;
  enable(card, false);
  clearTimeout(arming.get(card));
  arming.set(card, setTimeout(() => settled.has(card) || enable(card, true), ARMING_MS));
}

function settle(card, outcome, until) {
  settled.set(card, until);
  enable(card, false);
  card.classList.add("settled");
  card.querySelector(".outcome").textContent = outcome;
}

function revive(card) {
  settled.delete(card);
  card.classList.remove("settled");
  card.querySelector(".outcome").textContent = "";
  arm(card);
}

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const isToday = at.toDateString() === new Date().toDateString();
    const style = isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
    time.title = time.textContent;
    time.textContent = at.toLocaleString(undefined, style);
  }
}

/** Scrolls a box, and not the page, to one of its marks. */
function reveal(mark) {
  const box = mark.closest("pre");
  box.scrollTop = mark.offsetTop - box.clientHeight / 3;
}

function revealMarks(root) {
  for (const box of root.querySelectorAll("pre:has(mark)")) reveal(box.querySelector("mark"));
}

function step(link) {
  const marks = [...link.closest(".marks").querySelectorAll("mark")];
  const from = Math.max(0, marks.findIndex((mark) => mark.ariaCurrent));
  const to = (from + Number(link.dataset.step) + marks.length) % marks.length;
  marks.forEach((mark, index) => (mark.ariaCurrent = index === to ? "true" : null));
  link.parentElement.querySelector("span").textContent = `${to + 1} of ${marks.length}`;
  reveal(marks[to]);
}

const keysOf = (list) => new Set([...list.children].map((child) => child.dataset.key));

function additions(list, fresh) {
  const known = keysOf(list);
  return [...fresh.children].filter(({ dataset: { key } }) => !known.has(key) && !answered.has(key));
}

/** Puts its newer self into each child of `list` that has one, and returns those children. */
function revise(list, fresh) {
  const newer = new Map([...fresh.children].map((child) => [child.dataset.key, child]));
  return [...list.children].filter((child) => {
    const update = newer.get(child.dataset.key);
    if (!update || update.dataset.revision === child.dataset.revision || child.ariaBusy) return false;
    if (child.querySelector("details[open]")) update.querySelector("details").open = true;
    child.dataset.revision = update.dataset.revision;
    child.replaceChildren(...update.childNodes);
    return true;
  });
}

/** A row that leads to lines which the list lacks. */
function rowWithLink(href, text) {
  const row = Object.assign(document.createElement("li"), { className: "gap" });
  row.append(Object.assign(document.createElement("a"), { href, textContent: text }));
  return row;
}

/** How an element with `data-live` takes in its newer self. */
const merge = {
  append(list, fresh) {
    for (const card of revise(list, fresh)) {
      // Its buttons, and all below them, have moved.
      cards().forEach(arm);
      byId("announcer").textContent = `New evidence: ${card.querySelector("h2").textContent}`;
    }
    const added = additions(list, fresh);
    const old = [...list.children];
    if (added.length && old.every((card) => settled.get(card) <= Date.now())) list.replaceChildren();
    list.append(...added);
    for (const card of added.filter((child) => child.matches(".card"))) {
      arm(card);
      revealMarks(card);
      byId("announcer").textContent = `New: ${card.querySelector("h2").textContent}`;
    }
  },
  // No row is ever taken away, since someone may be reading it.
  prepend(list, fresh) {
    revise(list, fresh);
    const added = additions(list, fresh);
    if (list.children.length > MAX_ROWS) {
      if (added.length && list.firstChild.dataset.key) list.prepend(rowWithLink(location.href, "Show the newer lines"));
      return;
    }
    const hasGap = list.children.length && fresh.dataset.older && added.length === fresh.children.length;
    if (hasGap) list.prepend(rowWithLink(fresh.dataset.older, "Show the lines in between"));
    list.prepend(...added);
  },
  copy(element, fresh) {
    if (fresh.hasAttribute("href")) element.setAttribute("href", fresh.getAttribute("href"));
    else element.removeAttribute("href");
    if (element.innerHTML !== fresh.innerHTML) element.replaceChildren(...fresh.childNodes);
  },
};

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw response;
  return response;
}

async function refresh() {
  const before = cards();
  const { sections, revisions } = await (await get(`live?visible=${!document.hidden}`)).json();
  for (const badge of document.querySelectorAll("[data-count]")) {
    badge.textContent = sections[badge.dataset.count].count || "";
  }
  document.title = sections.approvals.count ? `(${sections.approvals.count}) ${title}` : title;

  const { keys } = sections[section];
  for (const card of before.filter((card) => !card.ariaBusy && !answered.has(card.dataset.key))) {
    const waits = card.dataset.key in keys;
    if (waits && settled.has(card)) revive(card);
    // A call that was approved elsewhere may run a moment later, so this is asked while the card lingers.
    if (!waits && !(settled.get(card) <= Date.now())) {
      const fate = await (await get(`fate?key=${card.dataset.revision}`)).json();
      if (!card.ariaBusy && !answered.has(card.dataset.key)) settle(card, fate, settled.get(card) ?? Date.now() + LINGER_MS);
    }
  }
  for (const key of answered) if (!(key in keys)) answered.delete(key);

  const state = JSON.stringify([keys, revisions[section]]);
  if (state === shown) return;
  const page = await parse(await get(location.href));
  localise(page);
  for (const element of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(element.id);
    // The timeline keeps its rows, so the page before them stays the same.
    if (fresh && !(element.id === "older" && element.href)) merge[element.dataset.live](element, fresh);
  }
  shown = state;
}

function explain(failure) {
  if (failure.status === 401) return "You are signed out. Reload to sign in again.";
  if (failure.status === 503) return "The console cannot reach its database. Trying again.";
  if (team !== undefined) return "The gateway is not answering. Trying again.";
  return "The console is not answering. If it has stopped, run: mcp-guardrails-kit console";
}

async function poll() {
  const start = performance.now();
  const trouble = await refresh().then(() => "", explain);
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  byId("pulse").textContent = trouble ? "Offline" : "Live";
  byId("pulse").className = trouble ? "off" : "on";
  // A long list is asked for less often, to leave the gateway its time.
  const spent = performance.now() - start;
  setTimeout(poll, Math.min(POLL_MS + 4 * spent, 3 * POLL_MS));
}

async function answer(card, button) {
  const body = new URLSearchParams(new FormData(card, button));
  enable(card, false);
  card.ariaBusy = "true";
  const late = "No answer yet. Yours may still be carried out, once the gateway responds.";
  const waiting = setTimeout(() => (card.querySelector(".outcome").textContent = late), PATIENCE_MS / 2);
  let outcome = "The console did not answer. Check the timeline before you try again.";
  try {
    const response = await fetch(location.pathname, { method: "POST", body });
    outcome = (await parse(response)).getElementById("outcome")?.textContent ?? explain(response);
    if (response.ok || response.status === 409) {
      if (response.ok) answered.add(card.dataset.key);
      settle(card, outcome, Date.now());
    }
  } catch {
    // The outcome above stands.
  }
  clearTimeout(waiting);
  byId("announcer").textContent = outcome;
  if (!settled.has(card)) {
    card.querySelector(".outcome").textContent = outcome;
    enable(card, true);
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("#cards > .card")) return;
  event.preventDefault();
  if (event.submitter?.ariaDisabled === "false") answer(event.target, event.submitter);
});

document.addEventListener("click", (event) => {
  if (!event.target.matches("[data-step]")) return;
  event.preventDefault();
  step(event.target);
});

// A closed box cannot be scrolled.
document.addEventListener("toggle", (event) => revealMarks(event.target), true);

// A tab can come to the front under a click that was meant for another window.
document.addEventListener("visibilitychange", () => {
  for (const card of cards()) {
    if (document.hidden && settled.has(card)) card.remove();
    else arm(card);
  }
});

const zone = byId("filter")?.elements.zone;
if (zone) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.body.classList.add("scripted");
localise(document);
revealMarks(document);
cards().forEach(arm);
poll();
