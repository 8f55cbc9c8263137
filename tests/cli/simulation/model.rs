//! The simulation's model, whose answer depends on the request alone, and its faults.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::support::{Mock, Reply, Request};

/// A request with this word is always refused.
pub(super) const REFUSED_WORD: &str = "poison";

#[derive(Clone, Copy)]
pub(super) enum Fault {
    None,
    /// The account's credit ends after this many requests.
    QuotaAfter(usize),
    EveryNthFails(usize),
}

pub(super) struct SimulatedModel {
    mock: Mock,
    /// How many answers it has given.
    pub(super) answer_count: Arc<AtomicUsize>,
}

impl SimulatedModel {
    pub(super) fn start() -> Self {
        let model = Self { mock: Mock::new(answer), answer_count: Arc::default() };
        model.set_fault(Fault::None);
        model
    }

    pub(super) fn url(&self) -> String {
        self.mock.url()
    }

    pub(super) fn with_fault(&self, fault: Fault, work: impl FnOnce()) {
        self.set_fault(fault);
        work();
        self.set_fault(Fault::None);
    }

    fn set_fault(&self, fault: Fault) {
        self.mock.take();
        let answer_count = self.answer_count.clone();
        let mut request_count = 0;
        self.mock.script(move |request| {
            request_count += 1;
            match fault {
                Fault::QuotaAfter(count) if request_count > count => {
                    Reply::error(429, "insufficient_quota")
                }
                Fault::EveryNthFails(nth) if request_count % nth == 0 => {
                    Reply::error(500, "server_error")
                }
                _ if request.has(REFUSED_WORD) => Reply::error(400, "invalid_request_error"),
                _ => {
                    answer_count.fetch_add(1, SeqCst);
                    answer(request)
                }
            }
        });
    }
}

fn answer(request: &Request) -> Reply {
    let hash = blake3::hash(request.text().as_bytes());
    let bytes = hash.as_bytes();
    let tags: Vec<_> = bytes[4..][..usize::from(bytes[0] % 4)]
        .iter()
        .map(|byte| format!("t{}", byte % 5))
        .collect();
    let id = &hash.to_hex()[..6];
    Reply::json(
        json!({"id": id, "kind": format!("k{}", bytes[1] % 3), "ok": !bytes[2].is_multiple_of(3), "tags": tags}),
    )
}
