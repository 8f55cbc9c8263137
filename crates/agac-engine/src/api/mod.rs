//! The typed API that the commands, the web page, the MCP server and the assistant share. Not
//! everything goes through it: `clean`, `batch`, `doctor`, foreground runs and the page's search
//! index use the runner or the store directly.
//!
//! A caller opens a [`ProjectApi`] and calls its methods. They return data and print nothing;
//! warnings go to the callback that the caller supplied. A caller that must stay responsive runs a
//! query with [`query_in_background`], and starts a long run as a process with the [`Launcher`].

mod assistant;
mod background;
pub mod inspect;
mod launcher;
mod project;
mod report;
pub mod results;
pub mod runs;
#[cfg(test)]
mod tests;
mod validation;
mod workflows;

pub use self::background::{CappedOutput, QueryOutput, query_in_background};
pub use self::launcher::{CommandLine, Launcher};
pub use self::project::{
    ApiNotice, ProjectApi, resolve_folder_flag, resolve_user_code, user_error, workflow_name,
};
pub use self::report::Report;
pub use self::validation::{FindingList, LocatedFinding, ValidationReport, ValidationRequest};
pub use self::workflows::{FindingsPlace, WorkflowDetails, WorkflowList};
