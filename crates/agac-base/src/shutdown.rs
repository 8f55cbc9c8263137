//! Whether a signal has asked this process to stop. `cli/interrupt.rs` receives the signals.
//!
//! A service manager signals agac and all its children at once. Code that sees a child fail asks
//! here first, since that failure says nothing about the record.

use std::process::ExitStatus;
use std::sync::LazyLock;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// How much later than a child this process may get the same signal.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub fn request() {
    REQUESTED.cancel();
}

pub fn is_requested() -> bool {
    REQUESTED.is_cancelled()
}

/// A new token that a request cancels.
pub fn token() -> CancellationToken {
    REQUESTED.child_token()
}

/// Ends once there is a request, which may be never.
pub async fn wait_for_request() {
    REQUESTED.cancelled().await;
}

/// Whether there is a request by now, or in a moment. Call it after a child has ended unexpectedly.
pub async fn is_imminent() -> bool {
    tokio::time::timeout(SIGNAL_DELAY, wait_for_request()).await.is_ok()
}

/// Whether a child was ended by a signal that stops this process too.
pub async fn was_stopped_by_shutdown(child: ExitStatus) -> bool {
    is_stop_signal(child) && is_imminent().await
}

#[cfg(unix)]
fn is_stop_signal(status: ExitStatus) -> bool {
    // A shell reports the signal that ended its command as 128 plus the signal's number.
    let from_shell = status.code().map(|code| code - 128);
    let signal = std::os::unix::process::ExitStatusExt::signal(&status).or(from_shell);
    matches!(signal, Some(libc::SIGHUP | libc::SIGINT | libc::SIGTERM))
}

#[cfg(not(unix))]
fn is_stop_signal(status: ExitStatus) -> bool {
    !status.success() && is_requested()
}
