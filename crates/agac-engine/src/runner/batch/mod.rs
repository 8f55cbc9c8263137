//! Sends model calls to vendors' batch services, and brings the results back as stored calls.
//!
//! A task whose call must go in a batch is *parked*: its request is queued in the store's *outbox*,
//! and the task is set aside. A run is then a series of rounds: collect the batches that have
//! finished, run the scheduler, submit the requests that it parked. Checks, reprompts and retries
//! need no code here, because a parked task starts over and finds its answer stored.

mod batch_runner;
mod budget;
mod collect;
mod outcome;
mod rounds;
mod submit;

pub use self::batch_runner::{AbandonMode, BatchRunner};
pub use self::outcome::BatchError;
