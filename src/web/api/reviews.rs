//! The records that wait for a review, and the decisions on them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{Opened, PAGE_ROWS, Target};
use crate::digest::Digest;
use crate::plan::Review;
use crate::record::Node;
use crate::store::{Decision, Subject};
use crate::web::Server;
use crate::web::index::Entry;
use crate::web::reply::{Asked, Refusal, Reply, data};

const LONGEST_COMMENT: usize = 10_000;

#[derive(Deserialize)]
struct Query {
    action: String,
    #[serde(default)]
    offset: usize,
}

/// One review's parked records.
struct Desk<'a> {
    node: &'a Node,
    review: &'a Review,
    waiting: Vec<(&'a Entry, &'a Subject)>,
    approvals: HashMap<Digest, bool>,
}

impl<'a> Desk<'a> {
    fn of(opened: &'a Opened, action: &str) -> Result<Self, Refusal> {
        let node = opened.node(action)?;
        let review =
            node.review.as_ref().ok_or_else(|| Refusal::missing("that action is no review"))?;
        let waiting = opened.index.entries[node.id]
            .iter()
            .filter_map(|it| Some((it, it.subject.as_deref()?)));
        Ok(Self {
            node,
            review,
            waiting: waiting.collect(),
            approvals: opened.store.approvals(action)?,
        })
    }

    fn with(&self, approval: Option<bool>) -> impl Iterator<Item = &'a Subject> {
        let subjects = self.waiting.iter().map(|(_, subject)| *subject);
        subjects.filter(move |it| self.approvals.get(&it.key).copied() == approval)
    }

    /// Changes whenever other records, or other values of them, wait.
    fn edition(&self) -> String {
        let keys = self.waiting.iter().map(|(_, it)| u128::from_le_bytes(it.key.0));
        format!("{:x}", keys.fold(0, u128::wrapping_add))
    }
}

pub(in crate::web) fn page(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (opened, query) =
        (Target::of(server, asked)?.open(server, false)?, asked.query::<Query>()?);
    let (desk, Opened { store, index, .. }) = (Desk::of(&opened, &query.action)?, &opened);
    let (mut families, mut items) = (store.families(&index.graph)?, Vec::new());
    for (entry, subject) in desk.waiting.iter().skip(query.offset).take(PAGE_ROWS) {
        let Some(family) = families.at(&index.graph, entry.position)? else { continue };
        let shown = entry
            .step(&family, desk.node)
            .and_then(|step| step.task.as_ref()?.notes.shown.as_ref());
        let Some(shown) = shown.filter(|it| Subject::key(entry.guid, it) == subject.key) else {
            continue;
        };
        let decision = store.decision(&query.action, subject)?.map(|it| {
            json!({"status": it.status(), "comment": it.comment, "reason": it.reason, "by": it.by, "locked": it.locked})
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
    data(json!({
        "review": desk.review,
        "edition": desk.edition(),
        "total": desk.waiting.len(),
        "approved": desk.with(Some(true)).count(),
        "rejected": desk.with(Some(false)).count(),
        "finished": store.is_review_finished(&query.action)?,
        "size": PAGE_ROWS,
        "items": items,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ruling {
    #[serde(default)]
    keys: HashSet<String>,
    /// In place of `keys`: all that are undecided, if they are still those of this edition.
    rest_of: Option<String>,
    status: Status,
    #[serde(default)]
    comment: String,
    reason: Option<String>,
}

#[derive(Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Approved,
    Rejected,
    Undecided,
}

pub(in crate::web) fn decide(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (target, ruling) = (Target::of(server, asked)?, asked.json::<Ruling>()?);
    let (opened, Query { action, .. }) = (target.open(server, false)?, asked.query()?);
    let desk = Desk::of(&opened, &action)?;
    let (comment, is_rejection) = (ruling.comment.trim(), ruling.status == Status::Rejected);
    let reason = ruling.reason.filter(|it| is_rejection && !it.is_empty());
    if reason.as_ref().is_some_and(|it| !desk.review.rejection_reasons.contains(it)) {
        return Err(Refusal::invalid("that is not one of the review's reasons"));
    } else if is_rejection
        && desk.review.require_comment_on_reject
        && comment.is_empty()
        && reason.is_none()
    {
        return Err(Refusal::invalid("say why it is rejected"));
    } else if comment.chars().count() > LONGEST_COMMENT {
        return Err(Refusal::invalid(format_args!(
            "a comment may have {LONGEST_COMMENT} characters"
        )));
    }
    let named = desk
        .waiting
        .iter()
        .map(|(_, it)| *it)
        .filter(|it| ruling.keys.contains(&it.key.to_string()));
    let (subjects, is_current): (Vec<_>, _) = match &ruling.rest_of {
        Some(edition) => (desk.with(None).collect(), *edition == desk.edition()),
        None => (named.clone().collect(), named.count() == ruling.keys.len()),
    };
    if !is_current {
        return Err(Refusal::conflict("the records have changed; reload the page"));
    }
    let by = asked.actor()?;
    let decision = (ruling.status != Status::Undecided).then(|| Decision {
        approved: !is_rejection,
        // A guard or a prompt that reads only the comment still learns why.
        comment: if comment.is_empty() {
            reason.clone().unwrap_or_default()
        } else {
            comment.into()
        },
        reason,
        by: by.to_owned(),
        at: format!("{:.3}", Timestamp::now()),
        locked: false,
    });
    if !opened.store.decide(&action, &subjects, decision.as_ref())? {
        return Err(Refusal::conflict(
            "that decision has been handed to the run, and cannot change",
        ));
    }
    data(json!({"decided": subjects.len()}))
}

pub(in crate::web) fn finish(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (target, Query { action, .. }) = (Target::of(server, asked)?, asked.query()?);
    let opened = target.open(server, true)?;
    if Desk::of(&opened, &action)?.with(None).next().is_some() {
        return Err(Refusal::conflict("some records are undecided"));
    }
    opened.store.finish_review(&action)?;
    data(json!({}))
}
