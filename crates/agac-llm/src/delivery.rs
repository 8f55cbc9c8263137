//! The one loop that retries. Adapters only say what kind of failure they met.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::call::{CallError, FatalError};
use super::limits::{CallQueue, RatePermit, Throttle};
use super::model::Retry;

/// The caller's bound on requests in flight.
pub trait SlotProvider: Sync {
    type Slot: Send;

    fn acquire(&self) -> impl Future<Output = Self::Slot> + Send;

    /// Says how much memory a request takes, before it waits to be sent.
    fn record_request_size(&self, _bytes: usize) {}
}

/// For requests that are not bounded.
pub struct UnlimitedSlots;

impl SlotProvider for UnlimitedSlots {
    type Slot = ();

    async fn acquire(&self) {}
}

/// Why one request brought no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum AttemptError {
    /// Worth another attempt.
    Transient {
        reason: String,
        after: Option<Duration>,
    },
    /// Worth another attempt, but if it lasts, every record would meet it.
    Unreachable(FatalError),
    /// Uses up no attempt.
    RateLimited {
        reason: String,
        after: Option<Duration>,
    },
    Final(CallError),
}

impl AttemptError {
    pub(super) fn transient(reason: impl Into<String>) -> Self {
        Self::Transient { reason: reason.into(), after: None }
    }
}

impl From<FatalError> for AttemptError {
    fn from(halt: FatalError) -> Self {
        Self::Final(CallError::Fatal(halt))
    }
}

pub(super) struct RetryLoop<'a> {
    pub(super) retry: &'a Retry,
    pub(super) throttle: &'a Throttle,
    pub(super) lane: &'a CallQueue,
    /// The size of the request.
    pub(super) request_bytes: usize,
    pub(super) stop: &'a CancellationToken,
}

impl<'a> RetryLoop<'a> {
    /// Makes attempts until one is answered, and counts those before it. A slot is held only
    /// during an attempt.
    pub(super) async fn run<S: SlotProvider, T, F: Future<Output = Result<T, AttemptError>>>(
        &self,
        slots: &S,
        attempt: impl Fn(RatePermit<'a>) -> F,
    ) -> Result<(T, u32, S::Slot), CallError> {
        let Self { retry, throttle, .. } = self;
        let (mut retries, mut failures) = (0, 0);
        loop {
            let (slot, ticket) = self
                .unless_stopped(self.acquire_slot_and_permit(slots))
                .await?
                .map_err(CallError::Fatal)?;
            let failure = match attempt(ticket).await {
                Ok(answer) => {
                    throttle.record_success();
                    return Ok((answer, retries, slot));
                }
                Err(failure) => failure,
            };
            drop(slot);
            retries += 1;
            let is_last = failures + 1 >= retry.attempts;
            let asked = match failure {
                AttemptError::RateLimited { reason, after } => {
                    throttle.record_rate_limit(after, &reason, retry);
                    continue;
                }
                AttemptError::Final(CallError::Fatal(halt)) => {
                    return Err(CallError::Fatal(throttle.set_fatal_error(halt)));
                }
                AttemptError::Final(fault) => return Err(fault),
                AttemptError::Unreachable(halt) if is_last => {
                    return Err(CallError::Fatal(throttle.set_fatal_error(halt)));
                }
                AttemptError::Transient { reason, .. } if is_last => {
                    return Err(CallError::Exhausted(reason));
                }
                AttemptError::Unreachable(_) => None,
                AttemptError::Transient { after, .. } => after,
            };
            failures += 1;
            let wait = asked.map_or_else(|| retry.backoff(failures), |it| it.min(retry.max_delay));
            self.unless_stopped(sleep(wait)).await?;
        }
    }

    /// Waits until the limits allow the request and a slot is free at the same time. It holds no
    /// slot while the limits do not, so that other accounts' calls go on.
    async fn acquire_slot_and_permit<S: SlotProvider>(
        &self,
        slots: &S,
    ) -> Result<(S::Slot, RatePermit<'a>), FatalError> {
        let Self { throttle, lane, request_bytes: bytes, .. } = *self;
        let mut front = None;
        loop {
            let slot = slots.acquire().await;
            if let Some(ticket) = throttle.try_acquire(lane, bytes)? {
                return Ok((slot, ticket));
            }
            drop(slot);
            if front.is_none() {
                front = Some(lane.front_lock.lock().await);
            }
            throttle.wait_until_ready(lane, bytes).await?;
        }
    }

    async fn unless_stopped<T>(&self, wait: impl Future<Output = T>) -> Result<T, CallError> {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(CallError::Stopped),
            value = wait => Ok(value),
        }
    }
}

#[cfg(test)]
impl SlotProvider for std::sync::Arc<tokio::sync::Semaphore> {
    type Slot = tokio::sync::OwnedSemaphorePermit;

