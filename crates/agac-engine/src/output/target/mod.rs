//! The folder `target/`, which holds a workflow's results as files for users and other programs.
//!
//! The store is the source of truth, and `target/` is a copy of it. An action writes either a file
//! for each record, or a "bundle": one file with all the records of one input file.

mod bundles;
mod dir;
mod files;
mod manifest;

pub(crate) use self::dir::TargetDir;
pub use self::files::{parse_record_file_name, partial_path, write_json};
pub(super) use self::files::{record_file_name, write_error_message};
pub use self::manifest::bundle_and_state_files;
