//! Serves the review page from the process of a command such as `agac run`, while its run waits for
//! a human review.

use std::sync::{Arc, Mutex};

use agac_agent::user_settings::UserSettings;
use agac_engine::context::ProjectContext;
use agac_engine::runner::ReviewHost;
use agac_workflow::config::ProjectLocation;
use anyhow::Result;
use reqwest::Url;

use crate::listener::bind_loopback_near;
use crate::login_sessions::SignInGrant;
use crate::mutex::locked;
use crate::review_grant::ReviewGrant;
use crate::server::WebServer;

/// Binding to this port lets the system pick a free one.
const ANY_PORT: u16 = 0;

/// Returns the callback that gives a run the link to a review. It starts a server when the first
/// review needs one, and that server ends with the process.
pub fn review_host(location: ProjectLocation) -> ReviewHost {
    let running = Mutex::new(None::<Arc<WebServer>>);
    Box::new(move |plan, action, port| {
        let mut running = locked(&running);
        let server = match &*running {
            Some(server) => server,
            None => running.insert(start_server(&location, port)?),
        };
        review_link(server, &plan.name, action)
    })
}

fn start_server(location: &ProjectLocation, port: u16) -> Result<Arc<WebServer>> {
    let listener = bind_loopback_near(port).or_else(|_| bind_loopback_near(ANY_PORT))?;
    let context = ProjectContext::new(location.clone());
    let user_settings = UserSettings::for_current_user();
    let server = WebServer::new(context, user_settings, listener.local_addr()?, None);
    let serving = server.clone();
    std::thread::spawn(move || serving.serve(listener));
    Ok(server)
}

/// Returns a link that signs its user in for one review, and opens that review.
fn review_link(server: &WebServer, workflow: &str, action: &str) -> Result<String> {
    // This URL serves only to encode the query.
    let mut url = Url::parse("page:/")?;
    url.query_pairs_mut().extend_pairs([("workflow", workflow), ("action", action)]);
    let grant = ReviewGrant { run: workflow.to_owned(), action: action.to_owned() };
    let link = server.sign_in_link(SignInGrant::Review(grant))?;
    Ok(format!("{link}#/review?{}", url.query().unwrap_or_default()))
}
