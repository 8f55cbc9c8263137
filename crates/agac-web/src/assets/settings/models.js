// The models that the assistant may use, and their vendors' web search.

import { fill, h } from "../dom.js";
import { money } from "../format.js";
import { button, card, select } from "../widgets.js";
import { described, dialog, field, form, labelled, menu, rowButtons, rows } from "./forms.js";

const PLACES = [["city", "City"], ["region", "Region"], ["country", "Country code"], ["timezone", "Time zone"]];

/**
 * @param {Partial<ModelEntry>} it
 * @param {string[]} providers
 * @param {boolean} isNew
 */
function fields(it, providers, isNew) {
  const [amount, price] = [{ type: "number", min: 1 }, { type: "number", min: 0, step: "any", placeholder: "The list price, if it is known", hint: "Dollars per million tokens" }];
  const keyHint = it.hasKey ? "One is stored. Leave this empty to keep it; a new provider or URL clears it." : "Stored on the server, and never shown again.";
  return [
    field("Display name", "name", it.name, { required: true }),
    field("Id", "id", it.id, { required: true, readonly: !isNew, pattern: "[a-z0-9\\-]{1,128}", hint: "Lowercase letters, digits and hyphens" }),
    labelled("Provider", menu("provider", [...new Set([...providers, it.provider ?? providers[0]])].map((name) => [name, name]), it.provider ?? "")),
    field("Model identifier", "model", it.model, { required: true, hint: "As the provider calls it" }),
    field("API key", "apiKey", "", { type: "password", autocomplete: "new-password", hint: keyHint }),
    field("Or the key's variable", "apiKeyVariable", it.apiKeyVariable, { hint: "With neither, the provider's usual variable is read." }),
    field("Base URL", "baseUrl", it.baseUrl, { type: "url", hint: "Needed for local, an OpenAI-compatible server" }),
    h("label", { class: "toggle" }, h("input", { type: "checkbox", name: "supportsThinking", checked: it.supportsThinking }), "Supports thinking"),
    field("Context window", "contextWindow", it.contextWindow, amount),
    field("Max output tokens", "maxOutputTokens", it.maxOutputTokens, amount),
    field("Input price", "inputPrice", it.inputPrice, price),
    field("Output price", "outputPrice", it.outputPrice, price),
    it.hasKey && h("label", { class: "toggle" }, h("input", { type: "checkbox", name: "forget" }), "Remove the stored key"),
  ];
}

/**
 * @param {Desk} desk
 * @param {ModelEntry} [old]
 */
function edit(desk, old) {
  const { presets, providers } = desk.settings;
  const grid = h("div", { class: "pairs" }, fields(old ?? {}, providers, !old));
  const options = presets.map((it) => /** @type {Pair} */ ([it.id, it.name]));
  const prefill = (/** @type {string} */ id) => fill(grid, fields(presets.find((it) => it.id === id) ?? {}, providers, true));
  dialog(old ? `Edit ${old.name}` : "Add a model", [!old && labelled("Preset", select("Preset", [["", "None"], ...options], "", prefill)), grid], async (values) => {
    if (!old && desk.settings.models.some((it) => it.id === values.text("id"))) throw new Error("Another model has that id.");
    const texts = ["id", "name", "provider", "model", "baseUrl", "apiKeyVariable"].map((name) => [name, values.text(name)]);
    const numbers = ["contextWindow", "maxOutputTokens", "inputPrice", "outputPrice"].map((name) => [name, values.number(name)]);
    // Null keeps the stored key, and an empty one removes it.
    const apiKey = values.text("apiKey") ?? (values.flag("forget") ? "" : null);
    await desk.change("model", { ...Object.fromEntries([...texts, ...numbers]), apiKey, supportsThinking: values.flag("supportsThinking") });
  });
}

/** @param {Desk} desk */
export function models(desk) {
  const row = (/** @type {ModelEntry} */ it, /** @type {boolean} */ isDefault) => {
    const price = it.inputPrice != null && it.outputPrice != null && `${money(it.inputPrice)} in, ${money(it.outputPrice)} out`;
    const key = it.hasKey ? "key stored" : it.apiKeyVariable && `key in ${it.apiKeyVariable}`;
    return [
      button("star", "", () => desk.attempt("config", { defaultModelId: it.id }),
        { class: "star", "aria-pressed": String(isDefault), "aria-label": `${it.name} is the default`, title: isDefault ? "The default" : "Make it the default" }),
      described(it.name, [it.provider, it.model, key, price].filter(Boolean).join(" · ")),
      rowButtons(it.name, () => edit(desk, it), () => desk.attempt("model/remove", { id: it.id })),
    ];
  };
  return card(
    ["Models", button("plus", "Add a model", () => edit(desk))],
    desk.live(({ models, config }) => ({ models, starred: config.defaultModelId }),
      ({ models, starred }) => rows(models.map((it) => row(it, it.id === starred)), "There is none yet. The assistant needs one.")),
  );
}

/** @param {Desk} desk */
export function search(desk) {
  const now = desk.settings.config.webSearch;
  const body = [
    h("label", { class: "toggle" }, h("input", { type: "checkbox", name: "enabled", checked: now.enabled }), "Let the model search the web"),
    h("details", {}, h("summary", {}, "Limits and location"), h("div", { class: "pairs" },
      field("Only these domains", "allowed_domains", now.allowed_domains?.join(", "), { hint: "Separated by commas" }),
      field("Never these domains", "blocked_domains", now.blocked_domains?.join(", ")),
      PLACES.map(([name, label]) => field(label, name, now.user_location?.[name])),
      field("Most searches per request", "max_uses", now.max_uses, { type: "number", min: 1 }))),
  ];
  const save = (/** @type {import("./forms.js").Values} */ values) => {
    const domains = (/** @type {string} */ name) => values.raw(name).split(/[\s,]+/).filter(Boolean);
    const place = PLACES.map(([name]) => [name, values.text(name)]);
    const webSearch = {
      enabled: values.flag("enabled"),
      max_uses: values.number("max_uses"),
      allowed_domains: domains("allowed_domains"),
      blocked_domains: domains("blocked_domains"),
      user_location: place.some(([, value]) => value) ? Object.fromEntries(place) : null,
    };
    return desk.change("config", { webSearch });
  };
  return card("Web search", h("p", { class: "muted" }, "It uses the provider's own search. A message fails if its model's provider lacks an option that is set here."), form(body, save));
}
