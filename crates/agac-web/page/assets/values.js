// Shows the text and the nested values of users and models so that they read as they were meant:
// in their own direction, and with nothing hidden in them.

import { h } from "./dom.js";
import { formatCount } from "./format.js";

/** Matches a control character, or one that takes no room and reorders or hides text. */
const DECEPTIVE_CHARACTER = /((?![\t\n\r])[\p{Cc}\u200B\u202A-\u202E\u2060\u2066-\u2069\uFEFF\u{E0000}-\u{E007F}])/u;
/** Matches any control character, unusual blank, or character that takes no room. */
const INVISIBLE_CHARACTER = /((?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const RIGHT_TO_LEFT_LETTER = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
/** Values that are nested deeper than this are shown as JSON. */
const MAX_DEPTH = 8;
/** A list whose items are all at most this long is shown on one line. */
const MAX_SHORT_ITEM_LENGTH = 24;

/** @param {string} character */
function codePoint(character) {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
}

/** @param {string} character */
function codePointMark(character) {
  return h("mark", { title: "A character that would not show", dir: "ltr" }, codePoint(character));
}

/**
 * Spells out the characters that `userText` marks, for a place that takes only a string.
 * @param {string} text
 */
export function withMarks(text) {
  return text.replace(new RegExp(DECEPTIVE_CHARACTER, "gu"), codePoint);
}

/**
 * Replaces each character that `pattern` captures with its code point.
 * @param {string} text
 * @param {RegExp} pattern
 */
function reveal(text, pattern) {
  // `split` puts the captured characters at the odd indexes.
  return text.split(pattern).map((part, index) => (index % 2 === 1 ? codePointMark(part) : part));
}

/**
 * Marks every invisible character, for a command or an edit in which nothing may hide.
 * @param {string} text
 */
export function revealInvisible(text) {
  return reveal(text, INVISIBLE_CHARACTER);
}

/**
 * Returns the direction of most of a line's words. The browser's own rule looks only at the first.
 * @param {string} line
 */
function lineDirection(line) {
  const words = line.match(/[\p{L}\p{M}]+/gu) ?? [];
  const rightToLeft = words.filter((word) => RIGHT_TO_LEFT_LETTER.test(word));
  return words.length > 0 && rightToLeft.length * 2 >= words.length ? "rtl" : "ltr";
}

/**
 * Shows prose, with each line in its own direction.
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function userText(text) {
  if (!RIGHT_TO_LEFT_LETTER.test(text)) return reveal(text, DECEPTIVE_CHARACTER);
  const lines = text.split(/(?<=\n)/);
  return lines.map((line) => h("span", { class: "text-line", dir: lineDirection(line) }, reveal(line, DECEPTIVE_CHARACTER)));
}

/** @param {unknown} value */
function isNested(value) {
  return typeof value === "object" && value !== null && Object.keys(value).length > 0;
}

/** @param {unknown[]} items */
function isShortList(items) {
  return items.every((item) => !isNested(item) && String(item).length <= MAX_SHORT_ITEM_LENGTH);
}

/**
 * Shows any JSON value: an object field by field, and a list item by item.
 * @param {unknown} value
 * @returns {HTMLElement}
 */
export function valueView(value, depth = 0) {
  if (value === null || value === undefined) return h("span", { class: "muted" }, "null");
  if (typeof value !== "object" && value !== "") return h("span", {}, userText(String(value)));
  if (!isNested(value)) return h("span", { class: "muted" }, "empty");
  if (depth === MAX_DEPTH) return h("pre", {}, userText(JSON.stringify(value, null, 2)));
  if (Array.isArray(value)) {
    const items = value.map((item) => h("li", {}, valueView(item, depth + 1)));
    return h("ol", { class: isShortList(value) ? "items short" : "items" }, items);
  }
  const fields = Object.entries(value).map(([name, field]) => {
    const attributes = { class: isNested(field) && !(Array.isArray(field) && isShortList(field)) && "nested" };
    return [h("dt", attributes, userText(name)), h("dd", attributes, valueView(field, depth + 1))];
  });
  return h("dl", {}, fields);
}

/**
 * Shows the first fields of a record, as a row of a table has them.
 * @param {RecordCells} record
 */
export function cellsView({ cells, more }) {
  const fields = cells.map(([name, text]) => [h("dt", {}, userText(name)), h("dd", {}, userText(text))]);
  return [h("dl", {}, fields), more > 0 && h("small", {}, `and ${formatCount(more, "more field")}`)];
}

/**
 * Joins the texts in a value, for a preview of one line.
 * @param {unknown} value
 * @returns {string}
 */
export function flatText(value) {
  if (typeof value !== "object") return String(value);
  return Object.values(value ?? {}).map(flatText).filter(Boolean).join(" · ");
}
