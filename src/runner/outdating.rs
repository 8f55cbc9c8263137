//! Finds what has changed around a workflow since its results were stored.
//!
//! An action's definition leaves out the environment and the data that only some records read, so
//! the store keeps those apart. A run marks what they outdate. For readers, see `comparison.rs`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Runner;
use crate::digest::{Digest, Hasher};
use crate::event::Event;
use crate::input::Method;
use crate::plan::{Action, Feed, Plan, State};
use crate::record::{Course, Outdated};
use crate::store::{Setting, Store, Upgrade};

/// What the last run's results rest on, besides their definitions.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Surroundings {
    /// The folder that `--user-code` named, which a reader needs to compile the same workflow.
    pub(super) user_code: Option<PathBuf>,
    /// The workflow's `state`. `None` until this version has run it.
    written_state: Option<State>,
    actions: BTreeMap<String, ActionSurroundings>,
}

#[derive(Serialize, Deserialize)]
struct ActionSurroundings {
    /// The address of each of its models' servers, by vendor.
    servers: BTreeMap<String, String>,
    /// See [`shared_data`].
    shared_data: Digest,
}

impl Setting for Surroundings {
    const NAME: &str = "surroundings";
}

impl Surroundings {
    fn of(plan: &Plan) -> Self {
        let actions = plan.actions.iter().map(|action| {
            let servers = action.models().filter_map(|model| {
                let address = model.environment_address()?;
                Some((model.provider.clone(), address.url))
            });
            let shared_data = shared_data(plan, action);
            (action.name.clone(), ActionSurroundings { servers: servers.collect(), shared_data })
        });
        Self {
            user_code: plan.user_code.clone(),
            written_state: Some(plan.written_state.clone()),
            actions: actions.collect(),
        }
    }

    /// The actions that a run in this environment would send to another server than before.
    pub(super) fn with_other_server<'a>(&self, plan: &'a Plan) -> impl Iterator<Item = &'a Action> {
        plan.actions.iter().filter(|action| {
            let before = self.actions.get(&action.name);
            before.is_some_and(|before| has_other_server(action, before, Asker::Run))
        })
    }
}

/// Covers what shapes the action's results as a whole, and is not in its definition.
fn shared_data(plan: &Plan, action: &Action) -> Digest {
    let mut hasher = Hasher::new();
    hasher.part(json!(action.part_of(&plan.written_state)).to_string());
    for (choice, data) in action.scope.chosen_seeds.iter().flat_map(|seed| &seed.files) {
        hasher.part(choice).part(data.text().get());
    }
    if let Some(Feed::Files(chunking)) = action.feed.map(|feed| &plan.feeds[feed]) {
        let method = match &chunking.method {
            Method::Custom(splitter) => splitter.digest.to_string(),
            built_in => format!("{built_in:?}"),
        };
        hasher.part(
            json!([plan.source.settings_key(), chunking.size, chunking.overlap, method])
                .to_string(),
        );
    }
    if action.rests_on_many_records() {
        let limits = plan.actions[..=action.id]
            .iter()
            .filter(|other| other.record_limit.is_some() || other.file_limit.is_some())
            .map(|other| json!([other.name, other.record_limit, other.file_limit]));
        hasher.part(json!(limits.collect::<Vec<_>>()).to_string());
    }
    hasher.finish()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    Run,
    /// A reader is often started without the variables of the job whose results it reads.
    Reader,
}

/// The actions whose stored results are outdated by something outside their definitions.
pub(super) fn changes<'a>(
    plan: &'a Plan,
    store: &Store,
    asker: Asker,
) -> Result<Vec<(&'a Action, Outdated)>> {
    let stored: Surroundings = store.get()?;
    let is_first_run_after_upgrade = asker == Asker::Run
        && stored.actions.is_empty()
        && store.get::<Upgrade>()?.has_version_1_calls;
    let mut changes = Vec::new();
    for action in &plan.actions {
        let Some(before) = stored.actions.get(&action.name) else {
            if is_first_run_after_upgrade && converts_numbers(action) {
                changes.push((action, Outdated::Rules));
            }
            continue;
        };
        if before.shared_data != shared_data(plan, action) {
            changes.push((action, Outdated::SharedData));
        }
        if has_other_server(action, before, asker) {
            changes.push((action, Outdated::Server));
        }
    }
    Ok(changes)
}

/// Whether its prompt has `int` or `float`, which version 1 let turn `1,200` into 0. Writing such a
/// prompt again is free where it comes out the same.
fn converts_numbers(action: &Action) -> bool {
    let Some(llm) = action.llm().filter(|llm| llm.dispatched.is_empty()) else { return false };
    let filters = llm.prompt.source().split('|').skip(1);
    let mut names =
        filters.filter_map(|text| text.trim_start().split(|c: char| !c.is_alphabetic()).next());
    names.any(|name| name == "int" || name == "float")
}

fn has_other_server(action: &Action, before: &ActionSurroundings, asker: Asker) -> bool {
    action.models().any(|model| {
        let address = model.environment_address();
        let address = address.filter(|address| asker == Asker::Run || !address.is_default);
        let earlier = before.servers.get(&model.provider);
        address.zip(earlier).is_some_and(|(address, earlier)| address.url != *earlier)
    })
}

impl Runner<'_> {
    /// Marks the results that a change of their surroundings has outdated.
    pub(super) fn mark_outdated(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        if plan.is_stepped {
            return Ok(());
        }
        for (action, reason) in changes(plan, store, Asker::Run)? {
            if reason == Outdated::SharedData {
                // The engine compares what each record sees, and redoes only those that differ.
                store.mark_unchecked(&action.name, reason, store.next_invocation()?)?;
            } else {
                self.outdate(action, reason)?;
                let note =
                    format!("The results of {} are outdated: {}", action.name, reason.reason());
                (self.events)(Event::Note(note));
            }
        }
        self.outdate_changed_files()?;
        store.set(&Surroundings::of(plan))
    }

    /// Has this run do all of the action's work again, from the stored calls that still fit.
    pub(super) fn outdate(&self, action: &Action, reason: Outdated) -> Result<()> {
        self.store.outdate(&action.name, reason)?;
        let mut course: Course = self.store.get()?;
        if let Some(deed) = course.deeds.get_mut(&action.name).filter(|_| action.once) {
            // No run computes this key.
            deed.key = Digest::default();
            self.store.set(&course)?;
        }
        Ok(())
    }

    /// A retry keeps the state that the last run began with, except for the keys edited since.
    pub(super) fn apply_state_edits(&self) -> Result<()> {
        let Some(earlier) = self.store.get::<Surroundings>()?.written_state else { return Ok(()) };
        let written = &self.plan.written_state;
        let mut course: Course = self.store.get()?;
        course.initial.retain(|key, _| written.contains_key(key) || !earlier.contains_key(key));
        for (key, value) in written.iter().filter(|(key, value)| earlier.get(*key) != Some(value)) {
            course.initial.insert(key.clone(), value.clone());
        }
        self.store.set(&course)
    }

    /// Stores the state that this run starts from. `--set` may have changed it since the last.
    pub(super) fn begin_course(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        let earlier: Course = store.get()?;
        for action in &plan.actions {
            if !plan.is_stepped && action.part_of(&earlier.initial) != action.part_of(&plan.state) {
                store.mark_unchecked(
                    &action.name,
                    Outdated::SharedData,
                    store.next_invocation()?,
                )?;
            }
        }
        store.set(&Course { initial: plan.state.clone(), state: plan.state.clone(), ..earlier })
    }
}
