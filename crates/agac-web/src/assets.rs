//! Embeds the page's files from `page/` in the binary, and serves them unchanged. There is no build
//! step, so a new file must be added to a list here.

use std::sync::Arc;

use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, file_response};
use crate::server::WebServer;

/// Pairs each name with the text of that file in `page/assets/`.
macro_rules! embed_assets {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../page/assets/", $name)))),*] };
}

pub(crate) const INDEX_HTML: &str = include_str!("../page/index.html");
pub(crate) const SIGN_IN_HTML: &str = include_str!("../page/signin.html");
pub(crate) const ERROR_HTML: &str = include_str!("../page/error.html");

/// The files that both the live page and the static site of `agac docs` need.
pub(crate) const COMMON_FILES: &[(&str, &str)] = embed_assets![
    "api.js",
    "app.js",
    "assistant.css",
    "charts.js",
    "dom.js",
    "format.js",
    "graph.js",
    "icon.svg",
    "icons.js",
    "layout.js",
    "style.css",
    "unsaved.js",
    "values.js",
    "widgets.js",
    "review/cards.js",
    "review/confirmations.js",
    "review/drafts.js",
    "review/keys.js",
    "review/panel.js",
    "run/controls.js",
    "run/notices.js",
    "run/progress.js",
    "run/state.js",
    "views/changes.js",
    "views/home.js",
    "views/lineage.js",
    "views/records.js",
    "views/review.js",
    "views/run.js",
    "views/workflow.js",
];

/// The files for signing in, the assistant and its settings, which the static site leaves out.
const LIVE_FILES: &[(&str, &str)] = embed_assets![
    "signin.js",
    "chat/attachments.js",
    "chat/calls.js",
    "chat/composer.js",
    "chat/feed.js",
    "chat/markdown.js",
    "chat/panel.js",
    "chat/prompts.js",
    "chat/sessions.js",
    "chat/transcript.js",
    "settings/access.js",
    "settings/forms.js",
    "settings/library.js",
    "settings/models.js",
    "settings/page.js",
    "settings/tools.js",
];

pub(crate) fn serve_index(_: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    Ok(file_response("index.html", INDEX_HTML))
}

pub(crate) fn serve_file(_: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let wanted = request.uri.path().strip_prefix("/assets/");
    match COMMON_FILES.iter().chain(LIVE_FILES).find(|(name, _)| wanted == Some(name)) {
        Some((name, text)) => Ok(file_response(name, *text)),
        None => Err(RouteError::not_found("there is no such file")),
    }
}
