//! Sends calls to models. One [`Transport`] for each run creates a [`ModelClient`] for each action.

mod client;
mod relay;
mod shared;

pub use self::client::ModelClient;
pub use self::relay::RelayedAttempt;
pub use self::shared::{KeyRequirement, Transport};
