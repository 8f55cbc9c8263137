// Writes a workflow's values as JSON for agac, and throws if that would lose or change any of them.

/**
 * Names the sort of a value for a message, as in "an array" or "a Map".
 * @param {unknown} value
 */
export function describe(value) {
  if (value == null || typeof value === "number") return String(value);
  const sort = typeof value === "object" ? tagOf(value) : typeof value;
  const article = /^[aeio]/i.test(sort) ? "an" : "a";
  const noun = sort === "Object" || sort === "Array" ? sort.toLowerCase() : sort;
  return `${article} ${noun}`;
}

/** @param {unknown} value */
function tagOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/**
 * Throws where `JSON.stringify` would drop a value or write another: for a function, a Map or NaN,
 * say. A key that is `undefined` counts as absent, and `toJSON` is honoured.
 * @param {unknown} whole
 * @param {string} label What the message calls the whole value.
 * @returns {string}
 */
export function stringify(whole, label) {
  /** @type {Map<unknown, string>} The path of each object and array that has been seen. */
  const paths = new Map();
  /**
   * @this {unknown}
   * @param {string} key
   * @param {unknown} value
   */
  function check(key, value) {
    const inArray = Array.isArray(this);
    const path = () => `${paths.get(this) ?? ""}${inArray ? `[${key}]` : key && `.${key}`}`;
    const isPlain = typeof value === "object" && ["Object", "Array"].includes(tagOf(value));
    if (isPlain) paths.set(value, path());
    const isRepresentable =
      isPlain ||
      value === null ||
      (value === undefined && !inArray) ||
      ["string", "boolean"].includes(typeof value) ||
      Number.isFinite(value);
    if (isRepresentable) return value;
    const where = path() && ` at \`${path().replace(/^\./, "")}\``;
    throw new TypeError(`JSON cannot hold ${describe(value)}${where} in ${label}`);
  }
  return JSON.stringify(whole ?? null, check);
}
