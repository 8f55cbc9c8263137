//! Looks at open batches, and stores the results of those that have ended.

use super::{BatchError, BatchRoundOutcome, BatchRunner};
use crate::actions::RunStop;
use crate::event::Event;
use crate::output::format::{number, pluralize};
use agac_llm::FatalError;
use agac_llm::batch::{
    Batch, BatchCallOutcome, BatchClient, BatchFinalStatus, BatchJob, BatchState,
};

/// How the results that were read compare with what the status promised.
#[derive(PartialEq, Eq)]
enum BatchReadOutcome {
    Complete,
    /// Errors are missing. They cost nothing, so they are not waited for long.
    MissingErrors,
    MissingAnswers,
    /// There is no file yet, or its download broke off.
    Unfinished,
    /// They are those of someone else's batch.
    WrongBatch,
}

impl BatchRunner<'_> {
    pub(super) async fn collect_batches(&mut self) -> Result<BatchRoundOutcome, RunStop> {
        let (mut errand, mut halt) = (BatchRoundOutcome::default(), None);
        for mut batch in self.store.open_batches().map_err(RunStop::Fatal)? {
            match self.retrieve_batch(&mut batch).await {
                Ok(()) => errand.has_progress |= !batch.state.is_open(),
                Err(BatchError::Transient(reason)) => {
                    let (name, action) = (batch.name(), &batch.action);
                    let trouble =
                        format!("cannot collect batch {name} of `{action}` yet: {reason}");
                    (self.events)(Event::Warning(trouble.clone()));
                    errand.error = Some(trouble);
                }
                // The other batches' results are safer in the store.
                Err(BatchError::Stop(RunStop::Vendor(first))) => halt = halt.or(Some(first)),
                Err(BatchError::Stop(stop)) => return Err(stop),
            }
        }
        halt.map_or(Ok(errand), |halt| Err(RunStop::Vendor(halt)))
    }

    /// Asks for the status, and changes nothing.
    pub async fn fetch_status(&self, batch: &Batch) -> Result<BatchJob, BatchError> {
        Ok(self.batch_client(&batch.action, &batch.account)?.poll_status(batch).await?)
    }

    /// Brings one open batch up to date. It stays open if it is still under way.
    pub async fn retrieve_batch(&mut self, batch: &mut Batch) -> Result<(), BatchError> {
        let desk = self.batch_client(&batch.action, &batch.account)?;
        let mut attempt = 0;
        loop {
            let age = batch.age().try_into().unwrap_or_default();
            if batch.state == BatchState::Unconfirmed
                && !self.confirm_submission(&desk, batch, age, false).await?
            {
                // It is gone from the store; the caller only needs to see that it is not open.
                batch.state = BatchState::Abandoned;
                return Ok(());
            }
            let mut job = desk.poll_status(batch).await?;
            batch.poll_count += 1;
            if batch.status.replace(job.status.clone()).as_ref() != Some(&job.status)
                && job.final_status.is_none()
            {
                self.print_note(format!(
                    "Batch {} of {} is {}",
                    batch.name(),
                    batch.action,
                    job.status
                ));
            }
            if job.final_status.is_none() {
                return Ok(self.store.save_batch(batch)?);
            }
            let mut halt = None;
            let reading = self.read_results(&desk, batch, &mut job, &mut halt).await;
            self.store.save_batch(batch)?;
            attempt += 1;
            let is_last = attempt >= desk.model().retry.attempts;
            let trouble = match reading? {
                BatchReadOutcome::Complete => None,
                BatchReadOutcome::WrongBatch => {
                    batch.wrong_guesses.extend(batch.id.take());
                    (batch.state, batch.is_id_guessed, attempt) =
                        (BatchState::Unconfirmed, false, 0);
                    self.store.save_batch(batch)?;
                    continue;
                }
                _ if !is_last => {
                    self.sleep(desk.backoff(attempt)).await?;
                    continue;
                }
                BatchReadOutcome::MissingErrors => None,
                BatchReadOutcome::MissingAnswers if batch.had_missing_results => None,
                BatchReadOutcome::MissingAnswers => {
                    batch.had_missing_results = true;
                    self.store.save_batch(batch)?;
                    Some("its results hold fewer answers than its status says".to_owned())
                }
                BatchReadOutcome::Unfinished => Some(format!(
                    "it has ended, but its results cannot be had; if that lasts, {}",
                    self.abandon_hint()
                )),
            };
            return match trouble {
                Some(trouble) => Err(BatchError::Transient(trouble)),
                None => self.close_batch(&desk, batch, &job, halt),
            };
        }
    }

    /// Reading the same results again stores nothing twice.
    async fn read_results(
        &mut self,
        desk: &BatchClient,
        batch: &mut Batch,
        job: &mut BatchJob,
        halt: &mut Option<FatalError>,
    ) -> Result<BatchReadOutcome, BatchError> {
        let (label, has_results) = (batch.label.clone(), job.has_results());
        let mut results = desk.result_reader(&label, job);
        loop {
            let group = results.next_group().await?;
            if group.is_empty() {
                break;
            }
            for (_, returned) in &group {
                if let BatchCallOutcome::Fatal(first) = returned {
                    halt.get_or_insert_with(|| first.clone());
                }
            }
            batch.is_id_guessed = false;
            self.store_results(desk, Some(batch), group)?;
        }
        let is_short = results.own_count < job.succeeded + job.failed;
        let is_complete =
            job.final_status == Some(BatchFinalStatus::Completed) && !desk.model().vendor.is_fake();
        let has_answers = job.succeeded > 0 || is_complete && job.failed == 0;
        Ok(if batch.is_id_guessed && results.foreign_count > 0 {
            BatchReadOutcome::WrongBatch
        } else if self.store.unanswered_requests(batch)?.is_empty() {
            BatchReadOutcome::Complete
        } else if results.is_truncated || has_answers && !has_results {
            BatchReadOutcome::Unfinished
        } else if is_short && results.succeeded_count < job.succeeded
            || has_answers && results.own_count == 0
        {
            BatchReadOutcome::MissingAnswers
        } else if is_short && is_complete {
            BatchReadOutcome::MissingErrors
        } else {
            BatchReadOutcome::Complete
        })
    }

    /// After a halt or a full queue, the requests that are left go back to the outbox unharmed.
    fn close_batch(
        &mut self,
        desk: &BatchClient,
        batch: &mut Batch,
        job: &BatchJob,
        halt: Option<FatalError>,
    ) -> Result<(), BatchError> {
        let is_crowded = job.final_status == Some(BatchFinalStatus::QueueFull);
        let can_wait = is_crowded && (batch.request_count > 1 || !batch.was_only_open_batch);
        while halt.is_none() && !can_wait {
            let left = self.store.unanswered_requests(batch)?;
            if left.is_empty() {
                break;
            }
            let results =
                left.iter().map(|it| (it.id, desk.missing_request_outcome(job, &it.body)));
            self.store_results(desk, Some(batch), results)?;
        }
        batch.state = if is_crowded { BatchState::QueueFull } else { BatchState::Collected };
        self.store.save_batch(batch)?;
        if let Some(purse) = &mut self.budget {
            purse.release(batch);
        }
        let (name, action, requests) = (batch.name(), &batch.action, batch.request_count as u64);
        self.print_note(match is_crowded {
            true => format!("Batch {name} of {action} found the vendor's queue full"),
            false => format!(
                "Collected batch {name} of {action} ({}): {} of {} answered",
                job.status,
                number(batch.answered_count),
                pluralize(requests, "request")
            ),
        });
        halt.map_or(Ok(()), |halt| Err(halt.into()))
    }
}
