//! The routes of a human review: they list the records that wait at a review action, store and
//! withdraw a person's decisions on them, and finish the review so that the run can continue.
//!
//! A record is named by a key that covers the values under review, and a decision has a version. A
//! request that rests on other values or another decision than the stored ones is refused.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use agac_store::record::{RecordStep, RowTree};
use agac_store::sqlite::{DecisionConflict, ReviewDecision, SeenSubject, Store};
use agac_workflow::plan::Review;
use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::requested_run::{IndexedRun, ROWS_PER_PAGE, RequestedRun};
use super::review_queue::{DecisionStatus, ReviewQueue, WaitingRecord};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, empty_response, json_response, with_exact_numbers};
use crate::run_cache::IndexFreshness;
use crate::server::WebServer;

const MAX_COMMENT_CHARS: usize = 10_000;
const RECORDS_CHANGED: &str = "nothing was stored, as the records have changed; look at them again";

#[derive(Deserialize)]
struct ReviewQuery {
    action: String,
}

/// Names the record to show. By default, that is the first undecided one.
#[derive(Deserialize)]
struct RecordChoice {
    /// The key of the record to show.
    at: Option<String>,
    /// Its id, by which it is found if its values have changed.
    id: Option<Uuid>,
    /// The key of the record after which the next undecided one is to be shown.
    after: Option<String>,
    /// The position of the record to show.
    position: Option<usize>,
}

impl RecordChoice {
    fn find_position(&self, queue: &ReviewQueue) -> usize {
        let position_of = |key: &Option<String>| queue.position_of(key.as_deref()?);
        let after = position_of(&self.after);
        let next_undecided = || queue.first_undecided_from(after.map_or(0, |after| after + 1));
        let with_id = || queue.waiting.iter().position(|(entry, _)| Some(entry.guid) == self.id);
        let named = self.position.or(position_of(&self.at)).or_else(with_id);
        let wanted = named.or_else(next_undecided).or(after);
        wanted.unwrap_or(0).min(queue.waiting.len().saturating_sub(1))
    }
}

/// Lists the page of waiting records that holds the one to show, with the counts of the whole review.
pub(crate) fn list(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let requested = RequestedRun::from_request(server, request)?;
    let run = requested.open(server, IndexFreshness::MayBeStale)?;
    let query: ReviewQuery = request.query()?;
    let queue = ReviewQueue::load(&run, &query.action)?;
    let position = request.query::<RecordChoice>()?.find_position(&queue);
    let offset = position - position % ROWS_PER_PAGE;
    let page = &queue.waiting[offset..queue.waiting.len().min(offset + ROWS_PER_PAGE)];
    let items = queue.read_current(page, |record, tree, step| {
        item_json(&run.store, &query.action, record, tree, step)
    })?;
    let activity = requested.location.activity();
    let deadline =
        activity.and_then(|mut activity| activity.review_deadlines.remove(&query.action));
    let deadline = deadline.and_then(|deadline| deadline.parse::<Timestamp>().ok());
    let undecided = queue.subjects_with_status(DecisionStatus::Undecided).count();
    json_response(json!({
        "review": queue.review,
        "edition": queue.edition(),
        "total": queue.waiting.len(),
        "approved": queue.subjects_with_status(DecisionStatus::Approved).count(),
        "rejected": queue.subjects_with_status(DecisionStatus::Rejected).count(),
        "finished": undecided == 0 && run.store.is_review_finished(&query.action)?,
        "ms_left": deadline.map(|time| time.duration_since(Timestamp::now()).as_millis() as i64),
        "size": ROWS_PER_PAGE,
        "offset": offset,
        "current": queue.waiting.get(position).map(|(_, subject)| subject.key.to_string()),
        "items": items,
    }))
}

fn item_json(
    store: &Store,
    action: &str,
    (entry, subject): WaitingRecord,
    tree: &RowTree,
    step: &RecordStep,
) -> Result<Value> {
    let fields = step.task.as_ref().and_then(|task| task.notes.review_fields.as_ref());
    let earlier = store.replaced_decisions(action, subject)?;
    Ok(json!({
        "key": subject.key.to_string(),
        "id": entry.guid,
        "row": tree.row.guid,
        "path": subject.path.as_str(),
        "fields": fields.map(|fields| with_exact_numbers(fields.value().clone())),
        "outdated": step.join_result.input().is_some_and(|input| input.is_outdated()),
        "decision": store.decision(action, subject)?.as_ref().map(decision_json),
        "earlier": earlier.iter().map(decision_json).collect::<Value>(),
    }))
}

