//! What the program writes to a terminal or a log: progress, a run's summary and log entries.

mod bar_terminal;
pub(crate) mod log;
mod progress;
pub(crate) mod streams;
mod summary;

pub(crate) use self::progress::ProgressReporter;
pub(crate) use self::summary::RunSummary;
