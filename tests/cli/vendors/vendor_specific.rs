//! Tests the parameters, schema formats and errors that only some vendors or models have.

use serde_json::{Value, json};

use super::wire::{WireFormat, vendor_named};
use super::{project, serving, valid_reply};
use crate::support::{Project, Reply, Request};

/// Runs one record and returns its request. The exchange is also recorded under the name `case`,
/// for the check against the vendor's SDK.
fn sent_request(
    vendor: &str,
    case: &str,
    settings: &str,
    prepare: impl Fn(Project) -> Project,
) -> Request {
    let vendor = vendor_named(vendor);
    let mock = vendor.wire.serving([]);
    prepare(vendor.project(&mock, 1, settings)).run(&[]).exits(0);
    let request = mock.take().remove(0);
    vendor.record_exchange(case, &request, &vendor.wire.valid_body());
    request
}

fn sent_body(vendor: &str, case: &str, settings: &str) -> Value {
    sent_request(vendor, case, settings, |project| project).body
}

#[test]
fn vendor_params_override_other_settings_and_go_where_each_vendor_expects_them() {
    let settings = "temperature: 1, top_p: 1, vendor_params: {seed: 7, temperature: 0.5, top_p: null, \
                    extra_body: {response_format: {type: json_object}}}";
    let openai = sent_body("openai", "params", settings);
    assert_eq!(
        (&openai["seed"], &openai["temperature"], openai.get("top_p")),
        (&json!(7), &json!(0.5), None)
    );
    assert_eq!(openai["response_format"], json!({"type": "json_object"}));

    let settings = "vendor_params: {thinking: {type: enabled, budget_tokens: 8000}, output_config: {effort: low}}";
    let anthropic = sent_body("anthropic", "params", settings);
    assert_eq!(anthropic["max_tokens"], 12096);
    assert_eq!(anthropic["output_config"]["effort"], "low");
    assert!(anthropic["output_config"]["format"].is_object());

    let settings = "max_tokens: 9, vendor_params: {thinking_config: {thinkingBudget: 0}, \
                    generationConfig: {max_output_tokens: 5}, safety_settings: []}";
    let gemini = sent_body("gemini", "params", settings);
    assert_eq!(gemini["generationConfig"]["thinkingConfig"], json!({"thinkingBudget": 0}));
    assert_eq!(
        (&gemini["generationConfig"]["maxOutputTokens"], &gemini["safetySettings"]),
        (&json!(5), &json!([]))
    );

    let settings =
        "max_tokens: 9, vendor_params: {num_ctx: 8192, options: {seed: 1}, think: false}";
    let ollama = sent_body("ollama", "params", settings);
    assert_eq!(ollama["options"], json!({"num_predict": 9, "num_ctx": 8192, "seed": 1}));
    assert!(ollama["think"] == false && ollama["truncate"] == false && ollama["stream"] == false);
}

#[test]
fn vendor_params_are_merged_by_key_and_editing_one_redoes_the_action() {
    let mock = serving([]);
    let project = project(1, "vendor_params: {seed: 2}").served_by(&mock);
    for user in ["a", "b"] {
        let defaults = format!(
            "{{model_vendor: openai, model_name: m, vendor_params: {{seed: 1, user: {user}}}}}"
        );
        project.write("agent_actions.yml", format!("default_agent_config: {defaults}"));
        project.run(&[]).exits(0);
        let body = mock.take().remove(0).body;
        assert_eq!((&body["seed"], &body["user"]), (&json!(2), &json!(user)));
    }
}

#[test]
fn settings_written_for_one_vendor_do_not_follow_an_action_to_another() {
    let openai = serving([]);
    let anthropic = WireFormat::Anthropic.serving([]);
    let project = project(1, "model_vendor: anthropic")
        .env("ANTHROPIC_BASE_URL", &anthropic.url())
        .env("ANTHROPIC_API_KEY", "theirs");
    let defaults = format!(
        "{{model_vendor: openai, model_name: m, api_key: OPENAI_API_KEY, base_url: '{}', vendor_params: {{seed: 1}}}}",
        openai.url()
    );
    project
        .write("agent_actions.yml", format!("default_agent_config: {defaults}"))
        .run(&[])
        .exits(0);
    let request = anthropic.take().remove(0);
    assert_eq!(request.headers["x-api-key"], "theirs");
    assert!(request.body.get("seed").is_none() && openai.take().is_empty());
}

