//! Builds and serves the static site of `agac docs`. The site is the web page's Workflow view,
//! which reads the workflows' descriptions from `catalog.json`. It shows no run data.

use std::collections::HashSet;
use std::net::TcpListener;
use std::sync::Arc;

use agac_base::json::replace_strings;
use agac_base::secret::looks_like_secret;
use agac_workflow::config::Project;
use anyhow::Result;
use axum::extract::Request;
use serde_json::Value;

use crate::catalog::Audience;
use crate::listener::serve_router;
use crate::response::{RouteError, RouteResult, file_response};
use crate::security::{AllowedOrigins, with_security_headers};
use crate::{assets, catalog};

/// The path and the text of each file of the site.
pub type StaticSite = Vec<(String, String)>;

pub fn build(project: &Project) -> StaticSite {
    let page = assets::INDEX_HTML.replace(r#"data-mode="live""#, r#"data-mode="static""#);
    let mut workflows = catalog::build(project, project.workflows(), Audience::Public);
    let names = declared_names(&workflows);
    for workflow in &mut workflows {
        replace_strings(workflow, |text| hide_keys(text, &names));
    }
    let workflows = Value::from(workflows);
    let mut site =
        vec![("index.html".into(), page), ("catalog.json".into(), format!("{workflows:#}\n"))];
    for (name, text) in assets::COMMON_FILES {
        site.push((format!("assets/{name}"), (*text).into()));
    }
    site
}

/// Returns the names of the workflows and their actions, some of which may look like keys.
fn declared_names(workflows: &[Value]) -> HashSet<String> {
    let actions = workflows.iter().filter_map(|workflow| workflow["actions"].as_array()).flatten();
    let names = workflows.iter().chain(actions).filter_map(|named| named["name"].as_str());
    names.map(str::to_owned).collect()
}

/// Replaces each word that looks like a key, wherever in a workflow it was pasted.
fn hide_keys(text: &str, names: &HashSet<String>) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c);
    let words = text.split(is_separator);
    let keys = words.filter(|word| looks_like_secret(word) && !names.contains(*word));
    keys.fold(text.to_owned(), |text, key| text.replace(key, "[masked]"))
}

/// Serves the site from memory, so that nothing else in its folder can be fetched.
pub fn serve(site: StaticSite, listener: TcpListener) -> Result<()> {
    let site = Arc::new(site);
    let origins = Arc::new(AllowedOrigins::new(listener.local_addr()?, None));
    let handler =
        async move |request: Request| with_security_headers(serve_file(&site, &origins, &request));
    serve_router(listener, axum::Router::new().fallback(handler))
}

fn serve_file(site: &StaticSite, origins: &AllowedOrigins, request: &Request) -> RouteResult {
    origins.check(request.method(), request.headers())?;
    let wanted = match request.uri().path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    match site.iter().find(|(path, _)| path == wanted) {
        Some((path, text)) => Ok(file_response(path, text.clone())),
        None => Err(RouteError::not_found("there is no such file")),
    }
}
