//! Measures a store, prunes it, and deletes it.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::HumanCount;
use jiff::Timestamp;
use rusqlite::{Transaction, params};
use serde::Serialize;

use super::calls::IS_MODEL_CALL_SQL;
use super::{Store, StoreLocation, tasks};
use crate::record::freshness::{self, Facts};
use crate::record::{JoinResult, Outcome, RowId, RowTree, WorkflowGraph};

impl StoreLocation {
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Those of the database's files that exist. The logs come first, because a log that outlived
    /// its database could be applied to the next one.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = ["db-wal", "db-shm", "db"].map(|end| self.file.with_extension(end));
        files.into_iter().filter(|file| file.exists()).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.files().iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    /// Keeps runs away for as long as the result lives. It does not open the database, which may
    /// be damaged.
    pub fn lock_out_runs(&self) -> Result<impl Sized + use<>> {
        self.lock()
    }
}

/// What a store holds, or what pruning would take from it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct StoreCounts {
    pub rows: u64,
    pub results: u64,
    pub calls: u64,
}

impl Display for StoreCounts {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let parts = [(self.rows, "row"), (self.results, "result"), (self.calls, "model call")];
        let [rows, results, calls] = parts.map(|(count, noun)| {
            format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
        });
        write!(f, "{rows}, {results} and {calls}")
    }
}

/// What is kept besides all that the current records rest on.
pub struct Retention {
    /// Rows that are no longer staged.
    pub keeps_absent_rows: bool,
    /// Calls from this time on, with their rows.
    pub calls_since: Option<Timestamp>,
}

/// Deletions that take effect only on [`Self::commit`].
pub struct PruneTransaction<'a> {
    store: &'a Store,
    transaction: Transaction<'a>,
    pub removed: StoreCounts,
    /// The last run left work to do. Its input may have been the wrong one, so no row goes.
    pub has_unfinished_work: bool,
}

impl Store {
    pub fn counts(&self) -> Result<StoreCounts> {
        let sql = &format!(
            "SELECT (SELECT count(*) FROM rows WHERE run = ?1),
            (SELECT count(*) FROM tasks JOIN rows ON id = row WHERE run = ?1),
            (SELECT count(*) FROM calls WHERE run = ?1 AND {IS_MODEL_CALL_SQL})"
        );
        Ok(self.connection.query_row(sql, [self.run.id], |row| {
            let count = |index| row.get::<_, i64>(index).map(|count| count as u64);
            Ok(StoreCounts { rows: count(0)?, results: count(1)?, calls: count(2)? })
        })?)
    }

    /// Deletes what neither a current record nor unfinished work needs. The marks are kept in
    /// temporary tables, so that memory does not grow with the store.
    pub fn prune(&self, graph: &WorkflowGraph, spared: &Retention) -> Result<PruneTransaction<'_>> {
        let transaction = self.connection.unchecked_transaction()?;
        transaction.execute_batch(
            "CREATE TEMP TABLE whole_rows (id INTEGER PRIMARY KEY);
             CREATE TEMP TABLE used_calls (owner INTEGER, key BLOB, PRIMARY KEY (owner, key))
                 WITHOUT ROWID;",
        )?;
        let (run, mut removed, mut unfinished) = (self.run.id, StoreCounts::default(), false);
        for tree in self.resolved_row_trees_without_source(graph)? {
            let tree = tree?;
            let progress = row_tree_progress(graph, &tree);
            unfinished |= progress == RowTreeProgress::Unfinished;
            if progress == RowTreeProgress::Finished {
                removed.results += drop_unused_tasks(&transaction, graph, &tree)?;
            } else {
                let keep = "INSERT INTO whole_rows VALUES (?)";
                transaction.prepare_cached(keep)?.execute([tree.row.id])?;
            }
        }
        let since = spared.calls_since.map_or(i64::MAX, Timestamp::as_millisecond);
        transaction.execute(
            "INSERT INTO whole_rows SELECT id FROM rows
             WHERE run = ?1 AND id NOT IN (SELECT row FROM staged) AND (?2 OR EXISTS
                 (SELECT 1 FROM calls WHERE run = ?1 AND owner = rows.id AND created_at >= ?3))",
            params![run, spared.keeps_absent_rows || unfinished, since],
        )?;
        if unfinished {
            // The calls that rows share, such as a judge's, belong to row 0.
            transaction.execute("INSERT INTO whole_rows VALUES (0)", [])?;
        }

