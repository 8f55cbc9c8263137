//! Tests `AGAC_EXIT_CODES`, which changes the exit code of a run with failed records.

use super::{SINGLE, echo, numbered, setup};
use crate::support::Reply;

#[test]
fn lenient_exit_codes_report_the_code_that_they_replace() {
    let (project, _mock) = setup(SINGLE, numbered(2), |request| {
        if request.has("r2") { Reply::error(400, "\u{1b}[2Jbad") } else { echo(request) }
    });
    let output = project.env("AGAC_EXIT_CODES", "lenient").run(&[]).exits(0).says("in place of 3");
    assert!(!output.stderr.contains('\u{1b}'));
}
