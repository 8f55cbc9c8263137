//! Streams a run's families in input order, a page at a time.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::params;
use uuid::Uuid;

use super::marks::{Change, Unchecked};
use super::{KeptFamilies, Store, tasks};
use crate::digest::{Digest, Hasher};
use crate::plan::ActionId;
use crate::record::{Data, Family, Gap, Gaps, Graph, InvocationId, Node, Outdated, Row, RowId};

const PAGE_ROWS: usize = 128;
/// Ends a page of large rows or large results early.
const PAGE_BYTES: usize = 1 << 20;

pub(crate) struct Families<'a> {
    store: &'a Store,
    graph: &'a Graph,
    nodes_by_name: OnceCell<HashMap<&'a str, &'a Node>>,
    /// With none, a family has every action's tasks, and no action is settled.
    part: Option<Part>,
    /// By action, once read. Only readers heed these, since a run looks at each such task itself.
    unchecked: Option<BTreeMap<String, Change>>,
    is_for_reader: bool,
    files: Vec<Arc<str>>,
    page: VecDeque<Family>,
    next_position: i64,
    with_data: bool,
    page_rows: usize,
}

/// The actions that one walk over the input needs.
pub(crate) struct Part {
    /// These, and all above them, are settled from what is stored.
    pub(crate) settled: Vec<ActionId>,
    /// Only the stored tasks of these are read.
    pub(crate) unsettled: Vec<ActionId>,
    /// What earlier walks have settled already.
    pub(crate) kept: Rc<KeptFamilies>,
}

impl Store {
    pub(crate) fn families<'a>(&'a self, graph: &'a Graph) -> Result<Families<'a>> {
        Ok(Families {
            store: self,
            graph,
            nodes_by_name: OnceCell::new(),
            part: None,
            unchecked: None,
            is_for_reader: false,
            files: self.file_names()?.into_iter().map(Arc::from).collect(),
            page: VecDeque::new(),
            next_position: 0,
            with_data: true,
            page_rows: PAGE_ROWS,
        })
    }

    pub(crate) fn families_in_part<'a>(
        &'a self,
        graph: &'a Graph,
        part: Part,
    ) -> Result<Families<'a>> {
        Ok(Families { part: Some(part), ..self.families(graph)? })
    }

    /// The families with every action settled from what is stored.
    pub(crate) fn replay<'a>(
        &'a self,
        graph: &'a Graph,
    ) -> Result<impl Iterator<Item = Result<Family>> + 'a> {
        Ok(self.families(graph)?.replayed(graph))
    }

    /// Settles an action as readers see it.
    fn settle(&self, family: &mut Family, node: &Arc<Node>) {
        family.replay(node);
        if let Some(check) = &self.task_check {
            family.outdate(node, |input, task| (check.outdated)(node, input, task));
        }
    }

    fn settle_all(&self, family: &mut Family, graph: &Graph) {
        for node in &graph.nodes {
            self.settle(family, node);
        }
    }

    /// The first `most_rows` rows that each feed has in each of the first `most_files` files.
    pub(crate) fn first_rows(&self, most_files: u64, most_rows: u64) -> Result<HashSet<RowId>> {
        let sql = "SELECT row, file, feeds FROM staged WHERE run = ? ORDER BY position";
        let mut select = self.connection.prepare(sql)?;
        let mut counts: HashMap<(u32, u32), u64> = HashMap::new();
        let mut first = HashSet::new();
        for staged in select.query_map([self.run.id], |row| <(RowId, u32, i64)>::try_from(row))? {
            let (row, file, feeds) = staged?;
            if u64::from(file) >= most_files {
                break;
            }
            for feed in (0..=feeds.max(1).ilog2()).filter(|feed| feeds >> feed & 1 == 1) {
                let count = counts.entry((file, feed)).or_default();
                *count += 1;
                if *count <= most_rows {
                    first.insert(row);
                }
            }
        }
        Ok(first)
    }

    /// As [`Self::replay`], but quicker: a row's `source` is null unless a task check reads it.
    pub(crate) fn outline<'a>(
        &'a self,
        graph: &'a Graph,
    ) -> Result<impl Iterator<Item = Result<Family>> + 'a> {
        let with_data = self.task_check.as_ref().is_some_and(|check| check.reads_source);
        Ok(Families { with_data, ..self.families(graph)? }.replayed(graph))
    }
}

impl<'a> Families<'a> {
    /// Reads only the family at `position`, with every action settled from what is stored.
    pub(crate) fn at(&mut self, graph: &Graph, position: u64) -> Result<Option<Family>> {
        self.page.clear();
        self.is_for_reader = true;
        (self.next_position, self.page_rows) = (position as i64, 1);
        let mut family = self.next().transpose()?;
        if let Some(family) = &mut family {
            self.store.settle_all(family, graph);
        }
        Ok(family)
    }

