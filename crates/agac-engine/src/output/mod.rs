//! What users read: `target/`, reports and progress.

mod change;
pub mod describe;
pub mod diagram;
pub mod failed_inputs;
mod forecast;
pub mod format;
mod lineage;
pub mod profile;
mod publisher;
mod report;
mod results;
pub mod target;
mod trace;
mod transcript;

pub use change::{ActionChanges, RecordChange};
pub use forecast::{ActionForecast, CostEstimate, Forecast, ForecastCollector};
pub use lineage::Lineage;
pub(crate) use publisher::RecordPublisher;
pub use report::{ActionReport, ActionStatus, RunReport};
pub use results::{RunResultDetails, RunResults, RunTimes};
pub(crate) use target::TargetDir;
pub use target::write_json;
pub use trace::CallTrace;