        let names: Vec<_> = graph.nodes.iter().map(|node| &node.name).collect();
        removed.results += transaction.execute(
            "DELETE FROM tasks
             WHERE row IN (SELECT id FROM rows WHERE run = ?1 AND id NOT IN whole_rows)
             AND (row NOT IN (SELECT row FROM staged)
                  OR action NOT IN (SELECT value FROM json_each(?2)))",
            params![run, serde_json::to_string(&names)?],
        )? as u64;
        transaction.execute(
            "DELETE FROM earlier WHERE run = ? AND row NOT IN whole_rows
             AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.row = earlier.row
                             AND tasks.action = earlier.action AND tasks.path = earlier.path)",
            [run],
        )?;
        mark_used_calls(&transaction, run)?;
        let sql = format!("SELECT count(*) FROM calls WHERE run = ? AND {IS_MODEL_CALL_SQL}");
        let count = || transaction.query_row(&sql, [run], |row| row.get::<_, i64>(0));
        let before = count()?;
        transaction.execute(
            "DELETE FROM calls WHERE run = ?1 AND created_at < ?2 AND owner NOT IN whole_rows
             AND (NOT EXISTS (SELECT 1 FROM used_calls AS used
                              WHERE used.owner = calls.owner AND used.key = calls.key)
                  OR EXISTS (SELECT 1 FROM calls AS later
                      WHERE later.run = ?1 AND later.owner = calls.owner
                      AND later.key = calls.key AND later.id > calls.id
                      AND (NOT calls.live OR later.finish NOT IN ('error', 'lost'))))",
            params![run, since],
        )?;
        removed.calls = (before - count()?) as u64;
        removed.rows = transaction.execute(
            "DELETE FROM rows
             WHERE run = ? AND id NOT IN whole_rows AND id NOT IN (SELECT row FROM staged)",
            [run],
        )? as u64;
        transaction.execute_batch("DROP TABLE whole_rows; DROP TABLE used_calls")?;
        Ok(PruneTransaction { store: self, transaction, removed, has_unfinished_work: unfinished })
    }
}

/// Returns how many there were. A dismissal stays, as it outlasts edits.
fn drop_unused_tasks(
    transaction: &Transaction,
    graph: &WorkflowGraph,
    tree: &RowTree,
) -> Result<u64> {
    let mut removed = 0;
    for node in &graph.nodes {
        let current = tree.steps(node).iter().filter_map(|step| step.task.as_ref());
        let current: HashSet<_> = current.map(Arc::as_ptr).collect();
        for (path, task) in tree.stored_tasks(node.id) {
            let is_dismissal = matches!(task.outcome, Outcome::Dismissed { .. });
            if !is_dismissal && !current.contains(&Arc::as_ptr(task)) {
                removed += transaction
                    .prepare_cached("DELETE FROM tasks WHERE row = ? AND action = ? AND path = ?")?
                    .execute(params![tree.row.id, node.name, path.as_str()])?
                    as u64;
            }
        }
    }
    Ok(removed)
}

fn mark_used_calls(transaction: &Transaction, run: i64) -> Result<()> {
    let mut rows = transaction.prepare("SELECT id FROM rows WHERE run = ?")?;
    let mut select = transaction.prepare(tasks::SELECT_ROW_TASKS)?;
    let mut mark = transaction.prepare("INSERT OR IGNORE INTO used_calls VALUES (?, ?)")?;
    for row in rows.query_map([run], |row| row.get::<_, RowId>(0))? {
        for task in select.query_and_then([row?], tasks::decode_task)? {
            for call in task?.calls {
                mark.execute(params![call.owner, call.key.0])?;
            }
        }
    }
    Ok(())
}

/// Until a row tree is finished, an answer that no task names may be one that a later run would use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RowTreeProgress {
    Finished,
    /// At a failure or a limit. The answers below come back into use once that is gone.
    Stopped,
    Unfinished,
}

fn row_tree_progress(graph: &WorkflowGraph, tree: &RowTree) -> RowTreeProgress {
    let steps = graph.nodes.iter().flat_map(|node| tree.steps(node));
    let each = steps.map(|step| match (&step.join_result, step.task.as_deref()) {
        (JoinResult::Waiting(_) | JoinResult::Ready(_), None) => RowTreeProgress::Unfinished,
        (_, None) => RowTreeProgress::Finished,
        (_, Some(task)) => match task.outcome {
            Outcome::Dismissed { .. } => RowTreeProgress::Finished,
            Outcome::OverLimit => RowTreeProgress::Stopped,
            _ if !freshness::check(Facts::Marks(task)).is_current() => RowTreeProgress::Unfinished,
            Outcome::Failed(_) => RowTreeProgress::Stopped,
            _ => RowTreeProgress::Finished,
        },
    });
    each.max().unwrap_or(RowTreeProgress::Finished)
}

impl PruneTransaction<'_> {
    /// Also hands the freed space back to the file system.
    pub fn commit(self) -> Result<()> {
        self.transaction.commit().with_context(|| self.store.location.error_context())?;
        self.store.connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").context(
            "the store was pruned but not shrunk, which needs free space of twice its size",
        )
    }
}
