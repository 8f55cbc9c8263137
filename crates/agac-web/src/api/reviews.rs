//! The records that wait for a review, and the decisions on them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{IndexedRun, ROWS_PER_PAGE, RequestedRun};
use crate::WebServer;
use crate::index::RecordIndexEntry;
use crate::reply::{RouteError, RouteRequest, RouteResult, json_response};
use agac_base::digest::Digest;
use agac_store::record::ActionNode;
use agac_store::sqlite::{ReviewDecision, ReviewSubject};
use agac_workflow::plan::Review;

const MAX_COMMENT_CHARS: usize = 10_000;

#[derive(Deserialize)]
struct ReviewQuery {
    action: String,
    #[serde(default)]
    offset: usize,
}

/// One review's parked records.
struct ReviewQueue<'a> {
    node: &'a ActionNode,
    review: &'a Review,
    waiting: Vec<(&'a RecordIndexEntry, &'a ReviewSubject)>,
    approvals: HashMap<Digest, bool>,
}

impl<'a> ReviewQueue<'a> {
    fn load(opened: &'a IndexedRun, action: &str) -> Result<Self, RouteError> {
        let node = opened.find_node(action)?;
        let review = node
            .review
            .as_ref()
            .ok_or_else(|| RouteError::not_found("that action is no review"))?;
        let waiting = opened.index.entries[node.id]
            .iter()
            .filter_map(|it| Some((it, it.review_subject.as_deref()?)));
        Ok(Self {
            node,
            review,
            waiting: waiting.collect(),
            approvals: opened.store.approvals(action)?,
        })
    }

    fn subjects_with_approval(
        &self,
        approval: Option<bool>,
    ) -> impl Iterator<Item = &'a ReviewSubject> {
        let subjects = self.waiting.iter().map(|(_, subject)| *subject);
        subjects.filter(move |it| self.approvals.get(&it.key).copied() == approval)
    }

    /// Changes whenever other records, or other values of them, wait.
    fn fingerprint(&self) -> String {
        let keys = self.waiting.iter().map(|(_, it)| u128::from_le_bytes(it.key.0));
        format!("{:x}", keys.fold(0, u128::wrapping_add))
    }
}

pub(crate) fn list(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (opened, query) = (
        RequestedRun::from_request(server, asked)?.open(server, false)?,
        asked.query::<ReviewQuery>()?,
    );
    let (desk, IndexedRun { store, index, .. }) =
        (ReviewQueue::load(&opened, &query.action)?, &opened);
    let (mut families, mut items) = (store.row_trees(&index.graph)?, Vec::new());
    for (entry, subject) in desk.waiting.iter().skip(query.offset).take(ROWS_PER_PAGE) {
        let Some(family) = families.read_at(&index.graph, entry.row_position)? else { continue };
        let shown = entry
            .find_step(&family, desk.node)
            .and_then(|step| step.task.as_ref()?.notes.review_fields.as_ref());
        let Some(shown) =
            shown.filter(|it| ReviewSubject::compute_key(entry.guid, it) == subject.key)
        else {
            continue;
        };
        let decision = store.decision(&query.action, subject)?.map(|it| {
            json!({"status": it.status(), "comment": it.comment, "reason": it.reason, "by": it.decided_by, "locked": it.is_locked})
        });
        items.push(json!({
            "key": subject.key.to_string(),
            "id": entry.guid,
            "row": family.row.guid,
            "path": subject.path.as_str(),
            "fields": shown.value(),
            "decision": decision,
        }));
    }
    json_response(json!({
        "review": desk.review,
        "edition": desk.fingerprint(),
        "total": desk.waiting.len(),
        "approved": desk.subjects_with_approval(Some(true)).count(),
        "rejected": desk.subjects_with_approval(Some(false)).count(),
        "finished": store.is_review_finished(&query.action)?,
        "size": ROWS_PER_PAGE,
        "items": items,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecisionRequest {
    #[serde(default)]
    keys: HashSet<String>,
    /// In place of `keys`: all that are undecided, if they are still those of this edition.
    rest_of: Option<String>,
    status: DecisionStatus,
    #[serde(default)]
    comment: String,
    reason: Option<String>,
}

#[derive(Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
enum DecisionStatus {
    Approved,
    Rejected,
    Undecided,
}

pub(crate) fn decide(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (target, ruling) =
        (RequestedRun::from_request(server, asked)?, asked.json::<DecisionRequest>()?);
    let (opened, ReviewQuery { action, .. }) = (target.open(server, false)?, asked.query()?);
    let desk = ReviewQueue::load(&opened, &action)?;
    let (comment, is_rejection) =
        (ruling.comment.trim(), ruling.status == DecisionStatus::Rejected);
    let reason = ruling.reason.filter(|it| is_rejection && !it.is_empty());
    if reason.as_ref().is_some_and(|it| !desk.review.rejection_reasons.contains(it)) {
        return Err(RouteError::bad_request("that is not one of the review's reasons"));
    } else if is_rejection
        && desk.review.require_comment_on_reject
        && comment.is_empty()
        && reason.is_none()
    {
        return Err(RouteError::bad_request("say why it is rejected"));
    } else if comment.chars().count() > MAX_COMMENT_CHARS {
        return Err(RouteError::bad_request(format_args!(
            "a comment may have {MAX_COMMENT_CHARS} characters"
        )));
    }
    let named = desk
        .waiting
        .iter()
        .map(|(_, it)| *it)
        .filter(|it| ruling.keys.contains(&it.key.to_string()));
    let (subjects, is_current): (Vec<_>, _) = match &ruling.rest_of {
        Some(edition) => {
            (desk.subjects_with_approval(None).collect(), *edition == desk.fingerprint())
        }
        None => (named.clone().collect(), named.count() == ruling.keys.len()),
    };
    if !is_current {
        return Err(RouteError::conflict("the records have changed; reload the page"));
    }
    let by = asked.actor()?;
    let decision = (ruling.status != DecisionStatus::Undecided).then(|| ReviewDecision {
        approved: !is_rejection,
        // A guard or a prompt that reads only the comment still learns why.
        comment: if comment.is_empty() {
            reason.clone().unwrap_or_default()
        } else {
            comment.into()
        },
        reason,
        decided_by: by.to_owned(),
        decided_at: format!("{:.3}", Timestamp::now()),
        is_locked: false,
    });
    if !opened.store.set_decisions(&action, &subjects, decision.as_ref())? {
        return Err(RouteError::conflict(
            "that decision has been handed to the run, and cannot change",
        ));
    }
    json_response(json!({"decided": subjects.len()}))
}

pub(crate) fn finish(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (target, ReviewQuery { action, .. }) =
        (RequestedRun::from_request(server, asked)?, asked.query()?);
    let opened = target.open(server, true)?;
    if ReviewQueue::load(&opened, &action)?.subjects_with_approval(None).next().is_some() {
        return Err(RouteError::conflict("some records are undecided"));
    }
    opened.store.finish_review(&action)?;
    json_response(json!({}))
}
