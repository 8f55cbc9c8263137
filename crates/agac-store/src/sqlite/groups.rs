//! Stores the groups of a `group_by` as rows, with their members. Later actions stream those rows
//! as they do the input's. A set of groups is named after the first action that works on it.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use agac_base::digest::{Digest, DigestBuilder};
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{SetRole, SetTable, Store, StoredSetting, presence_changes};
use crate::record::{ActionNode, Key, RowId, WorkflowGraph};

/// The names of the sets of groups that a run has worked out, even if it found no group.
#[derive(Default, Serialize, Deserialize)]
struct KnownGroupings(BTreeSet<String>);

impl StoredSetting for KnownGroupings {
    const NAME: &str = "groupings";
}

/// What a group's row is made from.
#[derive(Default)]
struct GroupSummary {
    /// The key as JSON. Of several spellings, such as `7` and `"7"`, it is the least.
    key_json: String,
    count: u64,
    failed_count: u64,
    /// The sum of the members' digests, which does not depend on their order.
    digest_sum: u128,
}

impl GroupSummary {
    fn load(table: &SetTable, key: &Key) -> Result<Self> {
        let mut summary = Self::default();
        table.visit(key, |_, entry| {
            if summary.key_json.is_empty() || entry.key_json < summary.key_json {
                summary.key_json = entry.key_json;
            }
            if entry.role == SetRole::FailedAbove {
                summary.failed_count += 1;
                return Ok(ControlFlow::Continue(()));
            }
            summary.count += 1;
            let digest = DigestBuilder::new().add_part(entry.record).add_part(entry.guid).finish();
            summary.digest_sum = summary.digest_sum.wrapping_add(u128::from_le_bytes(digest.0));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(summary)
    }
}

impl Store {
    /// Replaces the groups named `grouping` with those in `table`, in one transaction. `failures`
    /// is a digest of the failures that may concern any group. If a group is new, changed or gone,
    /// `on_change` is called before the commit. Returns the number of groups.
    pub fn replace_groups(
        &self,
        grouping: &str,
        table: &SetTable,
        failures: Digest,
        on_change: impl FnOnce() -> Result<()>,
    ) -> Result<u64> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        presence_changes::remember_rows(&transaction, Some(grouping))?;
        let mut has_changed = false;
        let mut position = 0;
        for key in table.keys() {
            let key = key?;
            // A group whose records have all failed gets a row too, so that it is seen to be
            // missing.
            let summary = GroupSummary::load(table, &key)?;
            let guid = group_guid(grouping, &key);
            let data = format!(r#"{{"key":{},"count":{}}}"#, summary.key_json, summary.count);
            let digest = (DigestBuilder::new().add_part(&data).add_part(failures))
                .add_part(summary.digest_sum.to_le_bytes())
                .add_part(summary.failed_count.to_le_bytes())
                .finish();
            let (row, is_rewritten) = self.upsert_group_row(guid, digest, &data)?;
            if is_rewritten {
                replace_members(&transaction, row, table, &key)?;
            }
            let is_moved = place_group(&transaction, grouping, position, row)?;
            has_changed |= is_rewritten || is_moved;
            position += 1;
        }
        let sql = "DELETE FROM group_rows WHERE grouping = ? AND position >= ?";
        has_changed |= transaction.execute(sql, params![grouping, position])? > 0;
        if has_changed {
            let current_invocation = self.next_invocation_id()? - 1;
            presence_changes::note_changes(&transaction, Some(grouping), current_invocation)?;
            on_change()?;
        }
        let mut known: KnownGroupings = self.load_setting()?;
        if known.0.insert(grouping.to_owned()) {
            self.save_setting(&known)?;
        }
        transaction.commit()?;
        Ok(position as u64)
    }

    /// Returns the id of the group's row, and whether that is new or different.
    fn upsert_group_row(&self, guid: Uuid, digest: Digest, data: &str) -> Result<(RowId, bool)> {
        let identity = params![self.run.id, guid.as_bytes()];
        let known: Option<(RowId, [u8; 16])> = (self.connection)
            .prepare_cached("SELECT id, digest FROM rows WHERE run = ? AND guid = ?")?
            .query_row(identity, |row| row.try_into())
            .optional()?;
        match known {
            Some((id, stored)) if stored == digest.0 => Ok((id, false)),
            Some((id, _)) => {
                let sql = "UPDATE rows SET digest = ?, data = ? WHERE id = ?";
                self.connection.prepare_cached(sql)?.execute(params![digest.0, data, id])?;
                Ok((id, true))
            }
            None => {
                let sql = "INSERT INTO rows (run, guid, digest, data) VALUES (?, ?, ?, ?)";
                let values = params![self.run.id, guid.as_bytes(), digest.0, data];
                Ok((self.connection.prepare_cached(sql)?.insert(values)?, true))
            }
        }
    }

    /// Whether a run has worked out the groups named `grouping`.
    pub fn has_groups(&self, grouping: &str) -> Result<bool> {
        Ok(self.load_setting::<KnownGroupings>()?.0.contains(grouping))
    }

    /// Returns the number of rows that an action works on: the input's, or those of its groups.
    pub fn row_count_of(&self, graph: &WorkflowGraph, node: &ActionNode) -> Result<u64> {
        let Some(row_set) = node.row_set else { return self.row_count() };
        let sql = "SELECT count(*) FROM group_rows WHERE grouping = ?";
        let name = &graph.nodes[row_set].name;
        Ok(self.connection.query_row(sql, [name], |row| row.get::<_, i64>(0))? as u64)
    }

    /// Returns the rows of the first `limit` groups of each set of groups.
    pub fn first_group_rows(&self, limit: u64) -> Result<Vec<RowId>> {
        let mut select =
            self.connection.prepare("SELECT row FROM group_rows WHERE position < ?")?;
        let rows =
            select.query_map([i64::try_from(limit).unwrap_or(i64::MAX)], |row| row.get(0))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Returns the ids of the members of the group with this row.
    pub fn group_members(&self, row: RowId) -> Result<Vec<Uuid>> {
        let sql = "SELECT guid FROM members WHERE row = ? ORDER BY guid";
        let mut select = self.connection.prepare_cached(sql)?;
        let guids = select.query_map([row], |row| row.get(0).map(Uuid::from_bytes))?;
        Ok(guids.collect::<Result<_, _>>()?)
    }

    /// Takes the groups that no action of `graph` works on out of the run. Their rows stay, like
    /// those that have left the input.
    pub fn retire_unused_groups(&self, graph: &WorkflowGraph) -> Result<()> {
        let mut known: KnownGroupings = self.load_setting()?;
        let is_unused = |name: &String| graph.groupings().all(|node| node.name != *name);
        let unused: Vec<_> = known.0.extract_if(.., is_unused).collect();
        if unused.is_empty() {
            return Ok(());
        }
        let transaction = self.connection.unchecked_transaction()?;
        for name in unused {
            transaction.execute("DELETE FROM group_rows WHERE grouping = ?", [name])?;
        }
        self.save_setting(&known)?;
        Ok(transaction.commit()?)
    }
}

fn group_guid(grouping: &str, key: &Key) -> Uuid {
    let name = [b"agac:group:", grouping.as_bytes(), b":", key.as_bytes()].concat();
    Uuid::new_v5(&Uuid::NAMESPACE_URL, &name)
}

/// Puts a group's row at `position`. Returns false if it was there already.
fn place_group(connection: &Connection, grouping: &str, position: i64, row: RowId) -> Result<bool> {
    let sql = "INSERT OR REPLACE INTO group_rows SELECT ?1, ?2, ?3 WHERE NOT EXISTS
        (SELECT 1 FROM group_rows WHERE grouping = ?1 AND position = ?2 AND row = ?3)";
    Ok(connection.prepare_cached(sql)?.execute(params![grouping, position, row])? > 0)
}

fn replace_members(connection: &Connection, row: RowId, table: &SetTable, key: &Key) -> Result<()> {
    connection.prepare_cached("DELETE FROM members WHERE row = ?")?.execute([row])?;
    let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO members VALUES (?, ?)")?;
    table.visit(key, |_, entry| {
        if entry.role != SetRole::FailedAbove {
            insert.execute(params![row, entry.guid.as_bytes()])?;
        }
        Ok(ControlFlow::Continue(()))
    })
}
