//! Sends the work of tools to other machines, for an action that is spread.

use anyhow::anyhow;
use serde_json::Value;
use uuid::Uuid;

use super::{Exit, Performer, Stop};
use crate::digest::Hasher;
use crate::fleet::{self, Done, Errand, Fleet, Undone, Voucher};
use crate::plan::Action;
use crate::record::RowId;
use crate::watch::Owner;

impl<'a> Performer<'a> {
    /// The workers that run this action's tools.
    pub(super) fn fleet(&self, action: &Action) -> Option<&'a Fleet<'a>> {
        self.journal.fleet.filter(|_| action.is_spread)
    }

    /// To be called once a row's tasks are committed.
    pub(crate) fn release(&self, row: RowId) {
        self.journal.fleet.iter().for_each(|fleet| fleet.release(row));
    }

    /// What a function or an MCP tool returns on a worker. `None` if it is to be called here.
    pub(super) async fn away(
        &self,
        action: &Action,
        (row, guid): (RowId, Uuid),
        errand: impl FnOnce() -> serde_json::Result<Errand>,
    ) -> Result<Option<Value>, Exit> {
        let Some(fleet) = self.fleet(action) else { return Ok(None) };
        let errand = errand().map_err(anyhow::Error::from)?;
        let mut key = Hasher::new();
        key.part(action.definition).part(&action.name).part(guid);
        let key = key.part(serde_json::to_vec(&errand).map_err(anyhow::Error::from)?).finish();
        let Some((done, voucher)) = arrived(Box::pin(fleet.ask(action, key, &errand)).await)?
        else {
            return Ok(None);
        };
        fleet.hold(row, voucher);
        match done {
            Done::Value(value) => Ok(Some(value)),
            Done::Called { result, files } => {
                self.python.observe_remote(&Owner::of(action), files);
                Ok(Some(result?))
            }
            other => Err(unexpected(other)),
        }
    }
}

/// `None` if the errand is to be done here.
pub(super) fn arrived(outcome: fleet::Outcome) -> Result<Option<(Done, Voucher)>, Exit> {
    match outcome {
        Ok(done) => Ok(Some(done)),
        Err(Undone::TooLarge) => Ok(None),
        Err(Undone::Stopped | Undone::Unclaimed) => Err(Exit::Stop(Stop::Cancelled)),
    }
}

pub(super) fn unexpected(done: Done) -> Exit {
    match done {
        Done::Failed(failure) => failure.into(),
        _ => anyhow!("a worker's result is not of the kind that was asked for").into(),
    }
}
