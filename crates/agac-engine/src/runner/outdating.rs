//! Finds what has changed around a workflow since its results were stored.
//!
//! An action's definition leaves out the environment and the data that only some records read, so
//! the store keeps those apart. A run marks what they outdate. For readers, see `comparison.rs`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::WorkflowRunner;
use crate::event::Event;
use agac_base::digest::{Digest, DigestBuilder};
use agac_data::input::ChunkMethod;
use agac_store::record::{OutdatedReason, RunState};
use agac_store::sqlite::{Store, StoreUpgradeState, StoredSetting};
use agac_workflow::plan::{Action, InputSource, Plan, StateValues};

/// What the last run's results rest on, besides their definitions.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RunEnvironment {
    /// The folder that `--user-code` named, which a reader needs to compile the same workflow.
    pub(super) user_code: Option<PathBuf>,
    /// The workflow's `state`. `None` until this version has run it.
    #[serde(rename = "written_state")]
    declared_state: Option<StateValues>,
    actions: BTreeMap<String, ActionEnvironment>,
}

#[derive(Serialize, Deserialize)]
struct ActionEnvironment {
    /// The address of each of its models' servers, by vendor.
    servers: BTreeMap<String, String>,
    /// See [`shared_data`].
    shared_data: Digest,
}

impl StoredSetting for RunEnvironment {
    const NAME: &str = "surroundings";
}

impl RunEnvironment {
    fn from_plan(plan: &Plan) -> Self {
        let actions = plan.actions.iter().map(|action| {
            let servers = action.models().filter_map(|model| {
                let address = model.environment_address()?;
                Some((model.provider.clone(), address.url))
            });
            let shared_data = shared_data_digest(plan, action);
            (action.name.clone(), ActionEnvironment { servers: servers.collect(), shared_data })
        });
        Self {
            user_code: plan.user_code.clone(),
            declared_state: Some(plan.configured_state.clone()),
            actions: actions.collect(),
        }
    }

    /// The actions that a run in this environment would send to another server than before.
    pub(super) fn actions_with_changed_server<'a>(
        &self,
        plan: &'a Plan,
    ) -> impl Iterator<Item = &'a Action> {
        plan.actions.iter().filter(|action| {
            let before = self.actions.get(&action.name);
            before.is_some_and(|before| has_changed_server(action, before, OutdatedCheckMode::Run))
        })
    }
}

/// Covers what shapes the action's results as a whole, and is not in its definition.
fn shared_data_digest(plan: &Plan, action: &Action) -> Digest {
    let mut hasher = DigestBuilder::new();
    hasher.add_part(json!(action.visible_state(&plan.configured_state)).to_string());
    for (choice, data) in action.scope.per_record_seeds.iter().flat_map(|seed| &seed.files) {
        hasher.add_part(choice).add_part(data.json().get());
    }
    if let Some(InputSource::Files(chunking)) =
        action.input_source.map(|feed| &plan.input_sources[feed])
    {
        let method = match &chunking.method {
            ChunkMethod::Custom(splitter) => splitter.digest.to_string(),
            built_in => format!("{built_in:?}"),
        };
        hasher.add_part(
            json!([plan.source.settings_key(), chunking.size, chunking.overlap, method])
                .to_string(),
        );
    }
    if action.depends_on_many_records() {
        let limits = plan.actions[..=action.id]
            .iter()
            .filter(|other| other.record_limit.is_some() || other.file_limit.is_some())
            .map(|other| json!([other.name, other.record_limit, other.file_limit]));
        hasher.add_part(json!(limits.collect::<Vec<_>>()).to_string());
    }
    hasher.finish()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OutdatedCheckMode {
    Run,
    /// A reader is often started without the variables of the job whose results it reads.
    Reader,
}

/// The actions whose stored results are outdated by something outside their definitions.
pub(super) fn outdated_actions<'a>(
    plan: &'a Plan,
    store: &Store,
    asker: OutdatedCheckMode,
) -> Result<Vec<(&'a Action, OutdatedReason)>> {
    let stored: RunEnvironment = store.load_setting()?;
    let is_first_run_after_upgrade = asker == OutdatedCheckMode::Run
        && stored.actions.is_empty()
        && store.load_setting::<StoreUpgradeState>()?.has_version_1_calls;
    let mut changes = Vec::new();
    for action in &plan.actions {
        let Some(before) = stored.actions.get(&action.name) else {
            if is_first_run_after_upgrade && converts_numbers(action) {
                changes.push((action, OutdatedReason::Rules));
            }
            continue;
        };
        if before.shared_data != shared_data_digest(plan, action) {
            changes.push((action, OutdatedReason::SharedData));
        }
        if has_changed_server(action, before, asker) {
            changes.push((action, OutdatedReason::Server));
        }
    }
    Ok(changes)
}

