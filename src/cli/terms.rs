//! The flags of `run` and `retry` that bound their spending and their waiting.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::workflow;
use agac_engine::runner::{BatchWaitOptions, RunOptions};
use agac_llm::{Budget, Usd};
use agac_workflow::plan::Plan;

#[derive(clap::Args)]
#[group(id = "terms")]
pub(super) struct RunOptionsArgs {
    /// Stop starting calls when this command's spending would pass USD dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    budget: Option<Usd>,
    /// Stay until the vendors' batches are finished
    #[arg(long)]
    wait: bool,
    /// With --wait, the time between looks at the batches
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_poll_interval, requires = "wait")]
    poll: Duration,
    /// With --wait, give up waiting after this long; the batches go on
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, requires = "wait")]
    wait_timeout: Option<Duration>,
    /// Do not wait for reviews: leave their records parked, for `agac ui`
    #[arg(long)]
    park_reviews: bool,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds, such as 600")
}

fn parse_poll_interval(text: &str) -> Result<Duration, &'static str> {
    Some(parse_seconds(text)?).filter(|pause| !pause.is_zero()).ok_or("it must be more than 0")
}

fn parse_dollars(text: &str) -> Result<Usd, &'static str> {
    let sum = text.trim().trim_start_matches('$').parse().ok();
    let sum = sum.filter(|sum| (0.0..=1e9).contains(sum));
    sum.map(Usd::from_dollars).ok_or("write a sum of dollars, such as 2.50")
}

impl RunOptionsArgs {
    pub(super) fn to_run_options(&self, plans: &[Arc<Plan>]) -> Result<RunOptions> {
        let wait = self
            .wait
            .then_some(BatchWaitOptions { poll_interval: self.poll, timeout: self.wait_timeout });
        let host = (!self.park_reviews)
            .then(workflow::context)
            .transpose()?
            .map(|context| agac_web::review_host(context.location().clone()));
        let terms = RunOptions {
            budget: self.budget.map(Budget::new),
            batch_wait: wait,
            review_host: host,
            remote_workers: None,
        };
        plans.iter().try_for_each(|plan| terms.check_budget(plan))?;
        Ok(terms)
    }
}
