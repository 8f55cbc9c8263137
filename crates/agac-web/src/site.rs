//! The workflow view as static files, which show nothing of any run.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::Request;

use super::gate::{AllowedOrigins, with_security_headers};
use super::reply::{self, RouteError};
use super::{assets, catalog};
use agac_workflow::config::Project;

/// Each file's path and text.
pub type StaticSite = Vec<(String, String)>;

pub fn build(project: &Project) -> StaticSite {
    let page = assets::INDEX_HTML.replace(r#"data-mode="live""#, r#"data-mode="static""#);
    let mut workflows = catalog::build(project, project.workflows());
    // An excerpt may be a line of a file that is not published.
    for workflow in &mut workflows {
        let findings = workflow["findings"].as_array_mut().into_iter().flatten();
        findings.for_each(|finding| finding["excerpt"] = serde_json::Value::Null);
    }
    let mut site = vec![
        ("index.html".into(), page),
        ("catalog.json".into(), format!("{:#}\n", serde_json::json!(workflows))),
    ];
    site.extend(
        assets::FILES.iter().map(|(name, text)| (format!("assets/{name}"), (*text).into())),
    );
    site
}

/// From memory, so that nothing else in its folder can be fetched.
pub fn serve(site: StaticSite, listener: TcpListener) -> Result<()> {
    let shared = Arc::new((site, AllowedOrigins::new(listener.local_addr()?, None)));
    let answer = async move |request: Request| {
        let (site, origins) = &*shared;
        with_security_headers(origins.check(request.method(), request.headers()).and_then(|()| {
            let name =
                Some(request.uri().path().trim_start_matches('/')).filter(|it| !it.is_empty());
            let found = site.iter().find(|(known, _)| known == name.unwrap_or("index.html"));
            let (name, text) =
                found.ok_or_else(|| RouteError::not_found("there is no such file"))?;
            Ok(reply::file_response(name, text.clone()))
        }))
    };
    super::serve_router(listener, axum::Router::new().fallback(answer))
}
