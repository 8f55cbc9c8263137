// The page's entry point. It draws the sidebar and the tabs around every view, and shows the view
// that the address names, as in `#/records?workflow=reviews&action=score`.

import { getJson, IS_STATIC, poll, postJson, queryString } from "./api.js";
import { h, ignoreDoubleClicks, redrawIfChanged, setChildren } from "./dom.js";
import { formatNumber, formatTime, shortRunId, statusStyle } from "./format.js";
import { guardUnload, mayDiscard } from "./unsaved.js";
import { showChanges } from "./views/changes.js";
import { homeView, leadingRun } from "./views/home.js";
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
const PROJECT_POLL_MS = 1500;

const sidebarNav = h("nav", { "aria-label": "Workflows" });
const main = h("main");
const pageError = errorNotice();

/** @type {CurrentUser | null} The static site has no user. */
let user = null;
/** @type {import("./chat/panel.js").ChatPanel | null} Only a user with a role has the assistant. */
let chatPanel = null;
/** The workflow that the sidebar was last scrolled to. */
let revealedName = "";
/** @type {Workflow[]} */
let workflows = [];
/** @type {RunSummary[]} */
let runs = [];
/** @type {Attachment | null} The workflow and the run that are being viewed. */
let onScreen = null;
/** This is aborted when the user leaves the current view. */
let viewLifetime = new AbortController();
/** Draws the parts of the current view's frame that depend on `workflows` and `runs`. */
let drawFrame = () => {};
/** @type {string | null} The version of the project's files that `workflows` was loaded from. */
let filesVersion = null;
/** Counts the calls of `loadWorkflows`, so that a slow one does not undo a later one. */
let loadCount = 0;
let latestAppliedLoad = 0;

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

/** @param {string | null} name */
function findWorkflow(name) {
  return workflows.find((workflow) => workflow.name === name);
}

/**
 * Returns a function that sets parameters in the address of `view`, without drawing it again.
 * @param {string} view
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal The view's, after whose end the address is another view's.
 */
function paramsUpdater(view, params, signal) {
  return (/** @type {Params} */ changes) => {
    for (const [name, value] of Object.entries(changes)) params.set(name, String(value ?? ""));
    if (!signal.aborted) history.replaceState(null, "", viewAddress(view, Object.fromEntries(params)));
  };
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
  return statusStyle(leadingRun(runs.filter((run) => run.workflow === name))?.status ?? "not run");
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
  if (currentName === revealedName) return;
  revealedName = currentName;
  sidebarNav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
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

/**
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function openSettings(params, signal) {
  const isAdmin = user?.role === "admin";
  const root = h("div", { class: "view" });
  document.title = "Assistant settings · agac";
  setChildren(main, pageError.element, isAdmin ? root : emptyState("The settings are for admins", "Ask one to change them."));
  drawFrame = () => drawWorkflowList();
  drawFrame();
  if (!isAdmin) return;
  const { showSettings } = await import("./settings/page.js");
  await showSettings(root, params, signal, () => chatPanel?.pollNow());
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
    redrawIfChanged(root, [runs, latestAppliedLoad], () => homeView(workflows, runs, viewAddress));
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
  if (view === SETTINGS_VIEW && !IS_STATIC) return openSettings(params, signal);
  const workflow = findWorkflow(params.get("workflow"));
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
    get workflow() {
      return findWorkflow(workflow.name) ?? workflow;
    },
    userName: user?.name ?? "",
    run: runParams.run ?? workflow.name,
    mayOperate: Boolean(user?.role) && user?.role !== "viewer",
    link: (target, moreParams) => viewAddress(target, { ...runParams, ...moreParams }),
    updateParams: paramsUpdater(view, params, signal),
  };
  const description = h("p", { class: "muted" });
  const header = h("header", {}, h("h1", {}, workflow.name), description);
  const tabs = h("div", { class: "tabs" });
  setChildren(main, header, !IS_STATIC && tabs, pageError.element, context.root);
  drawFrame = () => {
    drawWorkflowList(workflow.name);
    description.textContent = context.workflow.description;
    redrawIfChanged(tabs, [runs, context.workflow], () => tabBar(context, view));
  };
  drawFrame();
  await showView(context);
}

async function loadWorkflows() {
  loadCount += 1;
  const thisLoad = loadCount;
  // The version is read first, so that an edit during the load leads to another.
  const version = IS_STATIC ? null : await readFilesVersion();
  /** @type {Workflow[]} */
  const loaded = await getJson(IS_STATIC ? "catalog.json" : "api/workflows");
  if (thisLoad < latestAppliedLoad) return;
  latestAppliedLoad = thisLoad;
  filesVersion = version;
  workflows = loaded;
}

