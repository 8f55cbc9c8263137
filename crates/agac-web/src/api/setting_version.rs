//! Refuses a change to a setting that someone else has changed since the page read it. The page
//! gets a version with each setting, and sends it back as `?seen=`. A setting that does not exist,
//! or that has its default value, has no version.

use std::sync::MutexGuard;

use agac_base::digest::DigestBuilder;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::mutex::locked;
use crate::request::RouteRequest;
use crate::response::RouteError;
use crate::server::WebServer;

#[derive(Deserialize)]
struct SeenQuery {
    seen: Option<String>,
}

pub(super) fn version_of(setting: &impl Serialize) -> String {
    DigestBuilder::new().add_part(json!(setting).to_string()).finish().to_string()
}

/// Adds its version to a setting as the page gets it.
pub(super) fn with_version(mut setting: Value) -> Value {
    setting["version"] = version_of(&setting).into();
    setting
}

/// Checks that the request saw the version that `read_version` gives. The caller keeps the guard
/// until it has saved its change.
pub(super) fn check_seen<'a>(
    server: &'a WebServer,
    request: &RouteRequest,
    read_version: impl FnOnce() -> Result<Option<String>>,
) -> Result<MutexGuard<'a, ()>, RouteError> {
    let SeenQuery { seen } = request.query()?;
    let guard = locked(&server.settings_lock);
    let event = match (read_version()?, seen) {
        (stored, seen) if stored == seen => return Ok(guard),
        (None, _) => "removed",
        (_, None) => "made",
        _ => "changed",
    };
    Err(RouteError::conflict(format!("nothing was saved, as this has been {event} elsewhere")))
}
