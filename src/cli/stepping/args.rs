//! The arguments and helpers shared by the commands for stepped runs, which advance one level of
//! actions at a time.

use agac_engine::api::{FindingsPlace, ProjectApi};
use agac_engine::stepping::SteppedRun;
use anyhow::Result;

#[derive(clap::Args)]
pub(super) struct RunIdArgs {
    /// The run [default: the active one]
    #[arg(short, long, value_name = "ID")]
    run: Option<String>,
}

impl RunIdArgs {
    pub(super) fn find(&self, api: &ProjectApi) -> Result<SteppedRun> {
        api.stepped_runs().find(self.run.as_deref())
    }
}

/// Chooses where a workflow's validation errors are shown. A script that asks for JSON reads only
/// the JSON error, so that error's message must include them.
pub(super) fn findings_place(as_json: bool) -> FindingsPlace {
    if as_json { FindingsPlace::ErrorMessage } else { FindingsPlace::Notice }
}
