// The page's entry point. It draws the sidebar and the tabs around every view, and shows the view
// that the address names, as in `#/records?workflow=reviews&action=score`.

import { getJson, IS_STATIC, poll, postJson, queryString } from "./api.js";
import { h, redrawIfChanged, setChildren } from "./dom.js";
import { formatNumber, formatTime, shortRunId, statusStyle } from "./format.js";
import { showChanges } from "./views/changes.js";
import { homeView } from "./views/home.js";
import { showLineage } from "./views/lineage.js";
import { showRecords } from "./views/records.js";
import { showGrantedReview, showReview } from "./views/review.js";
import { showRun } from "./views/run.js";
import { showWorkflow } from "./views/workflow.js";
import { button, emptyState, errorNotice, select } from "./widgets.js";

/** The views of one workflow, by their name in the address. */
const VIEWS = new Map(Object.entries({
  workflow: showWorkflow,
  run: showRun,
  records: showRecords,
  lineage: showLineage,
  changes: showChanges,
  review: showReview,
}));
const HOME_VIEW = "";
const SETTINGS_VIEW = "agent-settings";
/** @type {Pair[]} */
const TABS = [["workflow", "Workflow"], ["run", "Run"], ["records", "Records"], ["changes", "Changes"], ["review", "Review"]];
const RUNS_POLL_MS = 2000;

const sidebarNav = h("nav", { "aria-label": "Workflows" });
const main = h("main");
const pageError = errorNotice();

/** @type {CurrentUser | null} The static site has no user. */
let user = null;
/** @type {import("./chat/panel.js").ChatPanel | null} Only a user with a role has the assistant. */
let chatPanel = null;
/** @type {Workflow[]} */
let workflows = [];
/** @type {RunSummary[]} */
let runs = [];
/** @type {Attachment | null} The workflow and the run that are being viewed. */
let onScreen = null;
/** This is aborted when the user leaves the current view. */
let viewLifetime = new AbortController();
/** Draws the parts of the current view's frame that depend on `runs`. */
let drawFrame = () => {};
/** Counts the calls of `reloadWorkflows`, so that only the latest one takes effect. */
let reloadCount = 0;

/**
 * @param {string} view
 * @param {Params} params
 */
function viewAddress(view, params) {
  return `#/${view}?${queryString(params)}`;
}

/** @param {string} hash */
function parseAddress(hash) {
  const [view = HOME_VIEW, query] = hash.slice("#/".length).split(/\?(.*)/s);
  return { view, params: new URLSearchParams(query) };
}

/**
 * Goes to one of the page's own views, and ignores any other address.
 * @param {string} address
 */
function navigateTo(address) {
  const { view } = parseAddress(address);
  const isKnown = view === HOME_VIEW || view === SETTINGS_VIEW || VIEWS.has(view);
  if (address.startsWith("#/") && isKnown) location.hash = address;
}

/** Ends the current view's work, and returns the signal that will end the next view's. */
function leaveView() {
  viewLifetime.abort();
  viewLifetime = new AbortController();
  return viewLifetime.signal;
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  localStorage.setItem("theme", theme);
}

function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = localStorage.getItem("theme") ?? systemTheme;
  setTheme(theme === "dark" ? "light" : "dark");
}

/**
 * @param {Workflow} workflow
 * @returns {StatusStyle}
 */
function workflowStatus({ name, valid }) {
  if (!valid) return { label: "has errors", tone: "bad" };
  return statusStyle(runs.find((run) => run.workflow === name)?.status ?? "not run");
}

/** Lists the workflows in the sidebar, and tells the assistant which one is being viewed. */
function drawWorkflowList(currentName = "") {
  chatPanel?.setOnScreen(onScreen);
  const items = workflows.map((workflow) => ({ name: workflow.name, ...workflowStatus(workflow) }));
  redrawIfChanged(sidebarNav, [items, currentName], () =>
    items.map(({ name, label, tone }) =>
      h(
        "a",
        { href: viewAddress("workflow", { workflow: name }), "aria-current": name === currentName && "page" },
        h("i", { class: `dot ${tone}`, title: label }),
        h("span", {}, name),
      ),
    ),
  );
}

/**
 * @param {RunSummary} summary
 * @returns {Pair}
 */
function steppedRunOption({ run, status, at }) {
  return [run, `Stepped ${shortRunId(run)} · ${statusStyle(status).label} · ${formatTime(at ?? "")}`];
}

