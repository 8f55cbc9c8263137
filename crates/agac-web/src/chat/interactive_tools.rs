//! The tools that need a person: `ask_user` and `navigate`.

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::ChatSession;
use super::attendance::UserPrompter;
use super::entry::SessionEntry;
use agac_agent::{build_tool_spec, parse_arguments};
use agac_llm::{ToolCall, ToolSpec};

const VIEWS: [&str; 7] = ["", "workflow", "run", "records", "lineage", "changes", "review"];
const PATH_DESCRIPTION: &str = "`/`, or `/VIEW?workflow=NAME` with workflow, run, records, changes or review \
    as the view, and `&run=ID` for a stepped run";

pub(super) fn specs() -> [ToolSpec; 2] {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    [
        build_tool_spec(
            "ask_user",
            "Ask the user a question, and wait for the answer.",
            json!({
                "question": text,
                "options": {"type": "array", "items": text, "description": "2 to 4 short choices."},
                "multi_select": flag,
                "allow_free_text": flag,
                "free_text_placeholder": text,
            }),
            &["question"],
        ),
        build_tool_spec(
            "navigate",
            "Open a view of the page in the user's browser.",
            json!({"path": {"type": "string", "description": PATH_DESCRIPTION}}),
            &["path"],
        ),
    ]
}

pub(super) async fn ask_user(desk: &UserPrompter, call: &ToolCall) -> Result<String> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Question {
        question: String,
        options: Vec<String>,
        multi_select: bool,
        allow_free_text: bool,
        free_text_placeholder: String,
    }
    let asked: Question = parse_arguments(call)?;
    ensure!(!asked.question.trim().is_empty(), "give a `question`");
    ensure!(matches!(asked.options.len(), 0 | 2..=4), "give 2 to 4 `options`, or none");
    let question = json!({
        "question": asked.question,
        "options": asked.options,
        "multi_select": asked.multi_select,
        "allow_free_text": asked.allow_free_text || asked.options.is_empty(),
        "placeholder": asked.free_text_placeholder,
    });
    let answer = desk.ask_question(question).await.map_err(|why| anyhow!(why))?;
    Ok(if answer.is_empty() { "The user gave no answer.".into() } else { answer })
}

pub(super) fn navigate(session: &ChatSession, call: &ToolCall) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Place {
        path: String,
    }
    let Place { path } = parse_arguments(call)?;
    let url = Url::parse(&format!("page:/{}", path.trim_start_matches(['#', '/'])));
    let url = url.ok().filter(|url| VIEWS.contains(&url.path().trim_matches('/')));
    let url = url.with_context(|| format!("the page has no such view; give {PATH_DESCRIPTION}"))?;
    let path = format!("#/{}?{}", url.path().trim_matches('/'), url.query().unwrap_or_default());
    session.add_entry(SessionEntry::Navigate { path })?;
    Ok("It is open.".into())
}
