//! Tests that an API key goes only to the server that it was written for.

use serde_json::json;

use super::project;
use crate::support::{Mock, Project, Reply};

const ON_GROQ: &str = "{name: a, prompt: '{{ source.n }}', model_vendor: groq, model_name: m}";

/// Creates a project with `settings` as its `default_agent_config`. Each key's value says whose key
/// it is, and the one mock serves both OpenAI and Groq.
fn project_with_keys(settings: &str, workflow: &str) -> (Project, Mock) {
    let (project, mock) = project(workflow, json!([{"n": 1}]));
    project.write("agent_actions.yml", format!("default_agent_config: {{{settings}}}"));
    let project = project.env("GROQ_BASE_URL", &mock.url()).env("GROQ_API_KEY", "groq's");
    (project.env("TEAM_KEY", "team's").env("OUR_OPENAI_KEY", "openai's"), mock)
}

#[test]
fn an_inherited_key_stays_with_its_vendor() {
    for (settings, defaults, key) in [
        ("model_vendor: openai, api_key: TEAM_KEY", "", "groq's"),
        ("model_vendor: openai", "api_key: TEAM_KEY", "groq's"),
        ("api_key: TEAM_KEY", "model_vendor: openai", "groq's"),
        ("api_key: OPENAI_API_KEY", "", "groq's"),
        ("api_key: OUR_OPENAI_KEY", "", "groq's"),
        ("model_vendor: groq", "api_key: TEAM_KEY", "team's"),
        ("api_key: TEAM_KEY", "", "team's"),
    ] {
        let workflow = format!("defaults: {{{defaults}}}\nactions: [{ON_GROQ}]");
        let (project, mock) = project_with_keys(settings, &workflow);
        project.run(&[]).exits(0);
        let request = mock.take().remove(0);
        assert_eq!(
            request.headers["authorization"],
            format!("Bearer {key}"),
            "{settings}; {defaults}"
        );
    }
}

#[test]
fn a_key_or_an_address_whose_vendor_is_unclear_is_refused() {
    let on_openai = "{name: b, prompt: '{{ source.n }}', model_vendor: openai, model_name: m}";
    let (project, mock) =
        project_with_keys("api_key: TEAM_KEY", &format!("actions: [{ON_GROQ}, {on_openai}]"));
    project.run(&[]).exits(1).says("would go to both `groq` and `openai`");
    assert!(mock.take().is_empty());

    let workflow = format!("defaults: {{base_url: 'http://127.0.0.1:1'}}\nactions: [{ON_GROQ}]");
    let (project, _mock) = project_with_keys("model_vendor: openai", &workflow);
    project.run(&[]).exits(1).says("write `model_vendor` beside it");
}

#[test]
fn no_key_follows_a_redirect_to_another_server() {
    let other = Mock::new(|_| Reply::raw(200, json!([{"n": 1}])));
    let target = other.url();
    let redirecting = Mock::new(move |request| {
        Reply::raw(307, "").header("location", &format!("{target}{}", request.uri))
    });
    let url = redirecting.url();
    for defaults in [
        format!("model_vendor: anthropic, api_key: TEAM_KEY, base_url: '{url}'"),
        format!("data_source: {{type: api, url: '{url}', query: {{k: '${{TEAM_KEY}}'}}}}"),
        format!("data_source: {{type: api, url: '{url}/?token=abc'}}"),
        format!("data_source: {{type: api, url: '{url}/?appid=0a1b2c3d'}}"),
        format!("data_source: {{type: api, url: '{url}/v6/0a1b2c3d4e5f60718293a4b5/rates'}}"),
    ] {
        let workflow = format!(
            "defaults: {{{defaults}}}\nactions: [{{name: a, prompt: '{{{{ source.n }}}}'}}]"
        );
        let (project, _mock) = project_with_keys("model_vendor: openai, model_name: m", &workflow);
        project.run(&[]).exits(1);
        assert!(!redirecting.take().is_empty() && other.take().is_empty(), "{defaults}");
    }
}

#[test]
fn a_redirect_that_hands_on_no_key_is_followed() {
    let other = Mock::new(|_| Reply::raw(200, json!([{"n": 1}])));
    let target = format!("{}/files/0a1b2c3d4e5f60718293a4b5?format=json", other.url());
    let redirecting = Mock::new(move |_| Reply::raw(307, "").header("location", &target));
    let url = format!("{}/d/0a1b2c3d4e5f60718293a4b5/export?format=json", redirecting.url());
    let workflow =
        format!("defaults: {{data_source: {{type: api, url: '{url}'}}}}\nactions: [{ON_GROQ}]");
    let (project, _mock) = project_with_keys("", &workflow);
    project.run(&[]).exits(0);
}

