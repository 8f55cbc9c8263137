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

pub(crate) use change::Changes;
pub(crate) use forecast::{ActionForecast, Bill, Forecast, Foresight};
pub(crate) use lineage::Lineage;
pub(crate) use progress::Progress;
pub(crate) use publisher::Publisher;
pub(crate) use report::{ActionReport, Report, Status};
pub(crate) use results::{Results, Times, Work};
pub(crate) use summary::Summary;
pub(crate) use target::{Target, write_json};
pub(crate) use trace::Trace;
