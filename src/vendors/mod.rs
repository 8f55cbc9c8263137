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

pub(crate) use self::attachment::{Attachment, MediaType};
pub(crate) use self::call::{
    CallError, FatalError, FatalErrorKind, FinishReason, ModelAnswer, ModelQuery, ModelRequest,
    RequestedFormat, TokenUsage,
};
pub(crate) use self::checkup::{ConfiguredServer, ModelRequirement, describe_embedded_files};
pub(crate) use self::delivery::{SlotProvider, UnlimitedSlots};
pub(crate) use self::endpoint::{Credential, Endpoint, EndpointAuth};
pub(crate) use self::limits::RateLimit;
pub(crate) use self::model::{GenerationParams, Model, Retry, RunMode};
pub(crate) use self::notice::{Notice, NoticeSink};
pub(crate) use self::price::{Budget, BudgetedCall, CallTotals, TokenPrices, Usd};
pub(crate) use self::talk::{
    ChatMessage, ChatRequest, ModelTurn, ReplyDelta, ToolCall, ToolResult, ToolSpec, UserLocation,
    WebSearch, WebSource,
};
pub(crate) use self::transport::{KeyRequirement, ModelClient, RelayedAttempt, Transport};
pub(crate) use self::vendor::Vendor;