/// Creates a project that includes a branch whose action `a` has the keys `own_keys`.
fn project_with_branch(own_keys: &str, include: &str) -> (Project, Mock) {
    let workflow = format!("actions: [{{include: part, {include}}}]");
    let (project, mock) = project_with_keys("model_vendor: openai, model_name: m", &workflow);
    project
        .write("prompt_store/p.md", "{prompt P}\nRead {{ source.n }}.\n{end_prompt}")
        .write("branches/part.yml", format!("actions: [{{name: a, prompt: $p.P, {own_keys}}}]"));
    (project, mock)
}

#[test]
fn an_override_leaves_behind_what_was_written_for_another_vendor() {
    let own_keys = "api_key: TEAM_KEY, vendor_params: {user: u}";
    let elsewhere = format!("{own_keys}, model_vendor: openai, base_url: 'http://127.0.0.1:1'");
    for (own_keys, change, key, has_params) in [
        (own_keys, "model_vendor: groq", "groq's", false),
        (&elsewhere, "model_vendor: groq", "groq's", false),
        (own_keys, "model_vendor: groq, api_key: TEAM_KEY", "team's", false),
        (own_keys, "model_vendor: openai", "team's", true),
        (own_keys, "model_name: other", "team's", true),
    ] {
        let (project, mock) =
            project_with_branch(own_keys, &format!("override: {{a: {{{change}}}}}"));
        project.run(&[]).exits(0);
        let request = mock.take().remove(0);
        assert_eq!(
            request.headers["authorization"],
            format!("Bearer {key}"),
            "{own_keys}; {change}"
        );
        assert_eq!(request.body.get("user").is_some(), has_params, "{own_keys}; {change}");
    }
}

#[test]
fn an_actions_own_key_is_refused_where_its_vendor_is_chosen_elsewhere() {
    let (project, _mock) =
        project_with_branch("api_key: TEAM_KEY", "defaults: {model_vendor: groq}");
    project.run(&[]).exits(1).says("an `include` changes the vendor");

    let versions = "model_vendor: '${v}', versions: {param: v, range: [openai, groq]}";
    for (keys, code, message) in [
        (format!("api_key: TEAM_KEY, {versions}"), 1, "would go to both"),
        ("api_key: OUR_OPENAI_KEY".to_owned(), 1, "is named for `openai`"),
        ("api_key: OUR_OPENAI_KEY, model_vendor: groq".to_owned(), 0, ""),
        ("api_key: TEAM_KEY".to_owned(), 0, ""),
    ] {
        let workflow = format!("actions: [{{name: a, prompt: '{{{{ source.n }}}}', {keys}}}]");
        let (project, _mock) = project_with_keys("model_vendor: groq, model_name: m", &workflow);
        project.run(&[]).exits(code).says(message);
    }
}

#[test]
fn an_inherited_key_does_not_follow_an_action_to_another_address() {
    let other = Mock::new(|_| Reply::json(json!({"out": "fine"})));
    let workflow_calling = |url: &str, extra_keys: &str| {
        format!(
            "actions: [{{name: a, prompt: '{{{{ source.n }}}}', base_url: '{url}', {extra_keys}}}]"
        )
    };
    let settings = "model_vendor: openai, model_name: m, api_key: TEAM_KEY";
    for (written_for, is_sent) in [("http://127.0.0.1:1".to_owned(), false), (other.url(), true)] {
        let settings = format!("{settings}, base_url: '{written_for}/v1'");
        let (project, _mock) =
            project_with_keys(&settings, &workflow_calling(&format!("{}/v2", other.url()), ""));
        project.run(&[]).exits(0);
        assert_eq!(other.take()[0].headers.contains_key("authorization"), is_sent);
    }

    // `validate` calls no server.
    for (url, extra_keys, code) in [
        ("https://llm.invalid/v1", "", 1),
        ("https://llm.invalid/v1", "api_key: TEAM_KEY", 0),
        ("https://api.openai.com/v1", "", 0),
    ] {
        let (project, _mock) = project_with_keys(settings, &workflow_calling(url, extra_keys));
        project.agac(&["validate"]).exits(code);
    }
}