/**
 * Builds the tabs of a workflow's views, and the menu of its runs if it has stepped ones.
 * @param {ViewContext} context
 * @param {string} view
 */
function tabBar({ workflow, run, link }, view) {
  const workflowRuns = runs.filter((summary) => summary.workflow === workflow.name);
  const awaitingReview = workflowRuns.find((summary) => summary.run === run)?.reviews ?? 0;
  const hasReview = workflow.actions.some((action) => action.kind === "hitl");
  const currentTab = view === "lineage" ? "records" : view;
  const links = TABS.filter(([name]) => name !== "review" || hasReview).map(([name, title]) => {
    const counter = name === "review" && awaitingReview > 0 && h("span", { class: "badge warn" }, formatNumber(awaitingReview));
    return h("a", { href: link(name), "aria-current": name === currentTab && "page" }, title, counter);
  });
  const steppedRuns = workflowRuns.filter((summary) => summary.stepped).map(steppedRunOption);
  const openRun = (/** @type {string} */ chosen) => {
    location.hash = viewAddress(currentTab, { workflow: workflow.name, run: chosen });
  };
  return [
    h("nav", { "aria-label": "Views" }, links),
    steppedRuns.length > 0 && view !== "workflow" && select("Run", [[workflow.name, "Main run"], ...steppedRuns], run, openRun),
  ];
}

/** @param {URLSearchParams} params */
async function openSettings(params) {
  const isAdmin = user?.role === "admin";
  const root = h("div", { class: "view" });
  document.title = "Assistant settings · agac";
  setChildren(main, pageError.element, isAdmin ? root : emptyState("The settings are for admins", "Ask one to change them."));
  drawFrame = () => drawWorkflowList();
  drawFrame();
  if (!isAdmin) return;
  const { showSettings } = await import("./settings/page.js");
  await showSettings(root, params, () => chatPanel?.pollNow());
}

/**
 * Shows all workflows, or says that the one in the address does not exist.
 * @param {URLSearchParams} params
 */
function openHome(params) {
  const root = h("div", { class: "view" });
  const content = params.has("workflow") ? emptyState("There is no such workflow", "Pick one from the list.") : root;
  setChildren(main, pageError.element, content);
  drawFrame = () => {
    drawWorkflowList();
    redrawIfChanged(root, runs, () => homeView(workflows, runs, viewAddress));
  };
  drawFrame();
}

/**
 * Draws the view that the address names, from the workflows that have been loaded.
 * @param {AbortSignal} signal
 */
async function openView(signal) {
  const { view, params } = parseAddress(location.hash);
  onScreen = null;
  if (view === SETTINGS_VIEW && !IS_STATIC) return openSettings(params);
  const workflow = workflows.find(({ name }) => name === params.get("workflow"));
  const showView = VIEWS.get(IS_STATIC ? "workflow" : view);
  document.title = workflow ? `${workflow.name} · agac` : "agac";
  if (!workflow || !showView) return openHome(params);

  const runParams = { workflow: workflow.name, run: params.get("run") };
  onScreen = runParams;
  /** @type {ViewContext} */
  const context = {
    root: h("div", { class: "view" }),
    params,
    signal,
    workflow,
    run: runParams.run ?? workflow.name,
    mayOperate: Boolean(user?.role) && user?.role !== "viewer",
    link: (target, moreParams) => viewAddress(target, { ...runParams, ...moreParams }),
    updateParams(changes) {
      for (const [name, value] of Object.entries(changes)) params.set(name, String(value ?? ""));
      history.replaceState(null, "", viewAddress(view, Object.fromEntries(params)));
    },
  };
  const header = h("header", {}, h("h1", {}, workflow.name), h("p", { class: "muted" }, workflow.description));
  const tabs = h("div", { class: "tabs" });
  setChildren(main, header, !IS_STATIC && tabs, pageError.element, context.root);
  drawFrame = () => {
    drawWorkflowList(workflow.name);
    redrawIfChanged(tabs, runs, () => tabBar(context, view));
  };
  drawFrame();
  await showView(context);
}

/** Checks whether a view shows the workflows as they are written, and not a run. */
function showsDefinitions(/** @type {string} */ view) {
  return view === HOME_VIEW || view === "workflow";
}

