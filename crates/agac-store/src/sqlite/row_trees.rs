//! Reads a run's row trees from the store a page at a time: those of the input in order, and
//! then those of each set of groups.
//!
//! A row tree is one input row with its stored tasks. To "resolve" an action in a tree is to derive
//! that action's records from those tasks.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use agac_base::digest::Digest;
use agac_workflow::plan::ActionId;
use anyhow::Result;
use rusqlite::{ToSql, params};

use super::outdated_marks::{UncheckedActions, UncheckedMark};
use super::row_decoder::{self, RowDecoder};
use super::{Cutoffs, RowTreeCache, Store, TakeResults, tasks};
use crate::record::freshness::{self, Facts, UncheckedChange};
use crate::record::{
    ActionNode, GROUPS_FILE, InputRow, InvocationId, JoinResult, RowId, RowTree, WorkflowGraph,
};

const MAX_PAGE_ROWS: usize = 128;
/// A page of large rows or large results ends early, at this size.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// An iterator over the row trees of the staged input and of the groups.
pub struct RowTreeReader<'a> {
    store: &'a Store,
    graph: &'a WorkflowGraph,
    nodes_by_name: OnceCell<HashMap<&'a str, &'a ActionNode>>,
    /// The actions to read. Without a selection, a tree has every action's tasks and none is
    /// resolved.
    selection: Option<TreeSelection>,
    /// The actions that are marked as unchecked, loaded with the first page. Only readers load
    /// them, since a run looks at each such task itself.
    unchecked: Option<BTreeMap<String, UncheckedMark>>,
    /// Whether the trees are to be shown to the user, as opposed to worked on by a run.
    is_for_reader: bool,
    decoder: RowDecoder,
    page: VecDeque<RowTree>,
    /// The row sets that are left to read. `None` stands for the input.
    row_sets: VecDeque<Option<ActionId>>,
    /// The numbers of the rows that are left to read in the first of `row_sets`.
    numbers: Range<u64>,
    cutoffs: Cutoffs,
    /// Whether the rows' own data is read. If not, each `source` is null.
    reads_source: bool,
    page_rows: usize,
}

/// The actions that one walk over the input needs.
pub struct TreeSelection {
    /// The action whose groups are read, or `None` for the input.
    pub row_set: Option<ActionId>,
    /// The numbers of the rows to read.
    pub numbers: Range<u64>,
    /// The takes that have ended early, if not those that the store knows of.
    pub cutoffs: Option<Cutoffs>,
    /// These, and all above them, are resolved from what is stored.
    pub to_resolve: Vec<ActionId>,
    /// Only the stored tasks of these are read.
    pub to_load: Vec<ActionId>,
    /// The trees that earlier walks have resolved already.
    pub cache: Rc<RowTreeCache>,
}

impl TreeSelection {
    /// The numbers of all the rows of a row set.
    pub const ALL_ROWS: Range<u64> = 0..i64::MAX as u64;

    /// Selects all the rows that `node` works on, with `node` resolved.
    pub fn resolving(node: &ActionNode, cache: Rc<RowTreeCache>) -> Self {
        Self {
            row_set: node.row_set,
            numbers: Self::ALL_ROWS,
            cutoffs: None,
            to_resolve: vec![node.id],
            to_load: Vec::new(),
            cache,
        }
    }
}

impl Store {
    /// Returns the row trees with all their stored tasks, and no action resolved.
    pub fn row_trees<'a>(&'a self, graph: &'a WorkflowGraph) -> Result<RowTreeReader<'a>> {
        Ok(RowTreeReader {
            store: self,
            graph,
            nodes_by_name: OnceCell::new(),
            selection: None,
            unchecked: None,
            is_for_reader: false,
            decoder: RowDecoder::new(self)?,
            page: VecDeque::new(),
            row_sets: [None]
                .into_iter()
                .chain(graph.groupings().map(|node| node.row_set))
                .collect(),
            numbers: TreeSelection::ALL_ROWS,
            cutoffs: self.load_setting::<TakeResults>()?.cutoffs(graph),
            reads_source: true,
            page_rows: MAX_PAGE_ROWS,
        })
    }

