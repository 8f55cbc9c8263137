//! Stepped runs: isolated runs of a workflow that a user advances one level at a time. A level is a
//! group of actions that depend only on earlier levels. Each run has a folder of its own, with a
//! store like that of `agac run`. See `docs/reference/stepping.md`.

mod driver;
mod error;
mod folder;
mod mirror;
mod progress;
mod shape;

pub use self::driver::{StepDriver, StepRequest};
pub use self::error::{SteppingError, coded_error, coded_error_json};
pub use self::folder::{SteppedRun, SteppedRunSnapshot, SteppedRuns};
pub use self::progress::{SteppedRunProgress, SteppedRunStatus, SteppedTaskStatus};
pub use self::shape::{GraphShape, GraphShapeEdge};