/** Opens the view that the address names, and first loads the workflows if it needs fresh ones. */
async function loadAndOpenView() {
  const signal = leaveView();
  const { view, params } = parseAddress(location.hash);
  const isUnknown = params.has("workflow") && !workflows.some(({ name }) => name === params.get("workflow"));
  if (workflows.length === 0 || isUnknown || showsDefinitions(view)) {
    workflows = await getJson(IS_STATIC ? "catalog.json" : "api/workflows");
  }
  if (!signal.aborted) await openView(signal);
}

/**
 * Draws the page for someone who signed in through a review's link, and may open nothing else. It
 * shows the review that the address names, or else the latest.
 * @param {ReviewGrant[]} grants
 */
async function openGrantedReview(grants) {
  const signal = leaveView();
  const { params } = parseAddress(location.hash);
  const named = grants.find(({ run, action }) => run === params.get("workflow") && action === params.get("action"));
  const current = named ?? grants[grants.length - 1];
  const links = grants.map((grant) => {
    const href = viewAddress("review", { workflow: grant.run, action: grant.action });
    return h("a", { href, "aria-current": grant === current && "page" }, h("span", {}, grant.action));
  });
  const root = h("div", { class: "view" });
  document.title = `${current.run} · agac`;
  setChildren(sidebarNav, links);
  setChildren(main, h("header", {}, h("h1", {}, current.run)), root);
  await showGrantedReview(root, current, signal);
}

async function onAddressChange() {
  try {
    if (user?.reviews.length) await openGrantedReview(user.reviews);
    else await loadAndOpenView();
  } catch (error) {
    const notice = errorNotice();
    notice.show(error);
    main.append(notice.element);
  }
}

/**
 * Reloads the workflows to show the assistant's edits. A view of a run is not redrawn, since it may
 * hold text that the user has typed.
 */
async function reloadWorkflows() {
  reloadCount += 1;
  const thisReload = reloadCount;
  /** @type {Workflow[]} */
  const loaded = await getJson("api/workflows");
  if (thisReload !== reloadCount || JSON.stringify(loaded) === JSON.stringify(workflows)) return;
  workflows = loaded;
  if (showsDefinitions(parseAddress(location.hash).view)) await openView(leaveView());
  else drawFrame();
}

async function reloadRuns() {
  runs = await getJson("api/runs");
  drawFrame();
  return RUNS_POLL_MS;
}

async function createChatPanel() {
  // The static site does not have this module, so it is imported only when it is needed.
  const { ChatPanel } = await import("./chat/panel.js");
  return new ChatPanel({
    isAdmin: user?.role === "admin",
    attachable: () => [
      ...workflows.map(({ name }) => ({ workflow: name })),
      ...runs.filter(({ stepped }) => stepped).map(({ workflow, run }) => ({ workflow, run })),
    ],
    navigateTo,
    reloadWorkflows: () => reloadWorkflows().catch(pageError.show),
  });
}

async function signOut() {
  await postJson("api/signout");
  sessionStorage.clear();
  location.reload();
}

function sidebar() {
  const settingsLabel = { "aria-label": "Assistant settings", title: "Assistant settings" };
  const footer = h(
    "footer",
    {},
    h("small", { title: user?.role }, user?.name),
    user?.role === "admin" && button("settings", "", () => navigateTo(`#/${SETTINGS_VIEW}`), settingsLabel),
    button("theme", "", toggleTheme, { "aria-label": "Light or dark" }),
    user && button("leave", "", signOut, { "aria-label": "Sign out" }),
  );
  const logo = h("img", { src: "assets/icon.svg", alt: "" });
  const brand = h("a", { class: "brand", href: "#/" }, logo, "agac", h("small", {}, user?.project));
  return h("aside", {}, brand, sidebarNav, chatPanel?.launcher, footer);
}

async function start() {
  const savedTheme = localStorage.getItem("theme");
  if (savedTheme) setTheme(savedTheme);
  if (!IS_STATIC) {
    if (location.pathname === `/${SETTINGS_VIEW}`) history.replaceState(null, "", `/#/${SETTINGS_VIEW}`);
    user = await getJson("api/me");
  }
  if (user?.role) chatPanel = await createChatPanel();
  setChildren(document.body, sidebar(), chatPanel?.element, main);
  chatPanel?.placeSessionList();
  addEventListener("hashchange", onAddressChange);
  onAddressChange();
  if (user?.role) poll(new AbortController().signal, reloadRuns, pageError.show);
}

await start();