#[test]
fn each_vendor_gets_the_names_and_ranges_that_it_knows() {
    let reasoning =
        sent_body("openai", "reasoning", "model_name: o3, max_tokens: 9, temperature: 0");
    assert!(reasoning["max_completion_tokens"] == 9 && reasoning.get("temperature").is_none());
    let zai = sent_body("zai", "greedy", "temperature: 0");
    assert!(zai["temperature"] == 0.01 && zai["do_sample"] == false);
    assert_eq!(sent_body("cohere", "top-p", "top_p: 1")["p"], 0.99);
    assert_eq!(
        sent_body("openrouter", "routed", "")["provider"],
        json!({"require_parameters": true})
    );
    let groq = sent_body("groq", "older", "model_name: llama-3.3-70b-versatile");
    assert_eq!(groq["response_format"], json!({"type": "json_object"}));

    let dated = sent_request("azure", "dated", "", |project| {
        project.env("OPENAI_API_VERSION", "2024-10-21")
    });
    assert_eq!(dated.uri, "/openai/deployments/test-model/chat/completions?api-version=2024-10-21");
    let newest = sent_request(
        "anthropic",
        "newest",
        "anthropic_version: 2026-10-21, temperature: 0",
        |project| project,
    );
    assert!(
        newest.headers["anthropic-version"] == "2026-10-21"
            && newest.body.get("temperature").is_none()
    );
}

#[test]
fn a_fields_bounds_are_enforced_or_described_as_the_vendor_allows() {
    let aisle = |vendor, pointer: &str| {
        let prepare = |project: Project| {
            let schema = "{fields: [{id: aisle, type: string, maxLength: 9, required: true}]}";
            project
                .workflow(&format!("actions: [{{name: sort, prompt: Sort., schema: {schema}}}]"));
            project
        };
        let body = sent_request(vendor, "bounds", "", prepare).body;
        body.pointer(&format!("{pointer}/properties/aisle")).unwrap().clone()
    };
    assert_eq!(aisle("ollama", "/format"), json!({"type": "string", "maxLength": 9}));
    let described = json!({"type": "string", "description": "{maxLength: 9}"});
    assert_eq!(aisle("anthropic", "/output_config/format/schema"), described);
}

#[test]
fn an_older_claude_is_made_to_call_a_tool() {
    let vendor = vendor_named("anthropic");
    let mut reply = WireFormat::Anthropic.valid_body();
    reply["content"] = json!([{"type": "tool_use", "id": "t", "name": "InlineSchema", "input": {"aisle": "dairy"}}]);
    reply["stop_reason"] = json!("tool_use");
    let mock = vendor.wire.serving([Reply::raw(200, &reply)]);
    let project = vendor.project(&mock, 1, "model_name: claude-3-5-haiku-latest");
    project.run(&[]).exits(0);
    let request = mock.take().remove(0);
    assert_eq!(request.body["tool_choice"], json!({"type": "tool", "name": "InlineSchema"}));
    assert_eq!(project.column("sort", "/content/sort/aisle"), json!(["dairy"]));
    vendor.record_exchange("tool", &request, &reply);
}

#[test]
fn a_reply_that_the_vendor_itself_finds_invalid_is_asked_for_again() {
    let error = json!({"code": "json_validate_failed", "failed_generation": "{\"isle\": 1}"});
    let groq = serving([Reply::raw(400, json!({ "error": error })), valid_reply()]);
    vendor_named("groq").project(&groq, 1, "").run(&[]).exits(0);
    assert!(groq.take()[1].has("{\"isle\": 1}"));

    let mut unenforced = WireFormat::Anthropic.valid_body();
    unenforced["stop_reason"] = json!("schema_enforcement_failed");
    let anthropic = WireFormat::Anthropic.serving([Reply::raw(200, unenforced)]);
    vendor_named("anthropic").project(&anthropic, 1, "").run(&[]).exits(0);
    assert_eq!(anthropic.take().len(), 2);
}

