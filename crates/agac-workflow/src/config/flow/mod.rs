//! Flow entries: `include`, `route`, `join` and `loop` become ordinary actions. See `docs/reference/flow.md`.
//!
//! Entries may stand in any order, so all are read before any is linked to the actions it names.

mod branch;
mod entry;
mod include;
mod join;
mod link;
mod place;
mod rounds;
mod route;

pub(super) use self::branch::BRANCH_FILE_SHAPE as BRANCH_FILE;
use self::branch::BranchLoader;
pub(super) use self::entry::entry_keys;
use self::entry::{FlowEntry, FlowEntryKind};
use self::include::IncludedBranch;
use self::link::FlowLinker;
pub(crate) use self::place::{BranchAlias, BranchInstance, FlowContext, FlowGate};
use super::discovery::WorkflowDir;
use super::node::{YamlKind, YamlNode};
use super::project::Project;
use super::roster::{ActionDefaults, ActionList};
use agac_base::diagnostic::Finding;

/// What reads the entries.
struct FlowExpander<'a, 'r> {
    action_list: &'a mut ActionList<'r>,
    defaults: &'a ActionDefaults<'a>,
    branch_loader: BranchLoader<'a>,
    instances: Vec<IncludedBranch>,
}

impl FlowExpander<'_, '_> {
    fn report(&mut self, finding: Finding) {
        self.action_list.reader.findings.push(finding);
    }
}

/// Adds the actions that the items of `actions:` are, or stand for.
pub(super) fn expand(
    items: &[YamlNode],
    defaults: &ActionDefaults,
    (project, home): (&Project, &WorkflowDir),
    roster: &mut ActionList,
) {
    let shelf = BranchLoader::new(project, home);
    let mut expander =
        FlowExpander { action_list: roster, defaults, branch_loader: shelf, instances: Vec::new() };
    let (mut loops, mut routes, mut joins) = (Vec::new(), Vec::new(), Vec::new());
    for item in items.iter().filter(|item| !matches!(item.kind, YamlKind::Null)) {
        let Some(sort) = FlowEntryKind::detect(item) else {
            expander.action_list.add_declared(item, defaults, "");
            continue;
        };
        let entry = FlowEntry::read(sort, item, expander.action_list.reader.findings);
        let expanded = entry.and_then(|entry| match sort {
            FlowEntryKind::Include => expander.expand_include(&entry),
            FlowEntryKind::Loop => expander.expand_loop(&entry).map(|rounds| loops.push(rounds)),
            FlowEntryKind::Route => expander.expand_route(&entry).map(|route| routes.push(route)),
            FlowEntryKind::Join => expander.expand_join(&entry).map(|join| joins.push(join)),
        });
        expander.action_list.is_complete &= expanded.is_some();
        if expander.action_list.is_over_limit {
            return;
        }
    }
    let mut linker = FlowLinker::new(expander.action_list, &expander.instances);
    linker.bind_instances();
    linker.check_dependencies();
    joins.iter().for_each(|join| linker.link_join(join));
    loops.iter().for_each(|rounds| linker.link_loop(rounds));
    routes.iter().for_each(|route| linker.link_route(route));
}
