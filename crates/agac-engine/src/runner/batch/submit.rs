//! Packs the outbox into batches and submits them, each exactly once.
//!
//! The intent is stored before the vendor is asked. If no reply comes, or the process dies, the
//! vendor's list of batches decides whether the requests are sent again.

use std::time::{Duration, Instant};

use jiff::SignedDuration;

use super::{BatchError, BatchRoundOutcome, BatchRunner};
use crate::actions::RunStop;
use crate::output::format::{number, pluralize};
use agac_llm::batch::{
    Batch, BatchAccount, BatchCallOutcome, BatchClient, BatchCreation, BatchPayload,
    BatchSearchResult, BatchState,
};
use agac_llm::{CallError, FatalError, FatalErrorKind, Usd};

/// How long a full queue is remembered.
const QUEUE_FULL_EXPIRY: SignedDuration = SignedDuration::from_hours(24);
/// How many of `retry.base_delay` a batch is given to show up in the vendor's list.
const CONFIRM_DELAY_FACTOR: u32 = 10;

/// The requests of one action to one model.
struct PendingBatch {
    action: String,
    account: BatchAccount,
    client: BatchClient,
    /// The most requests in a batch, after refusals for size.
    max_requests: usize,
}

impl BatchRunner<'_> {
    pub(super) async fn submit_outbox(&mut self) -> Result<BatchRoundOutcome, RunStop> {
        let mut errand = BatchRoundOutcome::default();
        if let Some(purse) = &mut self.budget {
            purse.is_exhausted = false;
        }
        for (action, account) in self.store.unsent_groups().map_err(RunStop::Fatal)? {
            let about = format!("cannot submit a batch of `{action}`");
            match self.submit_pending(action, account, &mut errand).await {
                Ok(()) => {}
                Err(BatchError::Transient(reason)) => {
                    errand.error = Some(format!("{about}: {reason}"))
                }
                Err(BatchError::Stop(stop)) => return Err(stop),
            }
        }
        Ok(errand)
    }

    async fn submit_pending(
        &mut self,
        action: String,
        account: BatchAccount,
        errand: &mut BatchRoundOutcome,
    ) -> Result<(), BatchError> {
        let mut pile = PendingBatch {
            client: self.batch_client(&action, &account)?,
            action,
            account,
            max_requests: usize::MAX,
        };
        let mut failures = 0;
        loop {
            let mut others = self.store.batches()?;
            others.retain(|batch| batch.account.shares_queue(&pile.account));
            let alone = !others.iter().any(|batch| batch.state.is_open());
            // A queue that has been full gets one batch at a time, of a size that it can hold.
            for full in others
                .iter()
                .filter(|it| it.state == BatchState::QueueFull && it.age() < QUEUE_FULL_EXPIRY)
            {
                if !alone {
                    return Ok(());
                } else if full.was_only_open_batch {
                    pile.max_requests = pile.max_requests.min(full.request_count.div_ceil(2));
                }
            }
            let (mut parcel, reckoned) = self.build_payload(&pile, errand)?;
            let [first, ..] = parcel.request_numbers[..] else { return Ok(()) };
            let (requests, bytes) = (parcel.request_numbers.len(), parcel.size_bytes());
            let batch = Batch::new(
                parcel.label.clone(),
                pile.action.clone(),
                pile.account.clone(),
                requests,
            );
            let mut batch = Batch { was_only_open_batch: alone, ..batch };
            let refusal = match self.send_batch(&pile.client, &mut batch, &mut parcel).await? {
                BatchCreation::Created(id) => {
                    let requests = pluralize(requests as u64, "request");
                    self.print_note(format!(
                        "Submitted batch {id} of {}: {requests}",
                        batch.action
                    ));
                    if let Some(purse) = &mut self.budget {
                        purse.reserve(&batch, reckoned);
                    }
                    failures = 0;
                    continue;
                }
                BatchCreation::TooLarge if requests > 1 => {
                    pile.max_requests = requests.div_ceil(2);
                    continue;
                }
                BatchCreation::TooLarge => BatchCallOutcome::Rejected(format!(
                    "the vendor refused a batch of this request alone as too large: {} bytes",
                    number(bytes as u64)
                )),
                BatchCreation::QueueFull(_) if requests > 1 || !alone => continue,
                BatchCreation::QueueFull(reason) => return Err(BatchError::Transient(reason)),
                BatchCreation::Unconfirmed { reason, .. } => {
                    failures += 1;
                    if failures >= pile.client.model().retry.attempts {
                        return Err(BatchError::Transient(reason));
                    }
                    self.sleep(pile.client.backoff(failures)).await?;
                    continue;
                }
            };
            self.store_results(&pile.client, None, [(first, refusal)])?;
            (errand.has_progress, pile.max_requests) = (true, usize::MAX);
        }
    }

    /// As many requests as fit a batch and the budget, and what they are reckoned to cost.
    fn build_payload(
        &mut self,
        pile: &PendingBatch,
        errand: &mut BatchRoundOutcome,
    ) -> Result<(BatchPayload, Usd), BatchError> {
        let PendingBatch { action, account, client: desk, max_requests: most } = pile;
        let quote =
            self.budget.as_ref().map(|purse| purse.estimator(self.store, action, desk.model()));
        let (mut quote, mut parcel, mut after) = (quote.transpose()?, desk.new_payload(*most), 0);
        while let Some(letter) = self.store.next_unsent_request(action, account, after)? {
            after = letter.id;
            let Some(sum) =
                quote.as_ref().map_or(Some(Usd::ZERO), |it| it.total_with(&letter.body))
            else {
                self.budget.iter_mut().for_each(|purse| purse.is_exhausted = true);
                break;
            };
            match parcel.try_add(letter.id, &letter.body) {
                Ok(()) => quote.iter_mut().for_each(|quote| quote.total = sum),
                Err(_) if !parcel.request_numbers.is_empty() => break,
                Err(bytes) => {
                    let reason = format!(
                        "the request is too large for a batch: {} bytes, and the limit is {}",
                        number(bytes as u64),
                        number(parcel.max_bytes() as u64)
                    );
                    self.store_results(
                        desk,
                        None,
                        [(letter.id, BatchCallOutcome::Rejected(reason))],
                    )?;
                    errand.has_progress = true;
                }
            }
        }
        Ok((parcel, quote.map_or(Usd::ZERO, |quote| quote.total)))
    }

    /// Unless the batch is made, its requests are back in the outbox afterwards. After an error it
    /// may also be left unconfirmed.
    async fn send_batch(
        &self,
        desk: &BatchClient,
        batch: &mut Batch,
        parcel: &mut BatchPayload,
    ) -> Result<BatchCreation, BatchError> {
        let refused = |fault| match fault {
            CallError::Rejected(reason) => BatchError::from(FatalError {
                kind: FatalErrorKind::Misconfigured,
                message: format!("the vendor refused a batch of `{}` ({reason})", batch.action),
                hint: "check that it serves this model in batches, or use `run_mode: online`"
                    .into(),
            }),
            fault => fault.into(),
        };
        let text = parcel.take_bytes();
        let input_file = match desk.upload(parcel, &text).await.map_err(refused)? {
            Ok(file) => file,
            Err(refusal) => return Ok(refusal),
        };
        let sent_at = jiff::Timestamp::now().as_millisecond();
        let mut sent = Batch { input_file, sent_at, ..batch.clone() };
        self.store.record_batch_intent(&sent, &parcel.request_numbers)?;
        let creation = desk.create(&sent, &text).await.map_err(refused);
        match &creation {
            Ok(BatchCreation::Created(id)) => {
                (sent.id, sent.state) = (Some(id.clone()), BatchState::Submitted)
            }
            Ok(BatchCreation::QueueFull(_)) => sent.state = BatchState::QueueFull,
            Ok(BatchCreation::Unconfirmed { denied, .. }) => {
                let found =
                    self.confirm_submission(desk, &mut sent, Duration::ZERO, *denied).await?;
                return if found {
                    Ok(BatchCreation::Created(sent.name().to_owned()))
                } else {
                    creation
                };
            }
            Ok(BatchCreation::TooLarge) | Err(_) => {
                self.store.discard_batch(&sent)?;
                return creation;
            }
        }
        self.store.save_batch(&sent)?;
        creation
    }

    /// Finds an unconfirmed batch in the vendor's list, or else dissolves it. `waited` is the time
    /// since the vendor may have made it, and `denied` says that the vendor reported a failure.
    pub(super) async fn confirm_submission(
        &self,
        desk: &BatchClient,
        batch: &mut Batch,
        waited: Duration,
        denied: bool,
    ) -> Result<bool, BatchError> {
        let known = self.store.batches()?.into_iter().filter_map(|batch| batch.id);
        let taken: Vec<_> = known.chain(batch.wrong_guesses.clone()).collect();
        let (step, started) = (desk.model().retry.base_delay, Instant::now());
        for look in 0.. {
            match desk.find_unconfirmed(batch, &taken).await? {
                BatchSearchResult::Found { id, guessed } => {
                    (batch.id, batch.is_id_guessed, batch.state) =
                        (Some(id), guessed, BatchState::Submitted);
                    self.store.save_batch(batch)?;
                    return Ok(true);
                }
                BatchSearchResult::Unknown if denied => break,
                BatchSearchResult::Unknown => {
                    return Err(BatchError::Transient(format!(
                        "no reply came to its submission, and the server has no list to look for \
                         it in; to send its requests again, {}",
                        self.abandon_hint()
                    )));
                }
                BatchSearchResult::NotFound
                    if look > 0 && waited + started.elapsed() >= step * CONFIRM_DELAY_FACTOR =>
                {
                    break;
                }
                BatchSearchResult::NotFound if look == 0 => {
                    self.print_note(format!(
                        "Checking whether a batch of {} has arrived",
                        batch.action
                    ));
                }
                BatchSearchResult::NotFound => {}
            }
            self.sleep(step).await?;
        }
        self.store.discard_batch(batch)?;
        Ok(false)
    }
}
