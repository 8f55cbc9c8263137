//! The two tools that only a chat has, because they need a person: `ask_user` puts a question to
//! the user, and `navigate` opens a view of the page in their browser.

use agac_agent::{build_tool_spec, parse_arguments};
use agac_llm::{ToolCall, ToolSpec};
use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::entry::SessionEntry;
use super::prompter::UserPrompter;
use super::session::ChatSession;

/// The views of the page that may be opened. The empty name is the start page.
const VIEWS: [&str; 7] = ["", "workflow", "run", "records", "lineage", "changes", "review"];
const PATH_DESCRIPTION: &str = "`/`, or `/VIEW?workflow=NAME` with workflow, run, records, changes \
    or review as the view, and `&run=ID` for a stepped run";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AskUserToolArgs {
    question: String,
    options: Vec<String>,
    multi_select: bool,
    allow_free_text: bool,
    free_text_placeholder: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NavigateToolArgs {
    path: String,
}

/// Describes both tools to the model.
pub(super) fn specs() -> [ToolSpec; 2] {
    let text = json!({"type": "string"});
    let flag = json!({"type": "boolean"});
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

pub(super) async fn ask_user(prompter: &UserPrompter, call: &ToolCall) -> Result<String> {
    let arguments: AskUserToolArgs = parse_arguments(call)?;
    ensure!(!arguments.question.trim().is_empty(), "give a `question`");
    ensure!(matches!(arguments.options.len(), 0 | 2..=4), "give 2 to 4 `options`, or none");
    let question = json!({
        "question": arguments.question,
        "options": arguments.options,
        "multi_select": arguments.multi_select,
        "allow_free_text": arguments.allow_free_text || arguments.options.is_empty(),
        "placeholder": arguments.free_text_placeholder,
    });
    let answer = prompter.ask_question(question).await.map_err(|reason| anyhow!(reason))?;
    Ok(if answer.is_empty() { "The user gave no answer.".into() } else { answer })
}

pub(super) fn navigate(session: &ChatSession, call: &ToolCall) -> Result<String> {
    let NavigateToolArgs { path } = parse_arguments(call)?;
    // The scheme is a dummy, which lets `Url` split the view from its query.
    let url = Url::parse(&format!("page:/{}", path.trim_start_matches(['#', '/'])));
    let url = url.ok().filter(|url| VIEWS.contains(&url.path().trim_matches('/')));
    let url = url.with_context(|| format!("the page has no such view; give {PATH_DESCRIPTION}"))?;
    let path = format!("#/{}?{}", url.path().trim_matches('/'), url.query().unwrap_or_default());
    session.add_entry(SessionEntry::Navigate { path })?;
    Ok("It is open.".into())
}