    fn replayed(mut self, graph: &'a Graph) -> impl Iterator<Item = Result<Family>> + 'a {
        self.is_for_reader = true;
        let store = self.store;
        self.map(move |family| {
            let mut family = family?;
            store.settle_all(&mut family, graph);
            Ok(family)
        })
    }

    pub(super) fn for_reader(self) -> Self {
        Self { is_for_reader: true, ..self }
    }

    /// Each page is a read of its own, since a long one would keep the log from being recycled.
    fn turn_page(&mut self) -> Result<()> {
        if self.is_for_reader && self.unchecked.is_none() {
            let Unchecked(unchecked) = self.store.get()?;
            self.unchecked = Some(unchecked);
        }
        let connection = &self.store.connection;
        let mut select = connection.prepare_cached(
            "SELECT position, file, id, guid, repeat_of, digest, iif(?3, data, 'null'), feeds,
                 carried, gaps
             FROM staged JOIN rows ON id = row
             WHERE staged.run = ?1 AND position >= ?2 ORDER BY position",
        )?;
        let mut rows =
            select.query(params![self.store.run.id, self.next_position, self.with_data])?;
        let mut bytes = 0;
        while self.page.len() < self.page_rows && bytes < PAGE_BYTES {
            let Some(found) = rows.next()? else { break };
            let position: i64 = found.get(0)?;
            let kept = self.part.as_ref().and_then(|part| part.kept.take(position as u64));
            let mut family = match kept {
                Some(family) => family,
                None => Family::new(self.row(found)?),
            };
            match &self.part {
                Some(part) => self.read_part(&mut family, part)?,
                None => self.read_tasks(&mut family, |_| true)?,
            }
            bytes += family.bytes();
            self.next_position = position + 1;
            self.page.push_back(family);
        }
        Ok(())
    }

    fn row(&self, found: &rusqlite::Row) -> Result<Row> {
        let file: u32 = found.get(1)?;
        let carried = found.get::<_, Option<String>>(8)?.map(Data::from_text).transpose()?;
        let mut digest = Digest(found.get(5)?);
        if let Some(carried) = &carried {
            digest = Hasher::new().part(digest).part(carried.text()).finish();
        }
        let gaps = found.get_ref(9)?.as_str_or_null()?.map(serde_json::from_str);
        let gaps: Gaps = gaps.transpose()?.unwrap_or_default();
        for failure in gaps.iter().filter(|(_, gap)| **gap != Gap::Waiting) {
            digest = Hasher::new().part(digest).part(serde_json::to_vec(&failure)?).finish();
        }
        Ok(Row {
            id: found.get(2)?,
            position: found.get::<_, i64>(0)? as u64,
            guid: Uuid::from_bytes(found.get(3)?),
            repeat_of: found.get::<_, Option<[u8; 16]>>(4)?.map(Uuid::from_bytes),
            file: self.files.get(file as usize).context("a row has no file")?.clone(),
            file_index: file.into(),
            feeds: found.get::<_, i64>(7)? as u64,
            carried,
            gaps,
            digest,
            data: Data::from_text(found.get(6)?)?,
        })
    }

    fn read_part(&self, family: &mut Family, part: &Part) -> Result<()> {
        let nodes = &self.graph.nodes;
        let to_settle = family.unsettled(self.graph, &part.settled);
        let mut wanted = to_settle.clone();
        wanted.extend(&part.unsettled);
        // For most of the actions, one query is quicker than one for each.
        if 2 * wanted.len() > nodes.len() {
            self.read_tasks(family, |action| wanted.contains(&action))?;
        } else {
            let mut select = self.store.connection.prepare_cached(&tasks::SELECT_OF_ACTION)?;
            for node in wanted.iter().map(|&action| &nodes[action]) {
                let mut found = select.query(params![family.row.id, node.name])?;
                while let Some(task) = found.next()? {
                    self.add_task(family, node, task)?;
                }
            }
        }
        for node in to_settle.iter().map(|&action| &nodes[action]) {
            if self.is_for_reader {
                self.store.settle(family, node);
            } else {
                family.replay(node);
            }
        }
        Ok(())
    }

    fn read_tasks(&self, family: &mut Family, is_wanted: impl Fn(ActionId) -> bool) -> Result<()> {
        let nodes = self.nodes_by_name.get_or_init(|| {
            self.graph.nodes.iter().map(|node| (node.name.as_str(), node.as_ref())).collect()
        });
        if nodes.is_empty() {
            return Ok(());
        }
        let mut select = self.store.connection.prepare_cached(tasks::SELECT)?;
        let mut found = select.query([family.row.id])?;
        while let Some(task) = found.next()? {
            let node = nodes.get(task.get_ref(0)?.as_str()?);
            if let Some(node) = node.filter(|node| is_wanted(node.id)) {
                self.add_task(family, node, task)?;
            }
        }
        Ok(())
    }

    /// Decodes a task, and works out whether it is outdated.
    fn add_task(&self, family: &mut Family, node: &Node, found: &rusqlite::Row) -> Result<()> {
        let mut task = tasks::decode(found)?;
        let assumed = self.store.assumed.0.get(&node.name);
        if let Some(change) =
            self.unchecked.as_ref().and_then(|marks| assumed.or(marks.get(&node.name)))
            && found.get::<_, InvocationId>("invocation")? < change.invocation
        {
            task.outdated.get_or_insert(change.reason);
        }
        task.outdated = Outdated::of(&task, node);
        family.add_stored(node.id, found.get_ref(1)?.as_str()?.into(), task);
        Ok(())
    }
}

impl Iterator for Families<'_> {
    type Item = Result<Family>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.is_empty()
            && let Err(error) = self.turn_page()
        {
            return Some(Err(error.context(self.store.location.trouble())));
        }
        self.page.pop_front().map(Ok)
    }
}
