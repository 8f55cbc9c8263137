//! The project files that an action's Python functions used, and whether they have changed since.
//!
//! The Python worker reports each access, and the store keeps what was found, by action.

mod check;
mod files;
mod observation;
mod stamp;

pub use self::check::WatchStatus;
pub use self::files::ProjectFiles;
pub use self::observation::{FileAccess, FileObservation, FileState, WatchOwner, WatchedFile};
