// Keeps a page current. Every page works without it, less the live updates.
//
// One rule shapes it: a click must land on what the person was looking at. So a card never moves
// while it can be answered, new ones go at the end, and buttons that have just appeared wait a moment.
"use strict";

const POLL_MS = 1000;
const ARMING_MS = 700;
/** How long a card that was settled elsewhere keeps its place from a new one. */
const LINGER_MS = 10000;

const section = document.body.dataset.section;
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

function settle(card, outcome, lingerMs) {
  settled.set(card, Date.now() + lingerMs);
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

/** Scrolls each box to its first marked span, which could be anywhere in a long text. */
function revealMarks(root) {
  for (const box of root.querySelectorAll("pre:has(mark)")) {
    box.scrollTop = box.querySelector("mark").offsetTop - box.clientHeight / 3;
  }
}

const keysOf = (list) => new Set([...list.children].map((child) => child.dataset.key));

function additions(list, fresh) {
  const known = keysOf(list);
  return [...fresh.children].filter(({ dataset: { key } }) => !known.has(key) && !answered.has(key));
}

/** How an element with `data-live` takes in its newer self. */
const merge = {
  append(list, fresh) {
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
  prepend(list, fresh) {
    const kept = keysOf(fresh);
    list.prepend(...additions(list, fresh));
    for (const row of [...list.children]) if (!kept.has(row.dataset.key)) row.remove();
  },
  copy(element, fresh) {
    if (fresh.hasAttribute("href")) element.setAttribute("href", fresh.getAttribute("href"));
    else element.removeAttribute("href");
    if (element.innerHTML !== fresh.innerHTML) element.replaceChildren(...fresh.childNodes);
  },
};

async function get(url) {
  const response = await fetch(url);
  if (!response.ok) throw response;
  return response;
}

async function refresh() {
  const before = cards();
  const { keys, revisions } = await (await get(`live?visible=${!document.hidden}`)).json();
  for (const badge of document.querySelectorAll("[data-count]")) {
    badge.textContent = keys[badge.dataset.count]?.length || "";
  }
  document.title = keys.approvals.length ? `(${keys.approvals.length}) ${title}` : title;

  for (const card of before.filter((card) => !card.ariaBusy && !answered.has(card.dataset.key))) {
    const waits = keys[section].includes(card.dataset.key);
    if (waits && settled.has(card)) revive(card);
    if (!waits && !settled.has(card)) settle(card, "Answered elsewhere, changed or expired.", LINGER_MS);
  }
  for (const key of answered) if (!keys[section].includes(key)) answered.delete(key);

  const state = JSON.stringify([keys[section], revisions[section]]);
  if (state === shown) return;
  const page = await parse(await get(location.href));
  localise(page);
  for (const element of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(element.id);
    if (fresh) merge[element.dataset.live](element, fresh);
  }
  shown = state;
}

function explain(failure) {
  if (failure.status === 401) return "You are signed out. Reload to sign in again.";
  if (failure.status === 503) return "The console cannot reach its database. Trying again.";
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
  let outcome = "The console did not answer. Check the timeline before you try again.";
  try {
    const response = await fetch(location.pathname, { method: "POST", body });
    outcome = (await parse(response)).getElementById("outcome")?.textContent ?? explain(response);
    if (response.ok || response.status === 409) {
      if (response.ok) answered.add(card.dataset.key);
      settle(card, outcome, 0);
    }
  } catch {
    // The outcome above stands.
  }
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

// A tab can come to the front under a click that was meant for another window.
document.addEventListener("visibilitychange", () => {
  for (const card of cards()) {
    if (document.hidden && settled.has(card)) card.remove();
    else arm(card);
  }
});

localise(document);
revealMarks(document);
cards().forEach(arm);
poll();
