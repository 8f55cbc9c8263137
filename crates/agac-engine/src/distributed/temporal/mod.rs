//! The only code that uses Temporal's SDK. A chunk of remote tasks is a standalone activity, so
//! there is no Temporal workflow, and no history that could outgrow its limit.

mod activity;
mod client;
mod connect;
mod payload;
mod serve;

pub(crate) use self::client::TemporalClient;
pub use self::connect::identity;