pub(super) fn decision_json(decision: &ReviewDecision) -> Value {
    json!({
        "status": decision.status(),
        "comment": decision.comment,
        "reason": decision.reason,
        "by": decision.decided_by,
        "at": decision.decided_at,
        "version": decision.version(),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecisionRequest {
    /// The keys of the records to decide.
    #[serde(default)]
    keys: BTreeSet<String>,
    /// The version of the decision that the reviewer saw, by key. The other records were undecided.
    #[serde(default)]
    seen: HashMap<String, String>,
    /// An edition of the queue. In place of `keys`, it selects all records that are undecided.
    rest_of: Option<String>,
    status: DecisionStatus,
    #[serde(default)]
    comment: String,
    reason: Option<String>,
}

impl DecisionRequest {
    /// Returns the chosen reason, which counts only for a rejection.
    fn rejection_reason(&self) -> Option<&String> {
        if self.status != DecisionStatus::Rejected {
            return None;
        }
        self.reason.as_ref().filter(|reason| !reason.is_empty())
    }

    fn validate(&self, review: &Review) -> Result<(), RouteError> {
        let comment = self.comment.trim();
        let reason = self.rejection_reason();
        if reason.is_some_and(|reason| !review.rejection_reasons.contains(reason)) {
            return Err(RouteError::bad_request("that is not one of the review's reasons"));
        }
        let must_explain =
            self.status == DecisionStatus::Rejected && review.require_comment_on_reject;
        if must_explain && comment.is_empty() && reason.is_none() {
            return Err(RouteError::bad_request("say why it is rejected"));
        }
        if comment.chars().count() > MAX_COMMENT_CHARS {
            let message = format!("a comment may have {MAX_COMMENT_CHARS} characters");
            return Err(RouteError::bad_request(message));
        }
        Ok(())
    }

    /// Returns the records to decide, or `None` if the queue no longer matches the request.
    fn select<'a>(&'a self, queue: &ReviewQueue<'a>) -> Result<Option<Vec<SeenSubject<'a>>>> {
        if let Some(edition) = &self.rest_of {
            let undecided = queue.subjects_with_status(DecisionStatus::Undecided);
            let seen = undecided.map(|subject| SeenSubject { subject, decision_version: None });
            return Ok((*edition == queue.edition()).then(|| seen.collect()));
        }
        let mut named = queue.waiting.clone();
        named.retain(|(_, subject)| self.keys.contains(&subject.key.to_string()));
        let seen = queue.read_current(&named, |(_, subject), _, _| {
            let decision_version = self.seen.get(&subject.key.to_string()).map(String::as_str);
            Ok(SeenSubject { subject, decision_version })
        })?;
        Ok((seen.len() == self.keys.len()).then_some(seen))
    }

    /// Returns the decision to store, or `None` if the request withdraws a decision.
    fn to_decision(&self, decided_by: &str) -> Option<ReviewDecision> {
        if self.status == DecisionStatus::Undecided {
            return None;
        }
        let reason = self.rejection_reason().cloned();
        let comment = match self.comment.trim() {
            // Default to the reason, for guards and prompts that read only the comment.
            "" => reason.clone().unwrap_or_default(),
            comment => comment.to_owned(),
        };
        Some(ReviewDecision {
            approved: self.status == DecisionStatus::Approved,
            comment,
            reason,
            decided_by: decided_by.to_owned(),
            decided_at: format!("{:.3}", Timestamp::now()),
            is_locked: false,
        })
    }
}

impl From<DecisionConflict> for RouteError {
    fn from(conflict: DecisionConflict) -> Self {
        let reason = match conflict {
            DecisionConflict::Locked => {
                "the review has been finished, or a run has used the decision".to_owned()
            }
            DecisionConflict::Undecided => "a decision has been undone meanwhile".to_owned(),
            DecisionConflict::Decided(decision) => {
                format!("{} has {} a record meanwhile", decision.decided_by, decision.status())
            }
        };
        Self::conflict(format!("nothing was stored, as {reason}"))
    }
}

/// Approves or rejects some records, or withdraws the decisions on them.
pub(crate) fn decide(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let body: DecisionRequest = request.json()?;
    let freshness = match body.rest_of {
        Some(_) => IndexFreshness::MustBeCurrent,
        None => IndexFreshness::MayBeStale,
    };
    let run = RequestedRun::from_request(server, request)?.open(server, freshness)?;
    let ReviewQuery { action } = request.query()?;
    let queue = ReviewQueue::load(&run, &action)?;
    body.validate(queue.review)?;
    let subjects = body.select(&queue)?.ok_or_else(|| RouteError::conflict(RECORDS_CHANGED))?;
    let decision = body.to_decision(request.actor()?);
    run.store.set_decisions(&action, &subjects, decision.as_ref())??;
    let version = decision.as_ref().map(ReviewDecision::version);
    json_response(json!({"decided": subjects.len(), "version": version}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UndoRequest {
    version: String,
}

/// Withdraws one decision from all the records that still have it, and restores what it replaced.
pub(crate) fn undo(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = IndexedRun::from_request(server, request)?;
    let ReviewQuery { action } = request.query()?;
    let UndoRequest { version } = request.json()?;
    let mut subjects = Vec::new();
    for subject in ReviewQueue::load(&run, &action)?.subjects() {
        let decision = run.store.decision(&action, subject)?;
        if decision.is_some_and(|decision| decision.version() == version) {
            subjects.push(SeenSubject { subject, decision_version: Some(&version) });
        }
    }
    if subjects.is_empty() {
        return Err(RouteError::conflict("that decision has been replaced, or used by a run"));
    }
    run.store.undo_decisions(&action, &subjects)??;
    empty_response()
}

/// Marks a review as finished, if every record has a decision.
pub(crate) fn finish(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let requested = RequestedRun::from_request(server, request)?;
    let ReviewQuery { action } = request.query()?;
    let run = requested.open(server, IndexFreshness::MustBeCurrent)?;
    let queue = ReviewQueue::load(&run, &action)?;
    let finished = run.store.finish_review(&action, queue.subjects())?;
    finished.map_err(|_| RouteError::conflict("some records are undecided"))?;
    empty_response()
}