    /// Returns the row trees with only the actions of `selection` read.
    pub fn selected_row_trees<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        mut selection: TreeSelection,
    ) -> Result<RowTreeReader<'a>> {
        let all = self.row_trees(graph)?;
        Ok(RowTreeReader {
            row_sets: [selection.row_set].into(),
            numbers: selection.numbers.clone(),
            cutoffs: selection.cutoffs.take().unwrap_or(all.cutoffs),
            selection: Some(selection),
            ..all
        })
    }

    /// Whether a reader sees a waiting or outdated record among those that come into `node`.
    pub fn has_unsettled_input(&self, graph: &WorkflowGraph, node: &ActionNode) -> Result<bool> {
        if node.branches.is_empty() {
            return Ok(false);
        }
        let selection = TreeSelection {
            row_set: graph.incoming_row_set(node),
            to_resolve: node.branches.clone(),
            ..TreeSelection::resolving(node, Rc::default())
        };
        let reads_source = self.outdated_check.as_ref().is_some_and(|check| check.reads_source);
        let trees = self.selected_row_trees(graph, selection)?.for_reader();
        for tree in (RowTreeReader { reads_source, ..trees }) {
            let tree = tree?;
            let incoming =
                if node.has_group_by { tree.join_branches(node) } else { tree.join_results(node) };
            if incoming.iter().any(JoinResult::is_unsettled) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the row trees with every action resolved from what is stored.
    pub fn resolved_row_trees<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
    ) -> Result<impl Iterator<Item = Result<RowTree>> + 'a> {
        Ok(self.row_trees(graph)?.into_resolved(graph))
    }

    /// Resolves an action as readers see it.
    fn resolve_action(&self, tree: &mut RowTree, node: &Arc<ActionNode>) {
        tree.resolve_from_stored(node);
        if let Some(check) = &self.outdated_check {
            tree.mark_outdated(node, |input, task| (check.test)(node, input, task));
        }
    }

    fn resolve_all_actions(&self, tree: &mut RowTree, graph: &WorkflowGraph) {
        let row_set = tree.row.row_set();
        for node in graph.nodes.iter().filter(|node| node.row_set == row_set) {
            self.resolve_action(tree, node);
        }
    }

    /// Returns the first `max_rows` rows that each input source has in each of the first
    /// `max_files` files.
    pub fn first_rows(&self, max_files: u64, max_rows: u64) -> Result<HashSet<RowId>> {
        let sql = "SELECT row, file, feeds FROM staged WHERE run = ? ORDER BY position";
        let mut select = self.connection.prepare(sql)?;
        let mut counts: HashMap<(u32, u32), u64> = HashMap::new();
        let mut first = HashSet::new();
        for staged in select.query_map([self.run.id], |row| <(RowId, u32, i64)>::try_from(row))? {
            let (row, file, source_mask) = staged?;
            if u64::from(file) >= max_files {
                break;
            }
            for source in
                (0..=source_mask.max(1).ilog2()).filter(|source| source_mask >> source & 1 == 1)
            {
                let count = counts.entry((file, source)).or_default();
                *count += 1;
                if *count <= max_rows {
                    first.insert(row);
                }
            }
        }
        Ok(first)
    }

    /// Does the same as [`Self::resolved_row_trees`], but quicker: a row's `source` is null unless
    /// the reader's [`OutdatedCheck`](super::OutdatedCheck) needs it.
    pub fn resolved_row_trees_without_source<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
    ) -> Result<impl Iterator<Item = Result<RowTree>> + 'a> {
        let reads_source = self.outdated_check.as_ref().is_some_and(|check| check.reads_source);
        Ok(RowTreeReader { reads_source, ..self.row_trees(graph)? }.into_resolved(graph))
    }
}

