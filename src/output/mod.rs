//! What users read: `target/`, reports and progress.

mod bar_terminal;
mod change;
pub(crate) mod describe;
pub(crate) mod diagram;
pub(crate) mod export;
pub(crate) mod failed_inputs;
mod forecast;
pub(crate) mod format;
mod lineage;
pub(crate) mod log;
pub(crate) mod profile;
mod progress;
mod publisher;
mod report;
mod results;
mod summary;
pub(crate) mod target;
pub(crate) mod terminal;
mod trace;
mod transcript;

pub(crate) use change::ActionChanges;
pub(crate) use forecast::{ActionForecast, CostEstimate, Forecast, ForecastCollector};
pub(crate) use lineage::Lineage;
pub(crate) use progress::ProgressReporter;
pub(crate) use publisher::RecordPublisher;
pub(crate) use report::{ActionReport, ActionStatus, RunReport};
pub(crate) use results::{RunResultDetails, RunResults, RunTimes};
pub(crate) use summary::RunSummary;
pub(crate) use target::{TargetDir, write_json};
pub(crate) use trace::CallTrace;
