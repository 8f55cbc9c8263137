// Keeps the user from losing what they have typed into a form that is not saved yet.

const UNSAVED_CLASS = "unsaved";

/**
 * @param {Element} form
 * @param {boolean} isUnsaved
 */
export function setUnsaved(form, isUnsaved) {
  form.classList.toggle(UNSAVED_CLASS, isUnsaved);
}

/** @param {ParentNode} within */
export function hasUnsaved(within) {
  return within.querySelector(`.${UNSAVED_CLASS}`) !== null;
}

/**
 * Returns whether the forms in an element may be discarded, and asks if one is unsaved.
 * @param {ParentNode} within
 */
export function mayDiscard(within) {
  return !hasUnsaved(within) || confirm("Discard the changes that you have not saved?");
}

/** Has the browser ask before a reload, or a closed tab, discards an unsaved form. */
export function guardUnload() {
  addEventListener("beforeunload", (event) => {
    if (hasUnsaved(document)) event.preventDefault();
  });
}
