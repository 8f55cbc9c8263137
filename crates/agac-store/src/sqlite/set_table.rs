//! The temporary table in which an operator on sets sorts its records. It lives in a file of its
//! own, which SQLite deletes, so that memory does not grow with the number of records.

use std::ops::ControlFlow;

use agac_base::digest::Digest;
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use uuid::Uuid;

use crate::record::Key;

const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = -32000;
    CREATE TABLE entries (key BLOB, sort BLOB, guid BLOB, record BLOB, key_json TEXT, role INTEGER);
    CREATE INDEX entries_in_order ON entries (key, sort);
    CREATE TABLE texts (entry INTEGER PRIMARY KEY, text TEXT);
    CREATE TABLE ranks (guid BLOB PRIMARY KEY, rank INTEGER) WITHOUT ROWID;
    BEGIN";

const SELECT_ENTRIES: &str = "SELECT rowid, key, sort, guid, record, key_json, role FROM entries";

pub struct SetTable(Connection);

/// The number of an entry in its table.
pub type SetEntryId = i64;

/// One record of a set.
#[derive(Default)]
pub struct SetEntry {
    /// Records with equal keys belong together.
    pub key: Key,
    /// This orders the records that have one key.
    pub sort: Key,
    pub guid: Uuid,
    /// The digest of the whole record.
    pub record: Digest,
    /// The key as JSON, as this record spells it.
    pub key_json: String,
    pub role: SetRole,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SetRole {
    #[default]
    Member,
    /// The record would be a member, but it failed at an earlier action.
    FailedAbove,
    /// The record is a member that the operator cannot use. Its text says why.
    Unusable,
    /// The record does not qualify, and only shows that its key occurs.
    Rejected,
}

impl SetRole {
    const ALL: [Self; 4] = [Self::Member, Self::FailedAbove, Self::Unusable, Self::Rejected];
}

impl SetTable {
    pub fn new() -> Result<Self> {
        // An empty path gives a private database on disk.
        let connection = Connection::open("")?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(connection))
    }

    /// Adds an entry. Its `text` may be long, and is read back only by [`Self::text`].
    pub fn insert(&self, entry: &SetEntry, text: Option<&str>) -> Result<()> {
        let SetEntry { key, sort, guid, record, key_json, role } = entry;
        let values = params![
            key.as_bytes(),
            sort.as_bytes(),
            guid.as_bytes(),
            record.0,
            key_json,
            *role as u8
        ];
        let sql = "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)";
        let id = self.0.prepare_cached(sql)?.insert(values)?;
        if let Some(text) = text {
            self.0.prepare_cached("INSERT INTO texts VALUES (?, ?)")?.execute(params![id, text])?;
        }
        Ok(())
    }

    pub fn text(&self, entry: SetEntryId) -> Result<String> {
        let mut select = self.0.prepare_cached("SELECT text FROM texts WHERE entry = ?")?;
        Ok(select.query_row([entry], |row| row.get(0))?)
    }

    /// Returns the distinct keys in order. Each is read with a query of its own, so the caller may
    /// use the table in between.
    pub fn keys(&self) -> impl Iterator<Item = Result<Key>> {
        std::iter::successors(self.next_key(None).transpose(), |previous| {
            self.next_key(Some(previous.as_ref().ok()?)).transpose()
        })
    }

    /// Returns the first key in order that follows `after`, or the very first.
    fn next_key(&self, after: Option<&Key>) -> Result<Option<Key>> {
        let comparison = if after.is_some() { ">" } else { ">=" };
        let sql = format!("SELECT key FROM entries WHERE key {comparison} ? ORDER BY key LIMIT 1");
        let after = after.map_or(&[][..], Key::as_bytes);
        let key = self.0.prepare_cached(&sql)?.query_row([after], |row| row.get(0));
        Ok(key.optional()?.map(Key::from_bytes))
    }

    /// Passes the entries that have `key` to `visit`, in order, until it breaks off.
    pub fn visit(
        &self,
        key: &Key,
        mut visit: impl FnMut(SetEntryId, SetEntry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let sql = format!("{SELECT_ENTRIES} WHERE key = ? ORDER BY sort");
        let mut select = self.0.prepare_cached(&sql)?;
        let mut rows = select.query([key.as_bytes()])?;
        while let Some(row) = rows.next()? {
            let entry = SetEntry {
                key: Key::from_bytes(row.get(1)?),
                sort: Key::from_bytes(row.get(2)?),
                guid: Uuid::from_bytes(row.get(3)?),
                record: Digest(row.get(4)?),
                key_json: row.get(5)?,
                role: SetRole::ALL[usize::from(row.get::<_, u8>(6)?)],
            };
            if visit(row.get(0)?, entry)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Returns how many entries have `key`.
    pub fn count(&self, key: &Key) -> Result<u64> {
        let mut select = self.0.prepare_cached("SELECT count(*) FROM entries WHERE key = ?")?;
        Ok(select.query_row([key.as_bytes()], |row| row.get::<_, i64>(0))? as u64)
    }

    /// Returns the ids of the first `limit` members that have `key`.
    pub fn first_guids(&self, key: &Key, limit: u64) -> Result<Vec<Uuid>> {
        let sql = "SELECT guid FROM entries WHERE key = ? AND role = ? ORDER BY sort";
        let mut select = self.0.prepare_cached(sql)?;
        let values = params![key.as_bytes(), SetRole::Member as u8];
        let guids = select.query_map(values, |row| row.get(0).map(Uuid::from_bytes))?;
        Ok(guids.take(usize::try_from(limit).unwrap_or(usize::MAX)).collect::<Result<_, _>>()?)
    }

    pub fn set_rank(&self, guid: Uuid, rank: u32) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO ranks VALUES (?, ?)";
        self.0.prepare_cached(sql)?.execute(params![guid.as_bytes(), rank])?;
        Ok(())
    }

    pub fn rank(&self, guid: Uuid) -> Result<Option<u32>> {
        let mut select = self.0.prepare_cached("SELECT rank FROM ranks WHERE guid = ?")?;
        Ok(select.query_row([guid.as_bytes()], |row| row.get(0)).optional()?)
    }
}