    async fn acquire(&self) -> Self::Slot {
        self.clone().acquire_owned().await.unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::sync::{Arc, Mutex};

    use futures::future::join_all;
    use tokio::sync::Semaphore;
    use tokio::time::Instant;

    use super::*;
    use crate::FatalErrorKind;
    use crate::notice::Notice;

    const SECOND: Duration = Duration::from_secs(1);

    struct Bench {
        retry: Retry,
        throttle: Throttle,
        lane: CallQueue,
        stop: CancellationToken,
        slots: Arc<Semaphore>,
        notices: Arc<Mutex<Vec<Notice>>>,
        start: Instant,
        /// When each request was sent, in seconds.
        sent: RefCell<Vec<f64>>,
    }

    impl Bench {
        fn new(slots: usize) -> Self {
            let notices = Arc::new(Mutex::new(Vec::new()));
            let log = notices.clone();
            let log = Arc::new(move |event| log.lock().unwrap().push(event));
            Self {
                retry: Retry::default(),
                throttle: Throttle::new("server".into(), log),
                lane: CallQueue::new(None),
                stop: CancellationToken::new(),
                slots: Arc::new(Semaphore::new(slots)),
                notices,
                start: Instant::now(),
                sent: RefCell::default(),
            }
        }

        fn now(&self) -> f64 {
            self.start.elapsed().as_secs_f64()
        }

        /// Each request takes a second, and fails if `script` says so at the time it is sent.
        async fn call(
            &self,
            script: impl Fn(f64) -> Option<AttemptError>,
        ) -> Result<u32, CallError> {
            let attempt = |_| async {
                self.sent.borrow_mut().push(self.now());
                let failure = script(self.now());
                sleep(SECOND).await;
                failure.map_or(Ok(()), Err)
            };
            let Self { retry, throttle, lane, stop, slots, .. } = self;
            Ok(RetryLoop { retry, throttle, lane, request_bytes: 0, stop }
                .run(slots, attempt)
                .await?
                .1)
        }
    }

    fn limited(seconds: Option<u32>) -> AttemptError {
        AttemptError::RateLimited {
            reason: "slow down".into(),
            after: seconds.map(|it| SECOND * it),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn transient_faults_back_off_and_use_up_the_attempts() {
        let bench = Bench::new(1);
        let fault = bench.call(|_| Some(AttemptError::transient("busy"))).await;
        assert_eq!(fault, Err(CallError::Exhausted("busy".into())));
        let [first, second, third] = bench.sent.take()[..] else { panic!() };
        assert!(
            (1.5..=2.01).contains(&(second - first)) && (2.0..=3.01).contains(&(third - second))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiting_call_leaves_its_slot_to_others_and_its_wait_is_capped() {
        let bench = Bench::new(1);
        let busy = AttemptError::Transient { reason: "busy".into(), after: Some(Duration::MAX) };
        let slow = bench.call(|now| (now < 1.0).then(|| busy.clone()));
        assert_eq!(tokio::join!(slow, bench.call(|_| None)), (Ok(1), Ok(0)));
        assert_eq!(bench.sent.take(), [0.0, 1.0, 61.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rate_limit_holds_every_call_back_and_uses_no_attempt() {
        let bench = Bench::new(2);
        let calls = (0..6).map(|_| bench.call(|now| (now < 20.0).then(|| limited(Some(4)))));
        assert!(join_all(calls).await.iter().all(Result::is_ok));
        let sent = bench.sent.take();
        assert_eq!(sent[..10], [0.0, 0.0, 5.0, 5.0, 10.0, 10.0, 15.0, 15.0, 20.0, 20.0]);
        assert_eq!(sent.len(), 14);
        assert_eq!(bench.notices.lock().unwrap().len(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rate_limit_that_never_lifts_halts_after_ten_minutes() {
        let bench = Bench::new(1);
        let Err(CallError::Fatal(halt)) = bench.call(|_| Some(limited(None))).await else {
            panic!()
        };
        assert_eq!(halt.kind, FatalErrorKind::Quota);
        assert!((600.0..665.0).contains(&bench.now()) && bench.sent.take().len() < 30);
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_renews_the_patience() {
        let bench = Bench::new(1);
        for until in [500.0, 1000.0] {
            assert!(bench.call(|now| (now < until).then(|| limited(Some(9)))).await.is_ok());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_sent_after_a_halt() {
        let halt = FatalError::quota("empty", "pay");
        for (failure, sent) in
            [(halt.clone().into(), 1), (AttemptError::Unreachable(halt.clone()), 3)]
        {
            let bench = Bench::new(1);
            for _ in 0..2 {
                let fault = bench.call(|_| Some(AttemptError::clone(&failure))).await;
                assert_eq!(fault, Err(CallError::Fatal(halt.clone())));
            }
            assert_eq!(bench.sent.take().len(), sent);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_ends_waits_and_lets_requests_in_flight_finish() {
        let bench = Bench::new(1);
        let busy = AttemptError::Transient { reason: "busy".into(), after: Some(SECOND * 30) };
        let stop = async {
            sleep(SECOND * 3 / 2).await;
            bench.stop.cancel();
        };
        let backing_off = bench.call(|_| Some(busy.clone()));
        let ends =
            tokio::join!(biased; backing_off, bench.call(|_| None), bench.call(|_| None), stop);
        assert_eq!(ends, (Err(CallError::Stopped), Ok(0), Err(CallError::Stopped), ()));
        assert_eq!((bench.now(), bench.sent.take().len()), (2.0, 2));
    }
}
