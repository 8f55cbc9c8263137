//! What the stored calls came to, the redone ones included.

use anyhow::Result;
use rusqlite::params;

use super::calls::OF_A_MODEL;
use super::{Purpose, Store};
use crate::vendors::{Spent, Usage, Usd};

/// The answered calls that are alike in all of these, and in having a price or none.
pub(crate) struct Spending {
    pub(crate) action: String,
    pub(crate) purpose: Purpose,
    pub(crate) vendor: String,
    pub(crate) model: String,
    pub(crate) batched: bool,
    pub(crate) spent: Spent,
}

/// One command that worked on the run.
pub(crate) struct Invocation {
    pub(crate) id: i64,
    pub(crate) command: String,
    pub(crate) started_at: String,
    pub(crate) finished_at: Option<String>,
    pub(crate) ending: Option<String>,
}

impl Store {
    /// In order of invocation. Each comes with its invocation's id.
    pub(crate) fn spending(&self) -> Result<Vec<(i64, Spending)>> {
        let mut select = self.connection.prepare(&format!(
            "SELECT invocation, action, purpose, vendor, model, batched, count(*), total(input),
                    total(output), total(cache_read), total(cache_write), total(cost),
                    count(*) - count(cost)
             FROM calls WHERE run = ? AND finish NOT IN ('error', 'lost') AND {OF_A_MODEL}
             GROUP BY invocation, action, purpose, vendor, model, batched, cost IS NULL",
        ))?;
        let rows = select.query_map(params![self.run.id], |row| {
            let sum = |index| row.get::<_, f64>(index).map(|sum| sum as u64);
            let usage = Usage {
                input: sum(7)?,
                output: sum(8)?,
                cache_read: sum(9)?,
                cache_write: sum(10)?,
                ..Usage::default()
            };
            let spending = Spending {
                action: row.get(1)?,
                purpose: row.get(2)?,
                vendor: row.get(3)?,
                model: row.get(4)?,
                batched: row.get(5)?,
                spent: Spent { calls: sum(6)?, usage, cost: Usd(sum(11)?), unpriced: sum(12)? },
            };
            Ok((row.get(0)?, spending))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub(crate) fn invocations(&self) -> Result<Vec<Invocation>> {
        let sql = "SELECT id, command, started_at, finished_at, ending
            FROM invocations WHERE run = ? ORDER BY id";
        let mut select = self.connection.prepare(sql)?;
        let rows = select.query_map([self.run.id], |row| {
            let (id, command, started_at, finished_at, ending) = row.try_into()?;
            Ok(Invocation { id, command, started_at, finished_at, ending })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
