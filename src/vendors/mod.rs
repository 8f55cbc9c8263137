//! Calls to models.
//!
//! An adapter in [`protocol`] translates requests and replies and does no I/O. The [`Transport`]
//! owns connections, limits and loaded models, and one loop, in [`delivery`], retries.

mod address;
mod attachment;
pub(crate) mod batch;
mod call;
mod checkup;
mod compatibility;
mod delivery;
#[cfg(feature = "embedded")]
mod embedded;
mod endpoint;
pub(crate) mod fake;
mod generation;
mod http;
mod limits;
mod model;
mod notice;
mod price;
mod protocol;
mod remote;
mod server;
mod stream;
mod talk;
mod token;
mod transport;
mod vendor;

pub(crate) use self::attachment::{Attachment, Media};
pub(crate) use self::call::{
    Answer, Fault, Finish, Format, Halt, HaltKind, Question, Request, Usage,
};
pub(crate) use self::checkup::{Site, Supply, embedded_files};
pub(crate) use self::delivery::{NoSlots, Slots};
pub(crate) use self::endpoint::{Auth, Credential, Endpoint};
pub(crate) use self::limits::RateLimit;
pub(crate) use self::model::{Model, Params, Retry, RunMode};
pub(crate) use self::notice::{Notice, NoticeSink};
pub(crate) use self::price::{Budget, Expense, Rates, Spent, Usd};
pub(crate) use self::talk::{
    Delta, Message, Source, Talk, ToolCall, ToolResult, ToolSpec, Turn, UserLocation, WebSearch,
};
pub(crate) use self::transport::{Attempt, Client, Keys, Transport};
pub(crate) use self::vendor::Vendor;
