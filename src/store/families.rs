//! Streams a run's families in input order, a page at a time.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use rusqlite::params;
use uuid::Uuid;

use super::marks::{Change, Unchecked};
use super::{Store, tasks};
use crate::digest::{Digest, Hasher};
use crate::record::{
    Data, Family, Gap, Gaps, Graph, InvocationId, Node, Outdated, Record, Row, RowId, Task, Tasks,
};

const PAGE_ROWS: usize = 128;
/// Ends a page of large rows early.
const PAGE_BYTES: usize = 1 << 20;

pub(crate) struct Families<'a> {
    store: &'a Store,
    nodes: HashMap<&'a str, &'a Node>,
    /// By action. Only readers heed these, since a run looks at each such task itself.
    unchecked: Vec<Option<Change>>,
    is_for_reader: bool,
    files: Vec<Arc<str>>,
    page: VecDeque<Family>,
    next_position: i64,
    with_data: bool,
    page_rows: usize,
}

impl Store {
    pub(crate) fn families<'a>(&'a self, graph: &'a Graph) -> Result<Families<'a>> {
        let Unchecked(mut unchecked) = self.get()?;
        unchecked.extend(self.assumed.0.clone());
        Ok(Families {
            store: self,
            nodes: graph.nodes.iter().map(|node| (node.name.as_str(), node.as_ref())).collect(),
            unchecked: graph.nodes.iter().map(|node| unchecked.get(&node.name).copied()).collect(),
            is_for_reader: false,
            files: self.file_names()?.into_iter().map(Arc::from).collect(),
            page: VecDeque::new(),
            next_position: 0,
            with_data: true,
            page_rows: PAGE_ROWS,
        })
    }

    /// The families with every action settled from what is stored.
    pub(crate) fn replay<'a>(
        &'a self,
        graph: &'a Graph,
    ) -> Result<impl Iterator<Item = Result<Family>> + 'a> {
        Ok(self.families(graph)?.replayed(graph))
    }

    fn settle(&self, family: &mut Family, graph: &Graph) {
        for node in &graph.nodes {
            family.replay(node);
            if let Some(check) = &self.task_check {
                family.outdate(node, |input, task| (check.outdated)(node, input, task));
            }
        }
    }

    /// One action's records, in order.
    pub(crate) fn records<'a>(
        &'a self,
        graph: &'a Graph,
        node: &'a Node,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        let mut families = self.replay(graph)?.peekable();
        let groups = std::iter::from_fn(move || {
            let first = match families.next()? {
                Ok(first) => first,
                Err(error) => return Some(vec![Err(error)]),
            };
            let mut records: Vec<_> = first.records(node).cloned().collect();
            // A file tool's order can only be restored with all of its file at hand.
            if node.ranked {
                let same_file = |next: &Result<Family>| {
                    next.as_ref().is_ok_and(|next| next.row.file_index == first.row.file_index)
                };
                while let Some(Ok(family)) = families.next_if(same_file) {
                    records.extend(family.records(node).cloned());
                }
                records.sort_by_cached_key(|record| record.rank());
            }
            Some(records.into_iter().map(Ok).collect())
        });
        Ok(groups.flatten())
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
            self.store.settle(family, graph);
        }
        Ok(family)
    }

    fn replayed(mut self, graph: &'a Graph) -> impl Iterator<Item = Result<Family>> + 'a {
        self.is_for_reader = true;
        let store = self.store;
        self.map(move |family| {
            let mut family = family?;
            store.settle(&mut family, graph);
            Ok(family)
        })
    }

    /// Decodes a task, and works out whether it is outdated.
    fn task(&self, node: &Node, found: &rusqlite::Row) -> Result<Task> {
        let mut task = tasks::decode(found)?;
        if let Some(change) = self.unchecked[node.id].filter(|_| self.is_for_reader)
            && found.get::<_, InvocationId>("invocation")? < change.invocation
        {
            task.outdated.get_or_insert(change.reason);
        }
        task.outdated = Outdated::of(&task, node);
        Ok(task)
    }

    /// Each page is a read of its own, since a long one would keep the log from being recycled.
    fn turn_page(&mut self) -> Result<()> {
        let connection = &self.store.connection;
        let mut select = connection.prepare_cached(
            "SELECT position, file, id, guid, repeat_of, digest, iif(?3, data, 'null'), feeds,
                 carried, gaps
             FROM staged JOIN rows ON id = row
             WHERE staged.run = ?1 AND position >= ?2 ORDER BY position",
        )?;
        let mut select_tasks = connection.prepare_cached(tasks::SELECT)?;
        let mut rows =
            select.query(params![self.store.run.id, self.next_position, self.with_data])?;
        let mut bytes = 0;
        while self.page.len() < self.page_rows && bytes < PAGE_BYTES {
            let Some(found) = rows.next()? else { break };
            let (position, file): (i64, u32) = (found.get(0)?, found.get(1)?);
            let carried = found.get::<_, Option<String>>(8)?.map(Data::from_text).transpose()?;
            let mut digest = Digest(found.get(5)?);
            if let Some(carried) = &carried {
                digest = Hasher::new().part(digest).part(carried.text()).finish();
                bytes += carried.text().len();
            }
            let gaps = found.get_ref(9)?.as_str_or_null()?.map(serde_json::from_str);
            let gaps: Gaps = gaps.transpose()?.unwrap_or_default();
            for failure in gaps.iter().filter(|(_, gap)| **gap != Gap::Waiting) {
                digest = Hasher::new().part(digest).part(serde_json::to_vec(&failure)?).finish();
            }
            let row = Row {
                id: found.get(2)?,
                position: position as u64,
                guid: Uuid::from_bytes(found.get(3)?),
                repeat_of: found.get::<_, Option<[u8; 16]>>(4)?.map(Uuid::from_bytes),
                file: self.files.get(file as usize).context("a row has no file")?.clone(),
                file_index: file.into(),
                feeds: found.get::<_, i64>(7)? as u64,
                carried,
                gaps,
                digest,
                data: Data::from_text(found.get(6)?)?,
            };
            let mut stored = vec![Tasks::new(); self.nodes.len()];
            let mut found = select_tasks.query([row.id])?;
            while let Some(task) = found.next()? {
                if let Some(node) = self.nodes.get(task.get_ref(0)?.as_str()?) {
                    let path = task.get_ref(1)?.as_str()?.into();
                    stored[node.id].insert(path, Arc::new(self.task(node, task)?));
                }
            }
            bytes += row.data.text().len();
            self.next_position = position + 1;
            self.page.push_back(Family::new(row, stored));
        }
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
