// Builds and updates DOM elements; the page uses no framework. A string always becomes a text node,
// so no data can turn into markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf False and null are left out. */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | (() => unknown)>} Attributes */

/**
 * @param {Child[]} children
 * @returns {(Node | string)[]}
 */
function toNodes(children) {
  return children.flat(2).flatMap((child) => {
    if (child === false || child === null || child === undefined) return [];
    return [typeof child === "number" ? String(child) : child];
  });
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function under `onclick` and the like becomes a listener.
 * @param {Child[]} children
 * @returns {E}
 */
function initialize(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), () => value());
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0 || value === "") element.setAttribute(name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * Creates an HTML element. An attribute that is false or null is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  return initialize(document.createElement(tag), attributes, children);
}

/**
 * Creates an SVG element, as `h` does an HTML one.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {SVGElementTagNameMap[Tag]}
 */
export function svg(tag, attributes = {}, ...children) {
  return initialize(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function setChildren(parent, ...children) {
  parent.replaceChildren(...toNodes(children));
}

/** @type {WeakMap<Element, string>} The data that each element was last drawn from, as JSON. */
const lastDrawn = new WeakMap();

/**
 * Replaces the children of `parent` only if `data` has changed, so that polling does not disturb
 * the user's selection. The focus moves to the new element that corresponds to the old one.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Child} draw
 */
export function redrawIfChanged(parent, data, draw) {
  const json = JSON.stringify([data]);
  if (lastDrawn.get(parent) === json) return;
  lastDrawn.set(parent, json);
  const focused = document.activeElement;
  const hadFocus = focused !== null && parent.contains(focused);
  setChildren(parent, draw());
  if (!hadFocus) return;
  const candidates = [...parent.querySelectorAll(focused.tagName)];
  const replacement = candidates.find((element) => focusKey(element) === focusKey(focused));
  if (replacement instanceof HTMLElement) replacement.focus({ preventScroll: true });
}

/**
 * Returns the text by which a control is recognized after it has been drawn again.
 * @param {Element} element
 */
function focusKey(element) {
  return element.getAttribute("href") ?? element.getAttribute("aria-label") ?? element.textContent;
}

/**
 * Sets lengths through the style object, since the content security policy forbids a style attribute.
 * @param {HTMLElement} element
 * @param {Record<string, number>} pixels
 */
export function setPixelStyles(element, pixels) {
  for (const [name, value] of Object.entries(pixels)) element.style.setProperty(name, `${value}px`);
}

/**
 * Calls `draw` when the element first gets a width, and whenever that changes.
 * @param {Element} element
 * @param {AbortSignal} signal
 * @param {(width: number) => void} draw
 */
export function onWidthChange(element, signal, draw) {
  let lastWidth = 0;
  const observer = new ResizeObserver(() => {
    const width = element.clientWidth;
    if (width === 0 || width === lastWidth) return;
    lastWidth = width;
    // Drawing inside the callback would resize what is being observed.
    requestAnimationFrame(() => draw(width));
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/**
 * Ignores the second click of a double click on a button, which by then may be another button. A
 * button with the class `repeats` takes every click.
 */
export function ignoreDoubleClicks() {
  const onClick = (/** @type {MouseEvent} */ event) => {
    const button = event.target instanceof Element && event.target.closest("button:not(.repeats), [role=switch]");
    if (!button || event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", onClick, { capture: true });
}
