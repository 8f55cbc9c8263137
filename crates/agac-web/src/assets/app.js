// The frame around every view, and the way from an address to a view.

import { ask, IS_STATIC, poll, query } from "./api.js";
import { fill, h, refresh } from "./dom.js";
import { meaning, number, when } from "./format.js";
import { changes } from "./views/changes.js";
import { home } from "./views/home.js";
import { lineage } from "./views/lineage.js";
import { records } from "./views/records.js";
import { invitedReview, review } from "./views/review.js";
import { run } from "./views/run.js";
import { workflow } from "./views/workflow.js";
import { alarm, button, empty, select } from "./widgets.js";

const VIEWS = new Map(Object.entries({ workflow, run, records, lineage, changes, review }));
/** @type {Pair[]} */
const TABS = [["workflow", "Workflow"], ["run", "Run"], ["records", "Records"], ["changes", "Changes"], ["review", "Review"]];

const SETTINGS = "agent-settings";

const address = (/** @type {string} */ view, /** @type {Params} */ params) => `#/${view}?${query(params)}`;
const [list, main, trouble] = [h("nav", { "aria-label": "Workflows" }), h("main"), alarm()];
let leaving = new AbortController();
/** @type {Workflow[]} */
let workflows = [];
/** @type {RunSummary[]} */
let runs = [];
/** Draws the parts of the frame that follow the runs. */
let follow = () => {};
/** @type {Attachment | null} */
let onScreen = null;
/** @type {import("./chat/panel.js").Panel | null} The static site has none. */
let chat = null;

/** The view and the parameters that an address names. */
function parse(/** @type {string} */ hash) {
  const [view = "", search] = hash.slice(2).split(/\?(.*)/s);
  return { view, params: new URLSearchParams(search) };
}

/** @param {string | null} theme With none, it follows the system. */
function setTheme(theme) {
  if (theme) localStorage.setItem("theme", (document.documentElement.style.colorScheme = theme));
}

function toggleTheme() {
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  setTheme((localStorage.getItem("theme") ?? (isDark ? "dark" : "light")) === "dark" ? "light" : "dark");
}

/** @param {string} current */
function drawList(current) {
  chat?.see(onScreen);
  const items = workflows.map(({ name, valid }) => {
    const status = valid ? runs.find((it) => it.workflow === name)?.status : "failed";
    return { name, words: valid ? meaning(status ?? "not run")[0] : "has errors", tone: meaning(status ?? "")[1] };
  });
  refresh(list, [items, current], () =>
    items.map(({ name, words, tone }) =>
      h(
        "a",
        { href: address("workflow", { workflow: name }), "aria-current": name === current && "page" },
        h("i", { class: `dot ${tone}`, title: words }),
        h("span", {}, name),
      ),
    ),
  );
}

/**
 * @param {Scene} scene
 * @param {string} view
 */
function tabs({ workflow, run, link }, view) {
  const own = runs.filter((it) => it.workflow === workflow.name);
  const waiting = own.find((it) => it.run === run)?.reviews ?? 0;
  const shown = TABS.filter(([name]) => name !== "review" || workflow.actions.some((it) => it.kind === "hitl"));
  const current = view === "lineage" ? "records" : view;
  /** @type {Pair[]} */
  const stepped = own.filter((it) => it.stepped).map((it) => [it.run, `Stepped ${it.run.slice(-8)} · ${meaning(it.status)[0]} · ${when(it.at ?? "")}`]);
  const choose = (/** @type {string} */ run) => (location.hash = address(current, { workflow: workflow.name, run }));
  return [
    h("nav", { "aria-label": "Views" }, shown.map(([name, title]) =>
      h("a", { href: link(name), "aria-current": name === current && "page" }, title,
        name === "review" && waiting > 0 && h("span", { class: "badge warn" }, number(waiting))))),
    stepped.length > 0 && view !== "workflow" && select("Run", [[workflow.name, "Main run"], ...stepped], run, choose),
  ];
}

/**
 * @param {URLSearchParams} params
 * @param {boolean} isAdmin
 */
async function showSettings(params, isAdmin) {
  const root = h("div", { class: "view" });
  document.title = "Assistant settings · agac";
  fill(main, trouble.element, isAdmin ? root : empty("The settings are for admins", "Ask one to change them."));
  (follow = () => drawList(""))();
  if (isAdmin) await (await import("./settings/page.js")).settings(root, params, () => chat?.reread());
}

/**
 * @param {string | null | undefined} role
 * @param {boolean} isCurrent The workflows have just been read.
 */