/// Whether its prompt has `int` or `float`, which version 1 let turn `1,200` into 0. Writing such a
/// prompt again is free where it comes out the same.
fn converts_numbers(action: &Action) -> bool {
    let Some(llm) = action.llm().filter(|llm| llm.dispatched_functions.is_empty()) else {
        return false;
    };
    let filters = llm.prompt.source().split('|').skip(1);
    let mut names =
        filters.filter_map(|text| text.trim_start().split(|c: char| !c.is_alphabetic()).next());
    names.any(|name| name == "int" || name == "float")
}

fn has_changed_server(
    action: &Action,
    before: &ActionEnvironment,
    asker: OutdatedCheckMode,
) -> bool {
    action.models().any(|model| {
        let address = model.environment_address();
        let address =
            address.filter(|address| asker == OutdatedCheckMode::Run || !address.is_default);
        let earlier = before.servers.get(&model.provider);
        address.zip(earlier).is_some_and(|(address, earlier)| address.url != *earlier)
    })
}

impl WorkflowRunner<'_> {
    /// Marks the results that a change of their surroundings has outdated.
    pub(super) fn mark_outdated(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        if plan.is_stepped {
            return Ok(());
        }
        for (action, reason) in outdated_actions(plan, store, OutdatedCheckMode::Run)? {
            if reason == OutdatedReason::SharedData {
                // The engine compares what each record sees, and redoes only those that differ.
                store.mark_unchecked(&action.name, reason, store.next_invocation_id()?)?;
            } else {
                self.outdate_action(action, reason)?;
                let note = format!(
                    "The results of {} are outdated: {}",
                    action.name,
                    reason.description()
                );
                (self.events)(Event::Note(note));
            }
        }
        self.outdate_changed_files()?;
        store.save_setting(&RunEnvironment::from_plan(plan))
    }

    /// Has this run do all of the action's work again, from the stored calls that still fit.
    pub(super) fn outdate_action(&self, action: &Action, reason: OutdatedReason) -> Result<()> {
        self.store.mark_outdated(&action.name, reason)?;
        let mut course: RunState = self.store.load_setting()?;
        if let Some(deed) = course.run_tasks.get_mut(&action.name).filter(|_| action.is_run_level())
        {
            // No run computes this key.
            deed.key = Digest::default();
            self.store.save_setting(&course)?;
        }
        Ok(())
    }

    /// A retry keeps the state that the last run began with, except for the keys edited since.
    pub(super) fn apply_state_edits(&self) -> Result<()> {
        let Some(earlier) = self.store.load_setting::<RunEnvironment>()?.declared_state else {
            return Ok(());
        };
        let written = &self.plan.configured_state;
        let mut course: RunState = self.store.load_setting()?;
        course
            .initial_state
            .retain(|key, _| written.contains_key(key) || !earlier.contains_key(key));
        for (key, value) in written.iter().filter(|(key, value)| earlier.get(*key) != Some(value)) {
            course.initial_state.insert(key.clone(), value.clone());
        }
        self.store.save_setting(&course)
    }

    /// Stores the state that this run starts from. `--set` may have changed it since the last.
    pub(super) fn init_run_state(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        let earlier: RunState = store.load_setting()?;
        for action in &plan.actions {
            if !plan.is_stepped
                && action.visible_state(&earlier.initial_state)
                    != action.visible_state(&plan.initial_state)
            {
                store.mark_unchecked(
                    &action.name,
                    OutdatedReason::SharedData,
                    store.next_invocation_id()?,
                )?;
            }
        }
        store.save_setting(&RunState {
            initial_state: plan.initial_state.clone(),
            state: plan.initial_state.clone(),
            ..earlier
        })
    }
}
