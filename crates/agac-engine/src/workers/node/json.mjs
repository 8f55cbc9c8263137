// JSON that loses nothing silently.

/**
 * What sort of value it is, for messages.
 * @param {unknown} value
 */
export function describe(value) {
  if (value == null || typeof value === "number") return String(value);
  const sort = typeof value === "object" ? tagOf(value) : typeof value;
  return `${/^[aeio]/i.test(sort) ? "an" : "a"} ${sort.replace(/^(Object|Array)$/, (it) => it.toLowerCase())}`;
}

/** @param {unknown} value */
function tagOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

/**
 * Throws where `JSON.stringify` would drop a value or write another: for a function, a Map or NaN,
 * say. A key that is `undefined` counts as absent, and `toJSON` is honoured.
 * @param {unknown} whole
 * @param {string} label
 * @returns {string}
 */
export function stringify(whole, label) {
  /** @type {Map<unknown, string>} */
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
    const fits =
      isPlain ||
      value === null ||
      (value === undefined && !inArray) ||
      ["string", "boolean"].includes(typeof value) ||
      Number.isFinite(value);
    if (fits) return value;
    const where = path() && ` at \`${path().replace(/^\./, "")}\``;
    throw new TypeError(`JSON cannot hold ${describe(value)}${where} in ${label}`);
  }
  return JSON.stringify(whole ?? null, check);
}