#[test]
fn a_prompt_that_gemini_blocks_fails_its_record() {
    let mock = WireFormat::Gemini
        .serving([Reply::raw(200, json!({"promptFeedback": {"blockReason": "OTHER"}}))]);
    vendor_named("gemini").project(&mock, 2, "").run(&[]).exits(3).says("the model refused");
    assert_eq!(mock.take().len(), 2);
}

#[test]
fn cache_points_end_cached_blocks_and_are_otherwise_invisible() {
    let ask = |vendor, case, settings: &str| {
        let workflow = format!(
            "actions:\n  - name: sort\n    schema: {{aisle: string!}}\n    {settings}\n    prompt: |\n      \
             Rules.\n      {{% cache_point %}}\n      Sort {{{{ source.text }}}}."
        );
        let prepare = |project: Project| {
            project.workflow(&workflow);
            project
        };
        sent_request(vendor, case, "", prepare).body
    };
    let blocks = json!([
        {"type": "text", "text": "Rules.\n", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "Sort loaf 0.\n"},
    ]);
    let on = "enable_prompt_caching: true";
    let whole = "Rules.\nSort loaf 0.\n";
    let observing = format!("{on}\n    context_scope: {{observe: [source.text]}}");
    assert_eq!(ask("anthropic", "points", on)["messages"][0]["content"], blocks);
    assert_eq!(ask("anthropic", "system-points", &observing)["system"], blocks);
    assert_eq!(ask("anthropic", "uncached", "")["messages"][0]["content"], whole);
    assert_eq!(ask("openai", "points", on)["messages"][0]["content"], whole);
    let claude = format!("{on}\n    model_name: anthropic/claude-haiku-4.5");
    assert_eq!(ask("openrouter", "points", &claude)["messages"][0]["content"], blocks);
    let cached = sent_body("anthropic", "cached", on);
    assert!(cached["messages"][0]["content"][0]["cache_control"].is_object());
}

#[test]
fn what_does_not_suit_a_vendor_is_reported_before_any_call() {
    let unsuitable = Project::new(
        "
defaults:
  context_scope: {observe: [source.text]}
  temperature: 1.5
actions:
  - {name: a, prompt: Sort., model_vendor: openai, model_name: o3}
  - {name: b, prompt: Sort., model_vendor: openai, model_name: o3}
  - {name: c, prompt: Sort., model_vendor: cohere, schema: {aisle: string}}
  - {name: d, prompt: Sort., model_vendor: anthropic, anthropic_version: new}
  - {name: e, prompt: Sort., model_vendor: zai, vendor_params: {stream: true}}
  - {name: f, prompt: Sort., model_vendor: antropic}
  - {name: g, prompt: Sort., model_vendor: embedded, attachments: [source.photo, source.*]}
",
    );
    insta::assert_snapshot!(unsuitable.agac(&["validate", "-a", "flow"]).exits(1).stderr);
    let batched = project(1, "model_vendor: cohere, run_mode: batch");
    batched.agac(&["validate", "-a", "flow"]).exits(1).says("cannot send batches to `cohere`");
}

#[test]
fn a_schema_that_cannot_be_expressed_goes_in_the_prompt_and_is_still_enforced() {
    let mock = WireFormat::Anthropic.serving([]);
    let project = vendor_named("anthropic").project(&mock, 1, "");
    project.workflow(
        "actions: [{name: sort, prompt: '{{ source.text }}', schema: {extras: object!}}]",
    );
    project.run(&[]).says("`extras` is an object").says("the reply breaks the schema");
    let body = mock.take().remove(0).body;
    assert!(body.get("output_config").is_none());
    assert!(body["messages"][0]["content"].as_str().unwrap().contains("extras"));
}
