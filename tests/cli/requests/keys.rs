//! A key goes only to the server that it was written for.

use serde_json::json;

use super::project;
use crate::support::{Mock, Project, Reply};

const ON_GROQ: &str = "{name: a, prompt: '{{ source.n }}', model_vendor: groq, model_name: m}";

fn with_keys(settings: &str, workflow: &str) -> (Project, Mock) {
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
        let (project, mock) = with_keys(settings, &workflow);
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
        with_keys("api_key: TEAM_KEY", &format!("actions: [{ON_GROQ}, {on_openai}]"));
    project.run(&[]).exits(1).says("would go to both `groq` and `openai`");
    assert!(mock.take().is_empty());

    let workflow = format!("defaults: {{base_url: 'http://127.0.0.1:1'}}\nactions: [{ON_GROQ}]");
    let (project, _mock) = with_keys("model_vendor: openai", &workflow);
    project.run(&[]).exits(1).says("write `model_vendor` beside it");
}

#[test]
fn no_key_follows_a_redirect_to_another_server() {
    let other = Mock::new(|_| Reply::raw(200, json!([{"n": 1}])));
    let target = other.url();
    let moved = Mock::new(move |request| {
        Reply::raw(307, "").header("location", &format!("{target}{}", request.uri))
    });
    let url = moved.url();
    for defaults in [
        format!("model_vendor: anthropic, api_key: TEAM_KEY, base_url: '{url}'"),
        format!("data_source: {{type: api, url: '{url}', query: {{k: '${{TEAM_KEY}}'}}}}"),
        format!("data_source: {{type: api, url: '{url}/?token=abc'}}"),
    ] {
        let workflow = format!(
            "defaults: {{{defaults}}}\nactions: [{{name: a, prompt: '{{{{ source.n }}}}'}}]"
        );
        let (project, _mock) = with_keys("model_vendor: openai, model_name: m", &workflow);
        project.run(&[]).exits(1);
        assert!(!moved.take().is_empty() && other.take().is_empty(), "{defaults}");
    }
}