async function readFilesVersion() {
  /** @type {{version: string}} */
  const { version } = await getJson("api/files");
  return version;
}

/** Opens the view that the address names, and first loads the workflows if it needs fresh ones. */
async function loadAndOpenView() {
  const signal = leaveView();
  const { view, params } = parseAddress(location.hash);
  const isUnknown = params.has("workflow") && !findWorkflow(params.get("workflow"));
  if (workflows.length === 0 || isUnknown || view === HOME_VIEW || view === "workflow") await loadWorkflows();
  if (!signal.aborted) await openView(signal);
}

/**
 * Draws the page for someone who signed in through a review's link, and may open nothing else. It
 * shows the review that the address names, or else the latest.
 * @param {ReviewGrant[]} grants
 */
function openGrantedReview(grants) {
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
  if (!named) params.delete("record");
  const updateParams = paramsUpdater("review", params, signal);
  updateParams({ workflow: current.run, action: current.action });
  showGrantedReview({ root, run: current.run, params, signal, updateParams, mayOperate: true, userName: user?.name ?? "" }, current.action);
}

/**
 * Shows an error that has kept the page from being drawn.
 * @param {HTMLElement} parent
 * @param {unknown} error
 * @param {() => unknown} retry
 */
function showFailure(parent, error, retry) {
  const notice = errorNotice();
  notice.show(error);
  setChildren(parent, notice.element, h("div", { class: "row" }, button("retry", "Try again", retry)));
}

async function openAddress() {
  const { hash } = location;
  try {
    if (user?.reviews.length) openGrantedReview(user.reviews);
    else await loadAndOpenView();
  } catch (error) {
    if (location.hash === hash) showFailure(main, error, openAddress);
  }
}

/** @param {HashChangeEvent} event */
function onAddressChange(event) {
  if (!mayDiscard(document)) return history.replaceState(null, "", event.oldURL);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  openAddress();
}

/**
 * Loads the workflows again if a file has changed. A view of a run is opened again only if its
 * workflow has come or gone, since it may hold text that the user has typed.
 */
async function followFiles() {
  if (filesVersion === null || filesVersion === (await readFilesVersion())) return;
  const name = parseAddress(location.hash).params.get("workflow");
  const before = findWorkflow(name);
  await loadWorkflows();
  const { view, params } = parseAddress(location.hash);
  const after = findWorkflow(name);
  const isEdited = view === "workflow" && JSON.stringify(before) !== JSON.stringify(after);
  if (params.get("workflow") === name && (isEdited || !before !== !after)) await openView(leaveView());
}

async function followProject() {
  runs = await getJson("api/runs");
  await followFiles();
  drawFrame();
  return PROJECT_POLL_MS;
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
    button("theme", "", toggleTheme, { class: "repeats", "aria-label": "Light or dark" }),
    user && button("leave", "", () => signOut().catch(pageError.show), { "aria-label": "Sign out" }),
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
  ignoreDoubleClicks();
  guardUnload();
  openAddress();
  if (user?.role) poll(new AbortController().signal, followProject, pageError.show);
}

await start().catch((error) => {
  showFailure(main, error, () => location.reload());
  setChildren(document.body, main);
});
