//! Reads the line of JSON with which a worker answers a call: the function's value, or the
//! exception that it raised.

use agac_store::record::RecordFailure;
use serde::Deserialize;
use serde_json::Value;

use super::result_size::ResultSize;

const SANDBOX_WRITE_HINT: &str = "a sandbox run writes only to its copy of the project and to \
    TMPDIR; use a relative path, or set `stub: true` for the action in sandbox.yml";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum WorkerReply {
    Value(Value),
    /// A generator was stopped at the limit on a result.
    TooLarge(()),
    Raised {
        /// The exception's type.
        kind: String,
        /// The innermost `file:line` in the project's own code.
        place: Option<String>,
        traceback: String,
        /// Node sends the message separately, since its traceback lacks it.
        #[serde(default)]
        message: String,
    },
}

/// Returns the value in a reply, or the failure that it reports. For a worker that `is_isolated`,
/// a refused write gets a hint about the sandbox.
pub(super) fn parse_reply(
    line: &[u8],
    function_name: &str,
    result_limit: ResultSize,
    is_isolated: bool,
) -> Result<Value, RecordFailure> {
    match serde_json::from_slice(line) {
        Ok(WorkerReply::Value(value)) => Ok(value),
        Ok(WorkerReply::TooLarge(())) => Err(result_limit.exceeded_failure(function_name)),
        Ok(WorkerReply::Raised { kind, place, traceback, message }) => {
            let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
            let parts = [message, traceback].into_iter().filter(|part| !part.is_empty());
            let detail = parts.collect::<Vec<_>>().join("\n");
            let is_denied = kind == "PermissionError" || detail.contains("EACCES");
            let failure = RecordFailure::new(format!("`{function_name}` raised {kind}{place}"))
                .detail(detail);
            Err(if is_denied && is_isolated { failure.hint(SANDBOX_WRITE_HINT) } else { failure })
        }
        Err(error) => {
            let cause = format!("`{function_name}` returned something that cannot be stored");
            Err(RecordFailure::new(cause)
                .detail(error.to_string())
                .hint("return valid Unicode text, nested fewer than 100 levels deep"))
        }
    }
}
