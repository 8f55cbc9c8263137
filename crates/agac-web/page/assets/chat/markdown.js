// Builds the elements of an assistant's reply from the Markdown tree that the server parsed. A model
// wrote the text, so no tag and no address in the tree is trusted.

import { h } from "../dom.js";

const ALLOWED_TAGS = /** @type {const} */ ([
  "p", "h3", "h4", "blockquote", "pre", "code", "ul", "ol", "li", "em", "strong", "s", "hr", "br",
  "table", "tr", "th", "td",
]);

/**
 * Builds a link that opens in a new tab, or plain text if `url` is not a web address.
 * @param {string} url
 * @param {(Node | string)[]} children
 */
export function externalLink(url, children) {
  if (!/^https?:\/\//i.test(url)) return h("span", {}, children);
  return h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, children);
}

/**
 * @param {MarkdownNode} node
 * @returns {Node | string}
 */
export function renderMarkdown(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(renderMarkdown);
  if (node.tag === "a") return externalLink(node.with ?? "", children);
  const tag = ALLOWED_TAGS.find((allowed) => allowed === node.tag) ?? "span";
  const element = h(tag, { start: tag === "ol" && node.with }, children);
  return tag === "table" ? h("div", { class: "scroll" }, element) : element;
}