async function show(role, isCurrent) {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const { view, params } = parse(location.hash);
  const mayOperate = Boolean(role) && role !== "viewer";
  const isUnknown = params.has("workflow") && !workflows.some((it) => it.name === params.get("workflow"));
  if (!isCurrent && (workflows.length === 0 || isUnknown || view === "" || view === "workflow")) {
    workflows = await ask(IS_STATIC ? "catalog.json" : "api/workflows");
  }
  if (signal.aborted) return;
  onScreen = null;
  if (view === SETTINGS && !IS_STATIC) return showSettings(params, role === "admin");
  const [root, strip] = [h("div", { class: "view" }), h("div", { class: "tabs" })];
  const chosen = workflows.find((it) => it.name === params.get("workflow"));
  const draw = VIEWS.get(IS_STATIC ? "workflow" : view);
  document.title = chosen ? `${chosen.name} · agac` : "agac";
  if (!chosen || !draw) {
    fill(main, trouble.element, params.has("workflow") ? empty("There is no such workflow", "Pick one from the list.") : root);
    follow = () => {
      drawList("");
      refresh(root, runs, () => home(workflows, runs, address));
    };
    return follow();
  }
  const own = { workflow: chosen.name, run: params.get("run") };
  onScreen = own;
  /** @type {Scene} */
  const scene = {
    root, params, signal, mayOperate,
    workflow: chosen,
    run: own.run ?? chosen.name,
    link: (view, more) => address(view, { ...own, ...more }),
    keep(more) {
      for (const [name, value] of Object.entries(more)) params.set(name, String(value ?? ""));
      history.replaceState(null, "", address(view, Object.fromEntries(params)));
    },
  };
  const title = h("header", {}, h("h1", {}, chosen.name), h("p", { class: "muted" }, chosen.description));
  fill(main, title, !IS_STATIC && strip, trouble.element, root);
  follow = () => {
    drawList(chosen.name);
    refresh(strip, runs, () => tabs(scene, view));
  };
  follow();
  await draw(scene);
}

/** Draws the page for the user of a review's link: the review that the address names, or else the latest. */
async function showInvitation() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const { params } = parse(location.hash);
  const isNamed = (/** @type {ReviewRight} */ right) => right.run === params.get("workflow") && right.action === params.get("action");
  const current = invitations.find(isNamed) ?? invitations.at(-1);
  if (!current) return;
  const root = h("div", { class: "view" });
  document.title = `${current.run} · agac`;
  fill(list, invitations.map((right) =>
    h("a", { href: address("review", { workflow: right.run, action: right.action }), "aria-current": right === current && "page" }, h("span", {}, right.action))));
  fill(main, h("header", {}, h("h1", {}, current.run)), root);
  await invitedReview(root, current, signal);
}

let rereads = 0;
/** Draws what the assistant changed. A view of a run is left alone: it may hold what the user typed. */
async function reread() {
  const own = ++rereads;
  /** @type {Workflow[]} */
  const now = await ask("api/workflows");
  if (own !== rereads || JSON.stringify(now) === JSON.stringify(workflows)) return;
  workflows = now;
  if (["", "workflow"].includes(parse(location.hash).view)) await show(me?.role, true);
  else follow();
}

/** @param {string} path */
function visit(path) {
  const { view } = parse(path);
  if (path.startsWith("#/") && (view === "" || view === SETTINGS || VIEWS.has(view))) location.hash = path;
}

setTheme(localStorage.getItem("theme"));
if (location.pathname === `/${SETTINGS}` && !IS_STATIC) history.replaceState(null, "", `/#/${SETTINGS}`);
/** @type {{name: string, role: string | null, project: string, reviews: ReviewRight[]} | null} */
const me = IS_STATIC ? null : await ask("api/me");
/** The reviews whose links were used. Such a session has no role, and may open nothing else. */
const invitations = me?.reviews ?? [];
const hasRole = Boolean(me?.role);
async function signOut() {
  await ask("api/signout", {}, {});
  sessionStorage.clear();
  location.reload();
}
if (me && hasRole) {
  const attachable = () => [
    ...workflows.map((it) => ({ workflow: it.name })),
    ...runs.filter((it) => it.stepped).map(({ workflow, run }) => ({ workflow, run })),
  ];
  const { Panel } = await import("./chat/panel.js");
  chat = new Panel({ isAdmin: me.role === "admin", attachable, visit, reread: () => reread().catch(trouble.show) });
}
fill(
  document.body,
  h(
    "aside",
    {},
    h("a", { class: "brand", href: "#/" }, h("img", { src: "assets/icon.svg", alt: "" }), "agac", h("small", {}, me?.project)),
    list,
    chat?.launcher,
    h("footer", {}, h("small", { title: me?.role }, me?.name),
      me?.role === "admin" && button("settings", "", () => visit(`#/${SETTINGS}`), { "aria-label": "Assistant settings", title: "Assistant settings" }),
      button("theme", "", toggleTheme, { "aria-label": "Light or dark" }),
      me && button("leave", "", signOut, { "aria-label": "Sign out" })),
  ),
  chat?.element,
  main,
);
chat?.placeList();
/** @param {unknown} error */
function fail(error) {
  const shown = alarm();
  shown.show(error);
  main.append(shown.element);
}
const navigate = () => (invitations.length > 0 ? showInvitation() : show(me?.role, false)).catch(fail);
addEventListener("hashchange", navigate);
navigate();
const look = async () => {
  runs = await ask("api/runs");
  follow();
  return 2000;
};
if (hasRole) poll(new AbortController().signal, look, trouble.show);
