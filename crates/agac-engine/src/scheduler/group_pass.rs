//! Runs an action with `group_by`. It first reads all the records above the action, sorts them into
//! groups on disk, and stores each group as a row. The action then streams those rows as any other
//! action streams the input's.

use std::rc::Rc;

use agac_store::record::{JoinResult, Outcome};
use agac_store::sqlite::TreeSelection;
use agac_workflow::plan::{Action, Grouping};
use anyhow::Result;

use super::engine::{Engine, EngineContext};
use super::passes::Pass;
use super::set_operator::UnseenFields;
use crate::actions::{GroupCollection, GuardResult};
use crate::event::Event;

impl Engine<'_> {
    pub(super) async fn run_group_pass(&self, pass: &Pass) -> Result<()> {
        let EngineContext { plan, graph, store, events, .. } = &self.context;
        let action = &plan.actions[pass.actions[0]];
        let (Some(grouping), Some(row_set)) = (&action.grouping, action.row_set) else {
            unreachable!("a pass of this kind has an action with `group_by`");
        };
        let Some(collection) = self.collect_members(pass, action, grouping).await? else {
            return self.leave_set_operator_waiting(action);
        };
        let rows = store.replace_groups(
            &graph.nodes[row_set].name,
            &collection.table,
            collection.failures_digest(),
            || self.mark_dependents_unchecked(action),
        )?;
        // A group's row has a digest of its members, so each task now shows whether it is current.
        store.mark_checked(&action.name)?;
        let is_below = graph.with_descendants([action.id]);
        for node in graph.nodes.iter().filter(|node| is_below[node.id]) {
            events(Event::RowsAhead { action: node.id, rows });
        }
        self.groups.replace(Some(Rc::new(collection)));
        let result = self.run_streaming_pass(pass, TreeSelection::ALL_ROWS).await;
        self.groups.take();
        result
    }

    /// Returns `None` if some record above is not settled yet, or if the run stops.
    async fn collect_members(
        &self,
        pass: &Pass,
        action: &Action,
        grouping: &Grouping,
    ) -> Result<Option<GroupCollection>> {
        let EngineContext { plan, graph, store, stop, .. } = &self.context;
        let node = &graph.nodes[action.id];
        let mut collection = GroupCollection::new(action)?;
        let mut unseen_fields = UnseenFields::new(plan, action);
        let selection = TreeSelection {
            row_set: graph.incoming_row_set(node),
            to_load: Vec::new(),
            ..self.tree_selection(pass, TreeSelection::ALL_ROWS)
        };
        if selection.row_set.is_none() {
            // The rows in the unread part of a file count as one failed record.
            let failed = store.failed_inputs()?;
            let partly_read = failed.iter().filter(|input| !input.is_last_good_reading);
            collection.add_keyless(partly_read.count() as u64);
        }
        for tree in store.selected_row_trees(graph, selection)? {
            for join_result in tree?.join_branches(node) {
                if let Some(input) = join_result.ready_input() {
                    unseen_fields.note_record(input);
                }
                let is_settled =
                    self.collect_member(action, grouping, &join_result, &mut collection).await?;
                // A dry run goes on with the records that it knows.
                if stop.is_cancelled() || !is_settled && !self.is_dry_run() {
                    return Ok(None);
                }
            }
        }
        self.refuse_unseen_fields(action, &unseen_fields)?;
        Ok(Some(collection))
    }

    /// Adds one record to `collection` if it belongs there. Returns false if that is not known yet.
    async fn collect_member(
        &self,
        action: &Action,
        grouping: &Grouping,
        join_result: &JoinResult,
        collection: &mut GroupCollection,
    ) -> Result<bool> {
        if self.is_unsettled_for_set(action, join_result) {
            return Ok(false);
        }
        match join_result {
            JoinResult::Ready(input) => match self.screen_set_record(action, input).await {
                None | Some(GuardResult::Reject(Outcome::Parked { .. })) => return Ok(false),
                Some(GuardResult::Reject(Outcome::Failed(failure))) => {
                    collection.add_unusable(grouping, input, failure)?;
                }
                Some(GuardResult::Reject(_)) => {}
                Some(GuardResult::Pass(_)) => {
                    collection.add_member(action, grouping, input, &self.run_namespaces(action))?;
                }
            },
            JoinResult::Blocked(input, _) if self.is_lost_to_failure(action, join_result).await => {
                collection.add_failed(grouping, input)?;
            }
            JoinResult::Unmatched(input, failure) => {
                collection.add_unusable(grouping, input, *failure.clone())?;
            }
            _ => {}
        }
        Ok(true)
    }
}
