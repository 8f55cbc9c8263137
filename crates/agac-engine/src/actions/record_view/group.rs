//! The views of an action with `group_by`: one for each member, and one for the group, which holds
//! the members' under `group.members`.

use agac_store::record::{ActionInput, RecordFailure};
use agac_workflow::plan::dropped::remove_path;
use agac_workflow::plan::{Action, GROUP_NAMESPACE};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::RecordView;
use crate::actions::attachments::RecordAttachments;
use crate::actions::group::{Group, MemberFields};
use crate::actions::run_namespaces::RunNamespaces;

impl RecordView {
    /// Returns what the action sees of one member, which is only fields of that record.
    pub(in crate::actions) fn for_member(
        action: &Action,
        input: &ActionInput,
        run_namespaces: &RunNamespaces,
    ) -> Result<Self, RecordFailure> {
        let mut view = Self::new(action, input, run_namespaces)?;
        view.variables.shift_remove("workflow");
        if run_namespaces.state.is_some() {
            view.variables.shift_remove("state");
        }
        Ok(view)
    }

    /// Makes the view's digest cover `group`, without loading the members.
    pub(crate) fn cover_group(&mut self, group: &Group) {
        self.group_digest = Some(group.digest);
    }

    /// Adds the namespace `group`, without what the action drops of it.
    pub(in crate::actions) fn set_group(
        &mut self,
        action: &Action,
        key: &Value,
        count: usize,
        members: Vec<MemberFields>,
    ) {
        let (contexts, variables): (Vec<_>, Vec<_>) =
            members.into_iter().map(|member| (member.context, member.variables)).unzip();
        let contexts: Option<Value> = contexts.into_iter().collect();
        let variables: Option<Value> = variables.into_iter().collect();
        let namespace = |members: Option<Value>| {
            let fields =
                [("key", Some(key.clone())), ("count", Some(count.into())), ("members", members)];
            let present =
                fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
            let mut namespace = Value::Object(present.collect());
            for path in action.grouping.iter().flat_map(|grouping| &grouping.dropped_paths) {
                remove_path(&mut namespace, path);
            }
            match namespace {
                Value::Object(fields) => fields,
                _ => Map::new(),
            }
        };
        if let Some(judge_view) = &mut self.judge_view {
            let members = contexts.as_ref().or(variables.as_ref()).cloned();
            judge_view.context.add_fields(GROUP_NAMESPACE, &namespace(members));
        }
        self.context.move_fields(GROUP_NAMESPACE, namespace(contexts));
        self.variables.insert(GROUP_NAMESPACE.into(), namespace(variables).into());
    }

    /// Copies a group's view, which has no members yet, for one part of a `fold`.
    pub(in crate::actions) fn copy_for_part(&self, part: Uuid) -> Self {
        Self {
            context: self.context.clone(),
            variables: self.variables.clone(),
            seeds: self.seeds.clone(),
            judge_view: self.judge_view.clone(),
            attachments: RecordAttachments::default(),
            mock: self.mock.as_ref().map(|mock| Box::new(mock.copy_for_part(part))),
            ..*self
        }
    }
}
