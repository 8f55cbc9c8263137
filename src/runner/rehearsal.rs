//! Goes through a run on a scratch copy of the store, asking no model and calling no tool.

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::listing::SavedAnswer;
use super::{Redo, Runner, Terms};
use crate::actions::Stop;
use crate::context::ProjectContext;
use crate::engine::Settings;
use crate::error::UserError;
use crate::event::Events;
use crate::output::Report;
use crate::plan::Plan;
use crate::scratch::ScratchDir;
use crate::store::{Location, Spending};

/// What would have taken a call or a tool is left parked. With the report come the calls of earlier
/// runs. `None` if it was interrupted.
pub(crate) fn rehearse(
    context: &ProjectContext,
    plan: &Plan,
    settings: &Settings,
    redo: &Redo,
    events: Events,
    interrupt: CancellationToken,
) -> Result<Option<(Report, Vec<Spending>)>> {
    let scratch = ScratchDir::new_in(&plan.environment.temp_dir())
        .context("cannot make a temporary folder")?;
    let (copy, terms) = (Location::new(scratch.path(), &plan.name), Terms::default());
    Location::new(&plan.io_dir, &plan.name).copy_to(&copy)?;
    let mut runner = Runner::claim_at(context, &copy, plan, &terms, events, interrupt)?;
    let saved = SavedAnswer { may_resume: !matches!(redo, Redo::Everything), may_replace: false };
    if !runner.stage(settings, saved)? {
        return Ok(None);
    }
    runner.warn_of_failed_inputs()?;
    runner.python.withhold();
    let Runner { graph, store, interrupt, .. } = &runner;
    runner.request_redo(redo, settings)?;
    runner.begin_course()?;
    runner.mark_outdated()?;
    match runner.drive(store.begin_invocation("plan")?, settings, None)? {
        Ok(()) | Err(Stop::Cancelled) => {}
        Err(Stop::Vendor(halt)) => bail!(UserError::from(halt)),
        Err(Stop::Broken(error)) => return Err(error),
    }
    let mut report = match runner.trial_report(settings)? {
        Some(report) => report,
        None => Report::of(store, graph)?,
    };
    report.actions.retain(|action| settings.selects(action.node.id));
    let history = store.spending()?.into_iter().map(|(_, spending)| spending).collect();
    Ok((!interrupt.is_cancelled()).then_some((report, history)))
}
