//! Raises the system's limit on open files, and checks that a run fits it. Sockets and the pipes of
//! worker processes count against that limit.

use std::collections::HashSet;

use agac_base::error::UserError;
use agac_workflow::plan::ActionWork;
use anyhow::{Result, bail};

use super::WorkflowRunner;
use crate::scheduler::EngineSettings;

/// The files that every run needs for the store, its locks, input, output and the runtimes.
const BASE_OPEN_FILES: usize = 40;
/// The pipes and handles of one child process.
const FILES_PER_PROCESS: usize = 6;

/// The soft limits to try, in order. Older releases of macOS refuse a limit above the second value.
#[cfg(unix)]
const WANTED_LIMITS: [libc::rlim_t; 2] = [65_536, 10_240];

/// Raises the soft limit, which is often 256 or 1,024, as far as any run can need.
#[cfg(unix)]
pub fn raise_limit() {
    let Some(limit) = current_limit() else { return };
    for wanted in WANTED_LIMITS {
        let raised = libc::rlimit { rlim_cur: limit.rlim_max.min(wanted), ..limit };
        // SAFETY: the call only reads `raised`.
        if raised.rlim_cur <= limit.rlim_cur
            || unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0
        {
            return;
        }
    }
}

#[cfg(unix)]
fn current_limit() -> Option<libc::rlimit> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only fills `limit` in.
    (unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0).then_some(limit)
}

#[cfg(unix)]
fn allowed_files() -> Option<usize> {
    usize::try_from(current_limit()?.rlim_cur).ok()
}

#[cfg(not(unix))]
pub fn raise_limit() {}

#[cfg(not(unix))]
fn allowed_files() -> Option<usize> {
    None
}

impl WorkflowRunner<'_> {
    /// Refuses a run that could run out of file descriptors while calls are in flight.
    pub(super) fn check_open_files(&self, settings: &EngineSettings) -> Result<()> {
        let needed = self.needed_files(settings);
        if let Some(allowed) = allowed_files().filter(|&allowed| allowed < needed) {
            let message =
                format!("this run may need {needed} open files, and the system allows {allowed}");
            let hint = "raise the limit (`ulimit -n`, or `LimitNOFILE` for a service), or lower \
                        --max-in-flight, --concurrency-limit or `record_concurrency`";
            bail!(UserError::limit(message).with_hint(hint));
        }
        Ok(())
    }

    /// Estimates the most files that the run has open at once. A slot is room for one call in
    /// flight.
    fn needed_files(&self, settings: &EngineSettings) -> usize {
        let actions: Vec<_> =
            self.plan.actions.iter().filter(|action| settings.is_selected(action.id)).collect();
        let callers = actions.iter().filter(|action| action.models().next().is_some());
        let dedicated_slots: usize = callers.filter_map(|action| action.record_concurrency).sum();
        let slots =
            settings.max_in_flight.unwrap_or(settings.shared_slot_count() + dedicated_slots);
        // Idle connections stay open, so each server may come to have one for every slot. In a
        // distributed run, the remote workers make the calls.
        let models = actions.iter().flat_map(|action| action.models());
        let servers: HashSet<_> = models
            .filter(|model| {
                model.vendor.uses_http() && !model.is_batched() && self.remote_connection.is_none()
            })
            .map(|model| (&model.provider, &model.base_url))
            .collect();
        let common_worker = usize::from(!self.plan.functions.is_empty());
        let local_actions = actions.iter().filter(|action| !action.is_remote);
        let dedicated_workers: usize =
            local_actions.map(|action| action.process_count()).filter(|&count| count > 1).sum();
        let mcp_servers =
            actions.iter().filter(|action| matches!(action.work, ActionWork::Mcp(_))).count();
        let has_agents = actions.iter().any(|action| action.agent().is_some());
        let agent_processes =
            if has_agents && self.remote_connection.is_none() { slots } else { 0 };
        let processes = common_worker + dedicated_workers + mcp_servers + agent_processes;
        BASE_OPEN_FILES + slots * servers.len() + processes * FILES_PER_PROCESS
    }
}
