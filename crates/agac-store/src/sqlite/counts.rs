//! Counts the rows, results and model calls that a store holds.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;

use super::Store;
use super::calls::IS_MODEL_CALL_SQL;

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
}
