//! Keeps an invocation alive while people review records. A record that waits at a `kind: hitl`
//! action is *parked* until someone decides on it, and the run goes on once the review is finished
//! or its time is up.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use agac_workflow::plan::{Action, ActionId, Review};
use anyhow::Result;
use jiff::Timestamp;

use super::{ReviewHost, WorkflowRunner};
use crate::actions::RunStop;
use crate::event::Event;
use crate::output::TargetDir;
use crate::output::format::{duration, pluralize};
use crate::scheduler::EngineSettings;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The deadline of each review that has been announced to the user.
type ReviewDeadlines = BTreeMap<ActionId, Instant>;

impl WorkflowRunner<'_> {
    fn reviews(&self, settings: &EngineSettings) -> impl Iterator<Item = (&Action, &Review)> {
        let selected = self.plan.actions.iter().filter(|action| settings.is_selected(action.id));
        selected.filter_map(|action| Some((action, action.review()?)))
    }

    /// Hands all decisions so far to the tasks that wait for them. Only the start of a run or a step
    /// does this, so neither a retry nor a timeout publishes a review that nobody has finished.
    pub(super) fn take_review_decisions(&self, settings: &EngineSettings) -> Result<()> {
        for (action, _) in self.reviews(settings) {
            self.store.release_all_decisions(&action.name)?;
        }
        Ok(())
    }

    /// Hands the decisions of finished reviews to the tasks that wait for them.
    pub(super) fn take_finished_reviews(&self, settings: &EngineSettings) -> Result<()> {
        for (action, _) in self.reviews(settings) {
            self.store.release_finished_decisions(&action.name)?;
        }
        Ok(())
    }

    /// Calls `rounds` to do the run's work, and calls it again whenever a review finishes or times
    /// out.
    pub(super) fn run_with_reviews(
        &self,
        settings: &EngineSettings,
        target: &TargetDir,
        rounds: impl Fn() -> Result<(), RunStop>,
    ) -> Result<(), RunStop> {
        let Some(host) = &self.options.review_host else { return rounds() };
        if self.reviews(settings).next().is_none() {
            return rounds();
        }
        let mut deadlines = ReviewDeadlines::new();
        loop {
            rounds()?;
            let report = target.sync_and_report().map_err(RunStop::Fatal)?;
            let mut awaited = Vec::new();
            for (action, review) in self.reviews(settings) {
                let parked = report.actions[action.id].counts.deferred;
                if parked == 0 {
                    continue;
                }
                let deadline = deadlines.entry(action.id).or_insert_with(|| {
                    self.announce_review(host, action, review, parked);
                    Instant::now() + Duration::from_secs(review.timeout)
                });
                if Instant::now() < *deadline {
                    awaited.push(action);
                }
            }
            if awaited.is_empty() {
                return Ok(());
            }
            self.publish_deadlines(&awaited, &deadlines);
            let waited = self.wait_for_any_review(&awaited, &mut deadlines);
            self.publish_deadlines(&[], &deadlines);
            waited?;
        }
    }

    /// Tells the page until when the run waits for each of the `awaited` reviews.
    fn publish_deadlines(&self, awaited: &[&Action], deadlines: &ReviewDeadlines) {
        let times = awaited.iter().map(|action| {
            let remaining = deadlines[&action.id].saturating_duration_since(Instant::now());
            (action.name.clone(), format!("{:.3}", Timestamp::now() + remaining))
        });
        self.activity.update(|activity| activity.review_deadlines = times.collect());
    }

    fn announce_review(&self, host: &ReviewHost, action: &Action, review: &Review, parked: u64) {
        let records = pluralize(parked, "record");
        let time = Duration::from_secs(review.timeout);
        let waiting = format!(
            "Waiting up to {} for a review of {records} at {}",
            duration(time),
            action.name
        );
        // This is not sent as a note, because `--quiet` must not hide the link.
        (self.events)(match host(self.plan, &action.name, review.port) {
            Ok(link) => {
                Event::FunctionOutput(format!("{waiting}. Open this link, or `agac ui`: {link}"))
            }
            Err(error) => Event::FunctionOutput(format!("{waiting}. Use `agac ui`, as {error:#}")),
        });
    }

    /// Blocks until one of the `awaited` reviews finishes or times out, or the run is stopped.
    fn wait_for_any_review(
        &self,
        awaited: &[&Action],
        deadlines: &mut ReviewDeadlines,
    ) -> Result<(), RunStop> {
        while !self.stop.is_cancelled() {
            for action in awaited {
                if self.store.is_review_finished(&action.name).map_err(RunStop::Fatal)? {
                    // If more records come to the review, it is announced and awaited again.
                    deadlines.remove(&action.id);
                    return Ok(());
                }
                if deadlines[&action.id] <= Instant::now() {
                    let text = format!("the time for the review at {} is up", action.name);
                    (self.events)(Event::Warning(text + "; the decisions so far are kept"));
                    return Ok(());
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(RunStop::Cancelled)
    }
}
