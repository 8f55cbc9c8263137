// The settings cards for the models that the assistant may use, and for their providers' web search.

import { h, setChildren } from "../dom.js";
import { formatMoney } from "../format.js";
import { button, card, select } from "../widgets.js";
import {
  checkboxField, ID_PATTERN, inputField, labelled, openDialog, rowButtons, rowList, selectInput, settingsForm, titleWithNote,
} from "./forms.js";

/** @typedef {import("./forms.js").FormValues} FormValues */

const LOCATION_FIELDS = [["city", "City"], ["region", "Region"], ["country", "Country code"], ["timezone", "Time zone"]];
const COUNT_INPUT = { type: "number", min: 1 };
const PRICE_INPUT = { type: "number", min: 0, step: "any", placeholder: "The list price, if it is known", hint: "Dollars per million tokens" };

/**
 * @param {Partial<ModelEntry>} model
 * @param {{providers: string[], isNew: boolean}} options
 */
function modelFields(model, { providers, isNew }) {
  // A model keeps its provider even if that is not among those on offer.
  const providerNames = [...new Set([...providers, model.provider ?? providers[0]])];
  const keyHint = model.hasKey
    ? "One is stored. Leave this empty to keep it; a new provider or URL clears it."
    : "Stored on the server, and never shown again.";
  return [
    inputField("Display name", "name", model.name, { required: true }),
    inputField("Id", "id", model.id, { required: true, readonly: !isNew, pattern: ID_PATTERN, hint: "Lowercase letters, digits and hyphens" }),
    labelled("Provider", selectInput("provider", providerNames.map((name) => [name, name]), model.provider ?? "")),
    inputField("Model identifier", "model", model.model, { required: true, hint: "As the provider calls it" }),
    inputField("API key", "apiKey", "", { type: "password", autocomplete: "new-password", hint: keyHint }),
    inputField("Or the key's variable", "apiKeyVariable", model.apiKeyVariable, { hint: "With neither, the provider's usual variable is read." }),
    inputField("Base URL", "baseUrl", model.baseUrl, { type: "url", hint: "Needed for local, an OpenAI-compatible server" }),
    checkboxField("Supports thinking", "supportsThinking", model.supportsThinking),
    inputField("Context window", "contextWindow", model.contextWindow, COUNT_INPUT),
    inputField("Max output tokens", "maxOutputTokens", model.maxOutputTokens, COUNT_INPUT),
    inputField("Input price", "inputPrice", model.inputPrice, PRICE_INPUT),
    inputField("Output price", "outputPrice", model.outputPrice, PRICE_INPUT),
    model.hasKey && checkboxField("Remove the stored key", "forget"),
  ];
}

/** @param {FormValues} values */
function readModel(values) {
  return {
    id: values.text("id"),
    name: values.text("name"),
    provider: values.text("provider"),
    model: values.text("model"),
    baseUrl: values.text("baseUrl"),
    apiKeyVariable: values.text("apiKeyVariable"),
    contextWindow: values.number("contextWindow"),
    maxOutputTokens: values.number("maxOutputTokens"),
    inputPrice: values.number("inputPrice"),
    outputPrice: values.number("outputPrice"),
    // Null keeps the stored key, and an empty string removes it.
    apiKey: values.text("apiKey") ?? (values.isChecked("forget") ? "" : null),
    supportsThinking: values.isChecked("supportsThinking"),
  };
}

/**
 * @param {SettingsContext} context
 * @param {ModelEntry} [model] Without it, the dialog adds a model.
 */
function openModelDialog(context, model) {
  const { presets, providers } = context.settings;
  const isNew = !model;
  const fields = h("div", { class: "pairs" }, modelFields(model ?? {}, { providers, isNew }));
  /** @type {Pair[]} */
  const presetOptions = presets.map(({ id, name }) => [id, name]);
  const applyPreset = (/** @type {string} */ id) => {
    const preset = presets.find((candidate) => candidate.id === id);
    setChildren(fields, modelFields(preset ?? {}, { providers, isNew }));
  };
  const presetMenu = isNew && labelled("Preset", select("Preset", [["", "None"], ...presetOptions], "", applyPreset));
  openDialog(model ? `Edit ${model.name}` : "Add a model", [presetMenu, fields], async (values) => {
    const edited = readModel(values);
    if (isNew && context.settings.models.some((other) => other.id === edited.id)) throw new Error("Another model has that id.");
    await context.save("model", edited);
  });
}

/** @param {ModelEntry} model */
function describeModel({ provider, model, hasKey, apiKeyVariable, inputPrice, outputPrice }) {
  const key = hasKey ? "key stored" : apiKeyVariable && `key in ${apiKeyVariable}`;
  const price = inputPrice != null && outputPrice != null && `${formatMoney(inputPrice)} in, ${formatMoney(outputPrice)} out`;
  return [provider, model, key, price].filter(Boolean).join(" · ");
}

/**
 * @param {SettingsContext} context
 * @param {ModelEntry} model
 * @param {string | null} defaultId
 */
function modelRow(context, model, defaultId) {
  const isDefault = model.id === defaultId;
  const star = button("star", "", () => context.trySave("config", { defaultModelId: model.id }), {
    class: "star",
    "aria-pressed": String(isDefault),
    "aria-label": `${model.name} is the default`,
    title: isDefault ? "The default" : "Make it the default",
  });
  return [
    star,
    titleWithNote(model.name, describeModel(model)),
    rowButtons(model.name, () => openModelDialog(context, model), () => context.trySave("model/remove", { id: model.id })),
  ];
}

/** @param {SettingsContext} context */
export function modelsCard(context) {
  const emptyText = "There is none yet. The assistant needs one.";
  const list = context.watch(
    ({ models, config }) => ({ models, defaultId: config.defaultModelId }),
    ({ models, defaultId }) => rowList(models.map((model) => modelRow(context, model, defaultId)), emptyText),
  );
  return card(["Models", button("plus", "Add a model", () => openModelDialog(context))], list);
}

/** @param {FormValues} values */
function readWebSearch(values) {
  const domains = (/** @type {string} */ name) => values.raw(name).split(/[\s,]+/).filter(Boolean);
  const location = LOCATION_FIELDS.map(([name]) => [name, values.text(name)]);
  return {
    enabled: values.isChecked("enabled"),
    max_uses: values.number("max_uses"),
    allowed_domains: domains("allowed_domains"),
    blocked_domains: domains("blocked_domains"),
    user_location: location.some(([, value]) => value) ? Object.fromEntries(location) : null,
  };
}

/** @param {SettingsContext} context */
export function webSearchCard(context) {
  const { enabled, allowed_domains, blocked_domains, user_location, max_uses } = context.settings.config.webSearch;
  const limits = h(
    "div",
    { class: "pairs" },
    inputField("Only these domains", "allowed_domains", allowed_domains?.join(", "), { hint: "Separated by commas" }),
    inputField("Never these domains", "blocked_domains", blocked_domains?.join(", ")),
    LOCATION_FIELDS.map(([name, label]) => inputField(label, name, user_location?.[name])),
    inputField("Most searches per request", "max_uses", max_uses, COUNT_INPUT),
  );
  const body = [
    checkboxField("Let the model search the web", "enabled", enabled),
    h("details", {}, h("summary", {}, "Limits and location"), limits),
  ];
  return card(
    "Web search",
    h("p", { class: "muted" }, "It uses the provider's own search. A message fails if its model's provider lacks an option that is set here."),
    settingsForm(body, (values) => context.save("config", { webSearch: readWebSearch(values) })),
  );
}
