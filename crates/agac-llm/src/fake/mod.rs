//! The fake vendor, `agac-provider`. It calls no model, and answers with generated values that fit
//! the schema or with scripted replies.

mod mock_reply;
mod pattern;
mod request;
mod value;

pub use self::mock_reply::{MockReply, MockStatus};
pub use self::pattern::generate_match;
pub(crate) use self::request::{answer, answer_without_delay, chat_request_body, request_body};
pub use self::value::generate_value;
