//! Turns the panics of parsing libraries into errors, since some of them panic on damaged files.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::InputReadError;

/// Runs `step`, and reports its panic or its error as damage to a file of the named format, such as
/// "a workbook".
pub(super) fn catch_parser_panic<T, E: Display>(
    format_name: &str,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T, InputReadError> {
    thread_local!(static IS_PARSING: Cell<bool> = const { Cell::new(false) });
    static INSTALL_HOOK: Once = Once::new();
    // The hook prints every panic except those that are caught here.
    INSTALL_HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |report| {
            if !IS_PARSING.get() {
                previous_hook(report);
            }
        }));
    });
    IS_PARSING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(step));
    IS_PARSING.set(false);
    match result {
        Ok(result) => result.map_err(|error| InputReadError::damaged(format_name, error)),
        Err(_) => {
            Err(InputReadError::damaged(format_name, "a part of it is damaged, or of a rare kind"))
        }
    }
}
