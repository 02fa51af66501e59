// Adds live updates, keyboard shortcuts and the choice of theme. Every page also works without it.
"use strict";

const root = document.documentElement;
const byId = (id) => document.getElementById(id);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// The theme. This part runs before the page is drawn, so the wrong theme never flashes.

root.classList.add("has-script");
try {
  root.dataset.theme = localStorage.theme ?? "";
} catch {
  // The browser forbids storage, so a choice lasts only as long as the page.
}

function switchTheme() {
  const systems = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || systems) === "dark" ? "light" : "dark";
  root.dataset.theme = next === systems ? "" : next;
  try {
    localStorage.theme = root.dataset.theme;
  } catch {
    // As above.
  }
}

// Updating a page in place. Elements are kept wherever possible, so that typed text, focus, a
// selection and open folds all survive.

function update(current, fresh) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.nodeValue !== fresh.nodeValue) current.nodeValue = fresh.nodeValue;
    return;
  }
  // Fields belong to the operator. The hidden `once` must also stay, or a double click that
  // straddles an update would count as two different forms.
  if (current.matches("input, textarea, select") || current.isEqualNode(fresh)) return;
  for (const name of new Set([...current.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === current.getAttribute(name)) continue;
    if (value === null) current.removeAttribute(name);
    else current.setAttribute(name, value);
  }
  updateChildren(current, fresh);
}

// A form is known by its address, so that a button never comes to stand for another action.
const keyOf = (node) =>
  `${node.nodeName} ${node.id || node.getAttribute?.("action") || node.getAttribute?.("name") || ""}`;

function updateChildren(parent, fresh) {
  const unused = new Map();
  for (const child of parent.childNodes) {
    if (!unused.has(keyOf(child))) unused.set(keyOf(child), []);
    unused.get(keyOf(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const nodes of unused.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) update(kept, node);
    // Moving an element would reset its focus and scrolling, so the text around it moves instead.
    while (kept instanceof Element && next !== kept && next instanceof Text) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? node, next);
  }
}

const isAtTheEnd = () => innerHeight + scrollY >= root.scrollHeight - 40;
const isOnScreen = (element) => element.getBoundingClientRect().bottom > 0;
const followsTheTalk = () => byId("transcript")?.hasAttribute("data-latest") && isAtTheEnd();

// Returns the earliest message that the operator may be reading, so that the server keeps it.
function messageToKeep() {
  const isFollowing = followsTheTalk();
  return [...document.querySelectorAll("#transcript > .message")].find(
    (each) =>
      each.querySelector("details[open]") ||
      each.contains(document.activeElement) ||
      (!isFollowing && isOnScreen(each)),
  );
}

function show(page) {
  const focused = document.activeElement;
  const isFollowing = followsTheTalk();
  // Lists of rooms are left out, because a room that jumps to the top would take the view along.
  const rows = document.querySelectorAll("#content :is(li, article)[id]:not(.day, .links > *)");
  const anchors = [...rows].filter(isOnScreen).map((row) => [row, row.getBoundingClientRect().top]);
  const parts = ["brand", "inbox-count", "banner"];
  if (document.body.dataset.live === "content") {
    parts.push("content");
    document.title = page.title;
  }
  for (const id of parts) update(byId(id), page.getElementById(id));
  document.body.dataset.version = page.body.dataset.version;

  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  const [anchor, top] = anchors.find(([row]) => row.isConnected) ?? [];
  if (isFollowing) scrollTo(0, root.scrollHeight);
  else if (anchor && scrollY > 0) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// Live updates. The console answers `changes` when something has happened, or after a while.

async function refresh() {
  const address = new URL(document.body.dataset.live === "content" ? location.href : "overview", location);
  const keep = messageToKeep();
  if (keep) address.searchParams.set("keep", keep.id);
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.ok) show(page);
  return response.ok ? "" : `This page is out of date. ${page.getElementById("problem")?.textContent ?? ""}`;
}

async function followChanges() {
  // A browser opens only a few connections to one server, so a hidden tab gives up its own.
  let waiting = new AbortController();
  document.addEventListener("visibilitychange", () => waiting.abort());
  for (;;) {
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    waiting = new AbortController();
    let problem = "The console does not answer, so this page may be out of date. It keeps trying.";
    try {
      const response = await fetch(`changes?after=${document.body.dataset.version}`, { signal: waiting.signal });
      if (response.ok) problem = await refresh();
      else if (response.status === 401) problem = "You are signed out. Open the address that the console printed.";
    } catch (error) {
      if (error.name === "AbortError") continue;
      if (error.name !== "TypeError") throw error; // A failed connection is a TypeError.
    }
    // Leaving a page also fails its request, which is not worth a warning.
    if (problem) await sleep(1000);
    if (byId("connection").textContent !== problem) byId("connection").textContent = problem;
    byId("connection").hidden = !problem;
    await sleep(problem ? 1000 : 500);
  }
}

// The keyboard.

let timeOfG = -Infinity;

function onKey(event) {
  const field = event.target.closest?.("input:not([type=checkbox], [type=radio]), textarea, select");
  if (field?.matches("textarea") && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    field.form.querySelector("button").click();
  }
  if (event.key === "Escape") byId("notice")?.remove();
  if (field || event.ctrlKey || event.metaKey || event.altKey) return;
  const followsG = event.timeStamp - timeOfG < 1500;
  timeOfG = event.key === "g" ? event.timeStamp : -Infinity;
  if (followsG) {
    [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key)?.click();
  } else if (event.key === "/") {
    event.preventDefault();
    const target = document.querySelector("[data-shortcut]");
    if (target) target.focus();
    else location.assign("search");
  } else if (event.key === "?" && !byId("keys").open) {
    byId("keys").showModal();
  }
}

function setUpNotice() {
  const address = new URL(location);
  address.searchParams.delete("notice");
  history.replaceState(null, "", address);
  byId("close-notice")?.addEventListener("click", (event) => {
    event.preventDefault();
    byId("notice").remove();
  });
  if (byId("notice")?.matches(".good")) setTimeout(() => byId("notice")?.remove(), 8000);
  if (byId("notice")) byId("words")?.focus({ preventScroll: true });
}

document.addEventListener("DOMContentLoaded", () => {
  if (!document.body.dataset.live) return;
  byId("theme").addEventListener("click", switchTheme);
  byId("show-keys").addEventListener("click", () => byId("keys").showModal());
  document.addEventListener("keydown", onKey);
  setUpNotice();
  if (byId("transcript") && !location.hash) scrollTo(0, root.scrollHeight);
  followChanges();
});
