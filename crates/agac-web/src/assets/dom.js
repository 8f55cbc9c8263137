// Builds elements. A string always becomes a text node, so no data can turn into markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | (() => unknown)>} Attributes */

/**
 * @param {Child[]} children
 * @returns {(Node | string)[]}
 */
function nodes(children) {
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
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), () => value());
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0 || value === "") element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {SVGElementTagNameMap[Tag]}
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills `parent` again only if `data` changed, so that polling spares selections and focus.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Child} draw
 */
export function refresh(parent, data, draw) {
  const key = JSON.stringify([data]);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  const name = (/** @type {Element} */ it) => it.getAttribute("href") ?? it.getAttribute("aria-label") ?? it.textContent;
  const focused = document.activeElement;
  const hadFocus = focused !== null && parent.contains(focused);
  fill(parent, draw());
  if (!hadFocus) return;
  const heir = [...parent.querySelectorAll(focused.tagName)].find((it) => name(it) === name(focused));
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Sets lengths through the style object: the content security policy forbids a style attribute.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, number>} pixels
 * @returns {E}
 */
export function place(element, pixels) {
  for (const [name, value] of Object.entries(pixels)) element.style.setProperty(name, `${value}px`);
  return element;
}

/**
 * Calls `draw` whenever the element's width changes, and once when it gets one.
 * @param {Element} element
 * @param {AbortSignal} signal
 * @param {(width: number) => void} draw
 */
export function onWidth(element, signal, draw) {
  let last = 0;
  const observer = new ResizeObserver(() => {
    const width = element.clientWidth;
    if (width === 0 || width === last) return;
    last = width;
    // Drawing inside the callback would resize what is being observed.
    requestAnimationFrame(() => draw(width));
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}