impl<'a> RowTreeReader<'a> {
    /// Reads only the row tree at `position`, with every action resolved from what is stored.
    pub fn read_at(&mut self, graph: &WorkflowGraph, position: u64) -> Result<Option<RowTree>> {
        self.page.clear();
        self.is_for_reader = true;
        let (row_set, number) = InputRow::split_position(position);
        self.row_sets = [row_set].into();
        self.numbers = number..number + 1;
        self.page_rows = 1;
        let mut tree = self.next().transpose()?;
        if let Some(tree) = &mut tree {
            self.store.resolve_all_actions(tree, graph);
        }
        Ok(tree)
    }

    /// Reads the stored tasks of a row that is not among the present ones.
    pub(super) fn read_tree_of(&self, row: InputRow) -> Result<RowTree> {
        let mut tree = RowTree::new(row);
        self.read_tasks(&mut tree, |_| true)?;
        Ok(tree)
    }

    fn into_resolved(
        mut self,
        graph: &'a WorkflowGraph,
    ) -> impl Iterator<Item = Result<RowTree>> + 'a {
        self.is_for_reader = true;
        let store = self.store;
        self.map(move |tree| {
            let mut tree = tree?;
            store.resolve_all_actions(&mut tree, graph);
            Ok(tree)
        })
    }

    pub(super) fn for_reader(self) -> Self {
        Self { is_for_reader: true, ..self }
    }

    /// Reads the next page. Each page uses a separate query, since a long-lived read would keep
    /// SQLite's write-ahead log from being recycled.
    fn load_next_page(&mut self) -> Result<()> {
        if self.is_for_reader && self.unchecked.is_none() {
            let UncheckedActions(unchecked) = self.store.load_setting()?;
            self.unchecked = Some(unchecked);
        }
        while let Some(&row_set) = self.row_sets.front() {
            self.load_rows(row_set)?;
            if !self.page.is_empty() {
                break;
            }
            let is_empty = self.numbers.start == 0;
            self.row_sets.pop_front();
            self.numbers = TreeSelection::ALL_ROWS;
            if let Some(grouping) = row_set
                && is_empty
                && self.awaits_groups(&self.graph.nodes[grouping].name)?
            {
                return self.add_placeholder(grouping);
            }
        }
        Ok(())
    }

    fn load_rows(&mut self, row_set: Option<ActionId>) -> Result<()> {
        let store = self.store;
        let Range { start, end } = self.numbers;
        let (sql, set_name): (_, &dyn ToSql) = match row_set {
            None => (row_decoder::SELECT_INPUT_ROWS, &store.run.id),
            Some(action) => (row_decoder::SELECT_GROUP_ROWS, &self.graph.nodes[action].name),
        };
        let mut select = store.connection.prepare_cached(sql)?;
        let mut rows =
            select.query(params![set_name, start as i64, end as i64, self.reads_source])?;
        let mut bytes = 0;
        while self.page.len() < self.page_rows && bytes < MAX_PAGE_BYTES {
            let Some(sql_row) = rows.next()? else { break };
            let number = sql_row.get::<_, i64>(0)? as u64;
            let position = InputRow::position_of(row_set, number);
            let cached =
                self.selection.as_ref().and_then(|selection| selection.cache.take(position));
            let mut tree = match cached {
                Some(tree) => tree,
                None => RowTree::new(self.decoder.decode(position, sql_row)?),
            };
            let satisfied = self.cutoffs.iter().filter(|(_, rows_needed)| number >= *rows_needed);
            tree.satisfied_takes = satisfied.map(|(take, _)| *take).collect();
            match &self.selection {
                Some(selection) => self.read_selection(&mut tree, selection)?,
                None => self.read_tasks(&mut tree, |_| true)?,
            }
            bytes += tree.bytes();
            self.numbers.start = number + 1;
            self.page.push_back(tree);
        }
        Ok(())
    }

    /// Whether a run has yet to find out if there are any groups of this name.
    fn awaits_groups(&self, grouping: &str) -> Result<bool> {
        Ok(!self.store.has_groups(grouping)? || self.unchecked_mark(grouping).is_some())
    }

    /// Adds one waiting row in place of unknown groups, so that their actions do not look finished.
    fn add_placeholder(&mut self, grouping: ActionId) -> Result<()> {
        let position = InputRow::position_of(Some(grouping), 0);
        let mut tree = RowTree::new(InputRow::empty(position, GROUPS_FILE, Digest::default()));
        if let Some(selection) = &self.selection {
            self.read_selection(&mut tree, selection)?;
        }
        self.page.push_back(tree);
        Ok(())
    }

    /// Reads the tasks that `selection` needs and `tree` lacks, and resolves the actions that it
    /// names.
    fn read_selection(&self, tree: &mut RowTree, selection: &TreeSelection) -> Result<()> {
        let nodes = &self.graph.nodes;
        let to_resolve = tree.unresolved_actions(self.graph, &selection.to_resolve);
        let mut wanted = to_resolve.clone();
        wanted.extend(&selection.to_load);
        // If most of the actions are wanted, one query is quicker than one for each.
        if 2 * wanted.len() > nodes.len() {
            self.read_tasks(tree, |action| wanted.contains(&action))?;
        } else {
            let mut select = self.store.connection.prepare_cached(&tasks::SELECT_ACTION_TASKS)?;
            for node in wanted.iter().map(|&action| &nodes[action]) {
                let mut task_rows = select.query(params![tree.row.id, node.name])?;
                while let Some(task) = task_rows.next()? {
                    self.add_task(tree, node, task)?;
                }
            }
        }
        for node in to_resolve.iter().map(|&action| &nodes[action]) {
            if self.is_for_reader {
                self.store.resolve_action(tree, node);
            } else {
                tree.resolve_from_stored(node);
            }
        }
        Ok(())
    }

    fn read_tasks(&self, tree: &mut RowTree, is_wanted: impl Fn(ActionId) -> bool) -> Result<()> {
        let nodes = self.nodes_by_name.get_or_init(|| {
            self.graph.nodes.iter().map(|node| (node.name.as_str(), node.as_ref())).collect()
        });
        if nodes.is_empty() {
            return Ok(());
        }
        let mut select = self.store.connection.prepare_cached(tasks::SELECT_ROW_TASKS)?;
        let mut task_rows = select.query([tree.row.id])?;
        while let Some(task) = task_rows.next()? {
            let node = nodes.get(task.get_ref(0)?.as_str()?);
            if let Some(node) = node.filter(|node| is_wanted(node.id)) {
                self.add_task(tree, node, task)?;
            }
        }
        Ok(())
    }

    /// Decodes a task, works out whether it is outdated, and adds it to `tree`.
    fn add_task(
        &self,
        tree: &mut RowTree,
        node: &ActionNode,
        sql_row: &rusqlite::Row,
    ) -> Result<()> {
        let mut task = tasks::decode_task(sql_row)?;
        let unchecked = match self.unchecked_mark(&node.name) {
            Some(mark) => Some(UncheckedChange {
                reason: mark.reason,
                // Any task of these actions may change with a record that comes after it.
                seen_from: if node.selects_records { InvocationId::MAX } else { mark.invocation },
                task_written_in: sql_row.get("invocation")?,
            }),
            None => None,
        };
        task.outdated =
            freshness::check(Facts::Action { task: &task, node, unchecked }).outdated_reason();
        tree.add_stored_task(node.id, sql_row.get_ref(1)?.as_str()?.into(), task);
        Ok(())
    }

    /// Returns the mark that may outdate the action's results. A run sees none.
    fn unchecked_mark(&self, action: &str) -> Option<&UncheckedMark> {
        let stored_marks = self.unchecked.as_ref()?;
        self.store.assumed_outdated.0.get(action).or(stored_marks.get(action))
    }
}

impl Iterator for RowTreeReader<'_> {
    type Item = Result<RowTree>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.is_empty()
            && let Err(error) = self.load_next_page()
        {
            return Some(Err(error.context(self.store.location.error_context())));
        }
        self.page.pop_front().map(Ok)
    }
}
