//! Writes standard error as JSON Lines, one object for each message, if `--log-format json` is
//! given.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde_json::json;

use super::streams::escape_controls;

/// There is one standard error, so this setting is global.
static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Serialize)]
struct JsonLogEntry<'a, T> {
    time: String,
    level: &'a str,
    event: &'a str,
    #[serde(flatten)]
    fields: T,
}

pub(crate) fn use_json() {
    console::set_colors_enabled_stderr(false);
    IS_JSON.store(true, Relaxed);
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

/// Writes one line of the log. `fields` must serialize as an object, whose keys join the entry's.
pub(crate) fn write_entry(level: &str, event: &str, fields: impl Serialize) {
    let entry = JsonLogEntry { time: jiff::Timestamp::now().to_string(), level, event, fields };
    if let Ok(line) = serde_json::to_string(&entry) {
        // A closed log must not end a run that is being paid for.
        let _ = std::io::stderr().write_all(&escape_controls((line + "\n").as_bytes()));
    }
}

/// Logs a plain-text message. Its level is `error` or `warning` if it starts with that word, and
/// otherwise `info`.
pub(crate) fn write_message(text: &str) {
    let text = text.trim();
    let level = ["error", "warning"].into_iter().find(|level| text.starts_with(level));
    let without_label = level.and_then(|level| text.strip_prefix(level)?.strip_prefix(": "));
    if !text.is_empty() {
        write_entry(
            level.unwrap_or("info"),
            "message",
            json!({"message": without_label.unwrap_or(text)}),
        );
    }
}
