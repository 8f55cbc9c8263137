//! Many calls against simulated servers, on a paused clock.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use reqwest::header::HeaderMap;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{CallQueue, RateLimit, RatePermit, Throttle};
use crate::delivery::{AttemptError, RetryLoop};
use crate::notice::Notice;
use crate::{Retry, TokenUsage};

const LATENCY: Duration = Duration::from_millis(20);

/// Whether a request that arrives at some second is refused and for how long, and the headers.
type SimulatedResponse = (Option<Option<Duration>>, Vec<(&'static str, String)>);

struct SimulatedAccount {
    throttle: Throttle,
    notices: Arc<Mutex<Vec<Notice>>>,
    start: Instant,
    refused: Cell<u32>,
    accepted: RefCell<Vec<f64>>,
}

impl SimulatedAccount {
    fn new(limit: RateLimit) -> Self {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let log = notices.clone();
        let throttle = Throttle::new("m".into(), Arc::new(move |it| log.lock().unwrap().push(it)));
        throttle.apply_limit(limit);
        let (refused, accepted) = Default::default();
        Self { throttle, notices, start: Instant::now(), refused, accepted }
    }

    /// Makes calls of 100 tokens in and 20 out. Returns when the last was answered.
    async fn run(
        &self,
        calls: usize,
        slots: &Arc<Semaphore>,
        server: impl FnMut(f64) -> SimulatedResponse,
    ) -> f64 {
        let (lane, retry, stop) =
            (CallQueue::new(None), Retry::default(), CancellationToken::new());
        let server = RefCell::new(server);
        let attempt = async |mut ticket: RatePermit<'_>| {
            let now = self.start.elapsed().as_secs_f64();
            let (refusal, headers) = server.borrow_mut()(now);
            sleep(if refusal.is_some() { LATENCY / 10 } else { LATENCY }).await;
            let headers = headers.iter().map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap()));
            ticket.record_headers(&headers.collect::<HeaderMap>());
            if let Some(after) = refusal {
                self.refused.set(self.refused.get() + 1);
                return Err(AttemptError::RateLimited { reason: "slow down".into(), after });
            }
            self.accepted.borrow_mut().push(now);
            let usage = TokenUsage { input: 100, output: 20, ..TokenUsage::default() };
            lane.record_usage(1000, usage);
            ticket.record_usage(usage);
            Ok(())
        };
        let delivery = RetryLoop {
            retry: &retry,
            throttle: &self.throttle,
            lane: &lane,
            request_bytes: 1000,
            stop: &stop,
        };
        let call = || async { drop(delivery.run(slots, &attempt).await.unwrap()) };
        join_all((0..calls).map(|_| call())).await;
        self.start.elapsed().as_secs_f64()
    }
}

fn slots(count: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count))
}

fn unlimited_server(_: f64) -> SimulatedResponse {
    (None, Vec::new())
}

fn rate_limit_headers(
    meter: &str,
    limit: f64,
    remaining: f64,
    reset: f64,
) -> Vec<(&'static str, String)> {
    let name = |figure| &*format!("x-ratelimit-{figure}-{meter}").leak();
    vec![
        (name("limit"), limit.to_string()),
        (name("remaining"), remaining.floor().to_string()),
        (name("reset"), format!("{}ms", (reset * 1000.0).ceil())),
    ]
}

/// Refills `rate` a second, holds one second's worth, and charges `cost` for a request.
fn token_bucket_server(
    meter: Option<&'static str>,
    rate: f64,
    cost: f64,
) -> impl FnMut(f64) -> SimulatedResponse {
    let (mut level, mut at) = (rate, 0.0);
    move |now| {
        (level, at) = (rate.min(level + (now - at) * rate), now);
        let refusal = (level < cost).then_some(Some(Duration::from_secs(1)));
        level -= if refusal.is_none() { cost } else { 0.0 };
        let reset = (cost - level).max(0.0) / rate;
        (
            refusal,
            meter.map_or(Vec::new(), |meter| rate_limit_headers(meter, rate * 60.0, level, reset)),
        )
    }
}

