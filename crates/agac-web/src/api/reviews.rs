//! The routes of a human review: they list the records that wait at a review action, store a
//! person's decisions on them, and finish the review so that the run can continue.
//!
//! A "subject" identifies what is being decided: one record, with the field values under review.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agac_base::digest::Digest;
use agac_store::record::ActionNode;
use agac_store::sqlite::{ReviewDecision, ReviewSubject};
use agac_workflow::plan::Review;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::requested_run::{IndexedRun, ROWS_PER_PAGE, RequestedRun};
use crate::record_index::{RecordIndexEntry, review_subject};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, empty_response, json_response};
use crate::run_cache::IndexFreshness;
use crate::server::WebServer;

const MAX_COMMENT_CHARS: usize = 10_000;

#[derive(Deserialize)]
struct ReviewQuery {
    action: String,
    #[serde(default)]
    offset: usize,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
enum DecisionStatus {
    Approved,
    Rejected,
    Undecided,
}

/// The records that wait at one review action.
struct ReviewQueue<'a> {
    node: &'a ActionNode,
    review: &'a Review,
    waiting: Vec<(&'a RecordIndexEntry, &'a ReviewSubject)>,
    /// Whether each decided record is approved, by the key of its subject.
    approvals: HashMap<Digest, bool>,
}

impl<'a> ReviewQueue<'a> {
    fn load(run: &'a IndexedRun, action: &str) -> Result<Self, RouteError> {
        let node = run.find_node(action)?;
        let Some(review) = &node.review else {
            return Err(RouteError::not_found("that action is no review"));
        };
        let waiting = run.index.entries[node.id]
            .iter()
            .filter_map(|entry| Some((entry, entry.review_subject.as_deref()?)))
            .collect();
        Ok(Self { node, review, waiting, approvals: run.store.approvals(action)? })
    }

    fn subjects(&self) -> impl Iterator<Item = &'a ReviewSubject> {
        self.waiting.iter().map(|(_, subject)| *subject)
    }

    fn subjects_with_status(
        &self,
        status: DecisionStatus,
    ) -> impl Iterator<Item = &'a ReviewSubject> {
        self.subjects().filter(move |subject| self.status_of(subject) == status)
    }

    fn status_of(&self, subject: &ReviewSubject) -> DecisionStatus {
        match self.approvals.get(&subject.key) {
            Some(true) => DecisionStatus::Approved,
            Some(false) => DecisionStatus::Rejected,
            None => DecisionStatus::Undecided,
        }
    }

    /// Returns a text that changes whenever the waiting records or their values do. The page gets
    /// it as `edition`.
    fn fingerprint(&self) -> String {
        let keys = self.subjects().map(|subject| u128::from_le_bytes(subject.key.0));
        format!("{:x}", keys.fold(0, u128::wrapping_add))
    }

    /// Returns the records that a request decides, or `None` if the queue has changed so that the
    /// request no longer matches it.
    fn select(&self, request: &DecisionRequest) -> Option<Vec<&'a ReviewSubject>> {
        if let Some(fingerprint) = &request.rest_of {
            if *fingerprint != self.fingerprint() {
                return None;
            }
            return Some(self.subjects_with_status(DecisionStatus::Undecided).collect());
        }
        let named: Vec<_> = self
            .subjects()
            .filter(|subject| request.keys.contains(&subject.key.to_string()))
            .collect();
        if named.len() == request.keys.len() { Some(named) } else { None }
    }
}

/// Lists one page of the waiting records, with the counts of the whole review.
pub(crate) fn list(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = IndexedRun::from_request(server, request)?;
    let ReviewQuery { action, offset } = request.query()?;
    let queue = ReviewQueue::load(&run, &action)?;
    let mut trees = run.store.row_trees(&run.index.graph)?;
    let mut items = Vec::new();
    for (entry, subject) in queue.waiting.iter().skip(offset).take(ROWS_PER_PAGE) {
        // The index may be stale, so a record that is gone or has changed since is left out.
        let Some(tree) = trees.read_at(&run.index.graph, entry.row_position)? else { continue };
        let Some(step) = entry.find_step(&tree, queue.node) else { continue };
        let fields = step.task.as_ref().and_then(|task| task.notes.review_fields.as_ref());
        let Some(fields) = fields else { continue };
        if review_subject(&tree, step).is_none_or(|present| present.key != subject.key) {
            continue;
        }
        let decision = run.store.decision(&action, subject)?;
        items.push(json!({
            "key": subject.key.to_string(),
            "id": entry.guid,
            "row": tree.row.guid,
            "path": subject.path.as_str(),
            "fields": fields.value(),
            "decision": decision.as_ref().map(decision_json),
        }));
    }
    json_response(json!({
        "review": queue.review,
        "edition": queue.fingerprint(),
        "total": queue.waiting.len(),
        "approved": queue.subjects_with_status(DecisionStatus::Approved).count(),
        "rejected": queue.subjects_with_status(DecisionStatus::Rejected).count(),
        "finished": run.store.is_review_finished(&action)?,
        "size": ROWS_PER_PAGE,
        "items": items,
    }))
}

fn decision_json(decision: &ReviewDecision) -> Value {
    json!({
        "status": decision.status(),
        "comment": decision.comment,
        "reason": decision.reason,
        "by": decision.decided_by,
        "locked": decision.is_locked,
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecisionRequest {
    /// The keys of the records to decide.
    #[serde(default)]
    keys: HashSet<String>,
    /// A fingerprint of the queue. In place of `keys`, it selects all records that are undecided.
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

/// Approves or rejects some records, or withdraws the decisions on them.
pub(crate) fn decide(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let requested = RequestedRun::from_request(server, request)?;
    let body: DecisionRequest = request.json()?;
    let run = requested.open(server, IndexFreshness::MayBeStale)?;
    let ReviewQuery { action, .. } = request.query()?;
    let queue = ReviewQueue::load(&run, &action)?;
    body.validate(queue.review)?;
    let Some(subjects) = queue.select(&body) else {
        return Err(RouteError::conflict("the records have changed; reload the page"));
    };
    let decision = body.to_decision(request.actor()?);
    let is_stored = run.store.set_decisions(&action, &subjects, decision.as_ref())?;
    if !is_stored {
        let message = "that decision has been handed to the run, and cannot change";
        return Err(RouteError::conflict(message));
    }
    json_response(json!({"decided": subjects.len()}))
}

/// Marks a review as finished, if every record has a decision.
pub(crate) fn finish(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let requested = RequestedRun::from_request(server, request)?;
    let ReviewQuery { action, .. } = request.query()?;
    let run = requested.open(server, IndexFreshness::MustBeCurrent)?;
    let queue = ReviewQueue::load(&run, &action)?;
    if queue.subjects_with_status(DecisionStatus::Undecided).next().is_some() {
        return Err(RouteError::conflict("some records are undecided"));
    }
    run.store.finish_review(&action)?;
    empty_response()
}
