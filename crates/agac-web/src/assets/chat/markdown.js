// Builds a reply from the tree that the server parsed. It trusts no tag and no address in it.

import { h } from "../dom.js";

const TAGS = /** @type {const} */ ([
  "p", "h3", "h4", "blockquote", "pre", "code", "ul", "ol", "li", "em", "strong", "s", "hr", "br",
  "table", "tr", "th", "td",
]);

/**
 * @param {string} address
 * @param {(Node | string)[]} words
 */
export function outsideLink(address, words) {
  if (!/^https?:\/\//i.test(address)) return h("span", {}, words);
  return h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, words);
}

/**
 * @param {Markdown} node
 * @returns {Node | string}
 */
export function markdown(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(markdown);
  if (node.tag === "a") return outsideLink(node.with ?? "", children);
  const tag = TAGS.find((it) => it === node.tag) ?? "span";
  const element = h(tag, { start: tag === "ol" && node.with }, children);
  return tag === "table" ? h("div", { class: "scroll" }, element) : element;
}