#[tokio::test(start_paused = true)]
async fn headers_pace_calls_to_the_limit() {
    for (meter, cost) in [("requests", 1.0), ("tokens", 120.0)] {
        let account = SimulatedAccount::new(RateLimit::default());
        let took = account
            .run(1000, &slots(50), token_bucket_server(Some(meter), 50.0 * cost, cost))
            .await;
        assert!(took < 20.5 && account.refused.get() <= 5, "{meter} {took} {:?}", account.refused);
        let notices = account.notices.lock().unwrap();
        assert!(matches!(&notices[0], Notice::Note(text) if text.contains("the server's limit")));
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_alone_pace_calls_to_the_limit() {
    let account = SimulatedAccount::new(RateLimit::default());
    let took = account.run(2000, &slots(50), token_bucket_server(None, 50.0, 1.0)).await;
    assert!(took < 42.0 && account.refused.get() < 150, "{took} {:?}", account.refused);
}

#[tokio::test(start_paused = true)]
async fn a_limit_for_less_than_a_minute_is_used_in_full() {
    let (mut window, mut left) = (0.0, 10.0);
    let server = move |now: f64| {
        if now.floor() > window {
            (window, left) = (now.floor(), 10.0);
        }
        let refusal = (left < 1.0).then_some(None);
        left = f64::max(left - 1.0, 0.0);
        (refusal, rate_limit_headers("requests", 10.0, left, window + 1.0 - now))
    };
    let account = SimulatedAccount::new(RateLimit::default());
    let took = account.run(200, &slots(5), server).await;
    assert!(took < 21.0 && account.refused.get() <= 5, "{took} {:?}", account.refused);
}

#[tokio::test(start_paused = true)]
async fn an_ample_limit_holds_nothing_back() {
    let account = SimulatedAccount::new(RateLimit::default());
    let server = |_| (None, rate_limit_headers("requests", 500.0, 499.0, 0.12));
    assert!(account.run(1000, &slots(50), server).await < 0.5);
    assert!(account.notices.lock().unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stray_refusal_costs_its_wait_and_no_more() {
    let mut count = 0;
    let server = move |_| {
        count += 1;
        ((count == 70).then_some(Some(Duration::from_secs(1))), Vec::new())
    };
    assert!(SimulatedAccount::new(RateLimit::default()).run(1000, &slots(50), server).await < 1.5);
}

#[tokio::test(start_paused = true)]
async fn the_lowest_configured_limit_spreads_calls_evenly() {
    let requests = |limit| RateLimit { requests_per_minute: Some(limit), ..RateLimit::default() };
    let tokens = RateLimit { tokens_per_minute: Some(120.0 * 600.0), ..requests(9000.0) };
    for limit in [requests(600.0), tokens] {
        let account = SimulatedAccount::new(limit);
        account.throttle.apply_limit(requests(6000.0));
        let took = account.run(300, &slots(50), unlimited_server).await;
        assert!((29.5..30.5).contains(&took), "{took}");
        assert!(account.accepted.borrow().windows(12).all(|calls| calls[11] - calls[0] >= 1.0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_gap_is_shown_and_leaves_the_slots_to_other_accounts() {
    let slow =
        SimulatedAccount::new(RateLimit { requests_per_minute: Some(6.0), ..RateLimit::default() });
    let (free, slots) = (SimulatedAccount::new(RateLimit::default()), slots(1));
    let took = tokio::join!(
        slow.run(5, &slots, unlimited_server),
        free.run(100, &slots, unlimited_server)
    );
    assert!(took.0 > 39.0 && took.1 < 2.5, "{took:?}");
    let notices = slow.notices.lock().unwrap();
    let is_wait = |event: &Notice| matches!(event, Notice::Waiting { reason, .. } if reason.contains("6 requests"));
    assert_eq!(notices.iter().filter(|event| is_wait(event)).count(), 4);
}
