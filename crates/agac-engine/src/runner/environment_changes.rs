//! Finds the changes outside a workflow's action definitions that make stored results outdated.
//!
//! An action's definition leaves out its models' servers and the data that only some records read,
//! so the store keeps those separately, as a [`RunEnvironment`]. When they change, a run marks the
//! affected results as outdated. Read-only commands make the same comparison in
//! `workflow_comparison.rs`, and write nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agac_base::digest::{Digest, DigestBuilder};
use agac_data::input::ChunkMethod;
use agac_store::record::freshness::{self, CheckedBy, Facts};
use agac_store::record::{OutdatedReason, RunState};
use agac_store::sqlite::{Store, StoreUpgradeState, StoredSetting};
use agac_workflow::plan::{Action, InputSource, Plan, StateValues};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::WorkflowRunner;
use crate::event::Event;

/// What the last run's results depend on, besides their definitions.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RunEnvironment {
    /// The folder that `--user-code` named, which a read-only command needs to compile the same
    /// workflow.
    pub(super) user_code: Option<PathBuf>,
    /// The workflow's `state` as its file declared it. It is `None` until a version of agac that
    /// stores this field has run the workflow.
    #[serde(rename = "written_state")]
    declared_state: Option<StateValues>,
    actions: BTreeMap<String, ActionEnvironment>,
}

/// What one action's results depend on, besides its definition.
#[derive(Serialize, Deserialize)]
struct ActionEnvironment {
    /// The address of the server of each of the action's models, by vendor.
    servers: BTreeMap<String, String>,
    /// See [`shared_data_digest`].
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

    /// Returns the actions that a run in the present environment would send to a different server
    /// than the last run used.
    pub(super) fn actions_with_changed_server<'a>(
        &self,
        plan: &'a Plan,
    ) -> impl Iterator<Item = &'a Action> {
        plan.actions.iter().filter(|action| {
            let before = self.actions.get(&action.name);
            before.and_then(|before| server_change(action, before, CheckedBy::Run)).is_some()
        })
    }
}

/// Returns the keys of the state that the last run's command line set, with their values.
pub fn state_overrides(store: &Store) -> Result<StateValues> {
    let declared = store.load_setting::<RunEnvironment>()?.declared_state;
    let Some(declared) = declared else { return Ok(StateValues::new()) };
    let mut state = store.load_setting::<RunState>()?.initial_state;
    state.retain(|key, value| declared.get(key) != Some(value));
    Ok(state)
}

/// Returns a digest of what shapes the action's results as a whole and is not in its definition:
/// the state that it reads, the seed files that records choose, the input's settings and the
/// limits.
fn shared_data_digest(plan: &Plan, action: &Action) -> Digest {
    let mut hasher = DigestBuilder::new();
    hasher.add_part(json!(action.visible_state(&plan.configured_state)).to_string());
    for (choice, data) in action.scope.per_record_seeds.iter().flat_map(|seed| &seed.files) {
        hasher.add_part(choice).add_part(data.json().get());
    }
    if let Some(InputSource::Files(chunking)) =
        action.input_source.map(|source| &plan.input_sources[source])
    {
        let method = match &chunking.method {
            ChunkMethod::Custom(splitter) => splitter.digest.to_string(),
            // The `Debug` text is part of a stored digest, so the variants must keep their names.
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

/// Returns the actions whose stored results are outdated by something outside their definitions.
pub(super) fn outdated_actions<'a>(
    plan: &'a Plan,
    store: &Store,
    checked_by: CheckedBy,
) -> Result<Vec<(&'a Action, OutdatedReason)>> {
    let stored: RunEnvironment = store.load_setting()?;
    let is_first_run_after_upgrade = checked_by == CheckedBy::Run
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
        let current = shared_data_digest(plan, action);
        let verdict = freshness::check(Facts::SharedData { stored: before.shared_data, current });
        if let Some(reason) = verdict.outdated_reason() {
            changes.push((action, reason));
        }
        if let Some(reason) = server_change(action, before, checked_by) {
            changes.push((action, reason));
        }
    }
    Ok(changes)
}

/// Whether the action's prompt has the filter `int` or `float`, which turned `1,200` into 0 in
/// releases with store format 1. Redoing such an action costs nothing for records whose prompt is
/// unchanged.
fn converts_numbers(action: &Action) -> bool {
    let Some(llm) = action.llm().filter(|llm| llm.dispatched_functions.is_empty()) else {
        return false;
    };
    let filters = llm.prompt.source().split('|').skip(1);
    let mut names =
        filters.filter_map(|text| text.trim_start().split(|c: char| !c.is_alphabetic()).next());
    names.any(|name| name == "int" || name == "float")
}

/// Returns a reason if any of the action's models now has a different address than in `before`.
fn server_change(
    action: &Action,
    before: &ActionEnvironment,
    checked_by: CheckedBy,
) -> Option<OutdatedReason> {
    action.models().find_map(|model| {
        let address = model.environment_address()?;
        let facts = Facts::Server {
            stored: before.servers.get(&model.provider)?,
            current: &address.url,
            is_default: address.is_default,
            checked_by,
        };
        freshness::check(facts).outdated_reason()
    })
}

impl WorkflowRunner<'_> {
    /// Marks the results that a change of the environment or of a watched file has outdated, and
    /// stores the present environment.
    pub(super) fn mark_outdated(&self) -> Result<()> {
        let Self { plan, store, .. } = self;
        if plan.is_stepped {
            return Ok(());
        }
        for (action, reason) in outdated_actions(plan, store, CheckedBy::Run)? {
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

    /// Marks all of the action's work to be done again in this run. Stored calls whose requests are
    /// unchanged are reused.
    pub(super) fn outdate_action(&self, action: &Action, reason: OutdatedReason) -> Result<()> {
        self.store.mark_outdated(&action.name, reason)?;
        let mut run_state: RunState = self.store.load_setting()?;
        if action.is_run_level()
            && let Some(run_task) = run_state.run_tasks.get_mut(&action.name)
        {
            run_task.invalidate();
            self.store.save_setting(&run_state)?;
        }
        Ok(())
    }

    /// Prepares the state for a retry, which keeps the state that the last run began with, except
    /// for the keys edited since.
    pub(super) fn apply_state_edits(&self) -> Result<()> {
        let Some(earlier) = self.store.load_setting::<RunEnvironment>()?.declared_state else {
            return Ok(());
        };
        let declared = &self.plan.configured_state;
        let mut run_state: RunState = self.store.load_setting()?;
        run_state
            .initial_state
            .retain(|key, _| declared.contains_key(key) || !earlier.contains_key(key));
        for (key, value) in declared.iter().filter(|(key, value)| earlier.get(*key) != Some(value))
        {
            run_state.initial_state.insert(key.clone(), value.clone());
        }
        self.store.save_setting(&run_state)
    }

    /// Stores the state that this run starts from. `--set` may have changed it since the last run.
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
