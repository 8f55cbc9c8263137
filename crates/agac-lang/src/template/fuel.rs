//! The budget of work for rendering one template. minijinja calls this "fuel": each step uses some,
//! and rendering fails when none is left.

use minijinja::{Error, ErrorKind, State};

/// The fuel for one rendering. A unit pays for one step, or for [`BYTES_PER_STEP`] bytes that are
/// built or written.
pub(super) const MAX_FUEL: u64 = 2_000_000;

/// The limit on fuel, as messages state it.
pub const MAX_FUEL_TEXT: &str = "2 million steps";

pub(super) const BYTES_PER_STEP: u64 = 64;

/// Fails unless the remaining fuel can pay for this many bytes of text.
pub(super) fn require_fuel_for(state: &State<'_, '_>, bytes: u64) -> Result<(), Error> {
    match state.fuel_levels() {
        Some((_, left)) if bytes / BYTES_PER_STEP > left => Err(ErrorKind::OutOfFuel.into()),
        _ => Ok(()),
    }
}
