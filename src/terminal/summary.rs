//! What is printed when a run ends.

use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::time::Duration;

use console::style;

use agac_base::text::escape_controls;
use agac_engine::output::ActionReport;
use agac_engine::output::ActionStatus;
use agac_engine::output::RunReport;
use agac_engine::output::failed_inputs;
use agac_engine::output::format;
use agac_engine::output::format::duration;
use agac_engine::output::format::number;
use agac_engine::output::format::pluralize;
use agac_llm::batch::Batch;
use agac_llm::{CallTotals, Usd};
use agac_store::record::DispositionCounts;
use agac_workflow::plan::{OutputFormat, Sandbox};

/// Causes of failure that are spelled out for one action.
const MAX_LISTED_CAUSES: usize = 5;
const MAX_LISTED_BATCHES: usize = 10;

type RunSummaryColumn = (&'static str, fn(&DispositionCounts, &CallTotals) -> u64);

pub(crate) struct RunSummary<'a> {
    pub(crate) workflow: &'a str,
    pub(crate) sandbox: Option<&'a Sandbox>,
    /// What a command needs to go on in the same way.
    pub(crate) flags: &'a str,
    pub(crate) report: &'a RunReport,
    /// By action.
    pub(crate) spent: &'a [CallTotals],
    /// Those that are still open.
    pub(crate) open_batches: &'a [Batch],
    /// It was interrupted, or a vendor stopped it.
    pub(crate) was_stopped_early: bool,
    pub(crate) elapsed: Duration,
    pub(crate) target: &'a Path,
}

impl Display for RunSummary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{}", self.table())?;
        if !self.report.failed_inputs.is_empty() {
            let text = failed_inputs::describe(&self.report.failed_inputs);
            writeln!(f, "{text}")?;
        }
        for action in &self.report.actions {
            write_failures(f, action)?;
            let warnings = action.warnings.iter().map(|(warning, records)| {
                format!("{}, {}: {warning}", action.node.name, pluralize(*records, "record"))
            });
            for warning in warnings.chain(action.outdated_lines()) {
                let label = style("warning:").for_stderr().yellow().bold();
                writeln!(f, "{label} {}", escape_controls(&warning))?;
            }
        }
        let fake: Vec<_> =
            self.report.actions.iter().filter(|action| action.has_fake_answers).collect();
        if !fake.is_empty() {
            let names: Vec<_> = fake.iter().map(|action| action.node.name.as_str()).collect();
            let label = style("FAKE answers:").for_stderr().yellow().bold();
            writeln!(f, "{label} no model was asked in {}", escape_controls(&names.join(", ")))?;
        }
        if let Some(sandbox) = self.sandbox {
            let [errors, broken, dropped] = sandbox.injected_faults.counts();
            writeln!(
                f,
                "Sandbox scenario {}: {}, {} and {} acted out.",
                escape_controls(&sandbox.scenario_label),
                pluralize(errors, "error"),
                pluralize(broken, "broken rule"),
                pluralize(dropped, "dropped batch result"),
            )?;
        }
        for batch in
            self.open_batches.iter().take(MAX_LISTED_BATCHES).filter(|_| self.awaits_batches())
        {
            let line = format!(
                "Waiting for batch {} of {}: {}, submitted {} ago",
                batch.name(),
                batch.action,
                pluralize(batch.request_count as u64, "request"),
                duration(batch.age().try_into().unwrap_or_default())
            );
            writeln!(f, "{}", escape_controls(&line))?;
        }
        writeln!(
            f,
            "{} in {}: {}.",
            self.status_text(),
            duration(self.elapsed),
            self.calls_text()
        )?;
        if self.report.actions.iter().any(|action| action.node.output_format != OutputFormat::None)
        {
            writeln!(f, "Output: {}", format::display_path(self.target))?;
        }
        self.write_next_commands(f)
    }
}

impl RunSummary<'_> {
    fn table(&self) -> String {
        let mut columns: Vec<RunSummaryColumn> = vec![
            ("in", |tally, _| tally.total()),
            ("ok", |tally, _| tally.success),
            ("failed", |tally, _| tally.failures()),
            ("filtered", |tally, _| tally.filtered),
            ("elsewhere", |tally, _| tally.sent_elsewhere),
            ("skipped", |tally, _| tally.skipped()),
            ("waiting", |tally, _| tally.waiting()),
            ("calls", |_, spent| spent.calls),
            ("tokens", |_, spent| spent.usage.input + spent.usage.output),
        ];
        let routed = self.report.sum(|tally| tally.sent_elsewhere) > 0;
        columns.retain(|(name, _)| routed || *name != "elsewhere");
        let paid = self.spent.iter().any(|spent| spent.cost > Usd::ZERO);
        let rows = self.report.actions.iter().map(|action| {
            let spent = &self.spent[action.node.id];
            let counts = columns.iter().map(|(_, count)| number(count(&action.counts, spent)));
            let cost = paid.then(|| spent.cost_text());
            [action.node.name.clone()].into_iter().chain(counts).chain(cost).collect()
        });
        let mut header: Vec<_> =
            ["action"].into_iter().chain(columns.iter().map(|c| c.0)).collect();
        header.extend(paid.then_some("cost"));
        format::table(&header, &rows.collect::<Vec<_>>())
    }

    fn awaits_batches(&self) -> bool {
        !self.open_batches.is_empty() && self.report.sum(|tally| tally.deferred) > 0
    }

    fn awaits_review(&self) -> bool {
        self.report.actions.iter().any(ActionReport::awaits_review)
    }

    fn status_text(&self) -> String {
        let failed =
            self.report.actions.iter().any(|action| action.status(false) == ActionStatus::Failed);
        let verdict = match (
            failed,
            self.was_stopped_early || self.report.is_unfinished(),
            self.report.sum(DispositionCounts::failures) + self.report.failed_inputs.len() as u64,
        ) {
            (true, ..) => style("Failed".to_owned()).red(),
            _ if !self.was_stopped_early && (self.awaits_batches() || self.awaits_review()) => {
                style("Paused".to_owned()).yellow()
            }
            (_, true, _) => style("Stopped".to_owned()).yellow(),
            (_, _, 0) => style("Finished".to_owned()).green(),
            (_, _, failures) => {
                style(format!("Finished with {}", pluralize(failures, "failure"))).yellow()
            }
        };
        verdict.for_stderr().bold().to_string()
    }

    fn calls_text(&self) -> String {
        let spent: CallTotals = self.spent.iter().copied().sum();
        let cost = match (spent.unpriced_calls, spent.cost) {
            (0, Usd::ZERO) => String::new(),
            (_, Usd::ZERO) => ", cost unknown".into(),
            _ => format!(", {}", spent.cost_text()),
        };
        match spent.calls {
            0 => "no new model answers".to_owned(),
            calls => format!(
                "{}, {} tokens in and {} out{cost}",
                pluralize(calls, "model call"),
                number(spent.usage.input),
                number(spent.usage.output),
            ),
        }
    }

    fn write_next_commands(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (workflow, flags) = (escape_controls(self.workflow), escape_controls(self.flags));
        let mut commands = Vec::new();
        if self.report.sum(DispositionCounts::failures) > 0 {
            commands.push((
                format!("agac dispositions -a {workflow} --quarantined"),
                "lists the failed records",
            ));
            commands.push((format!("agac retry -a {workflow}{flags}"), "tries them again"));
        }
        if !self.report.failed_inputs.is_empty() {
            commands
                .push((format!("agac status -a {workflow} --json"), "lists every failed input"));
        }
        if self.awaits_review() {
            commands.push(("agac ui".to_owned(), "shows the records that wait for a review"));
        }
        if self.report.is_unfinished() {
            commands.push((format!("agac run -a {workflow}{flags}"), "goes on from here"));
        } else if !self.report.failed_inputs.is_empty() {
            commands.push((format!("agac run -a {workflow}{flags}"), "reads the files again"));
        }
        if self.awaits_batches() {
            commands.push((
                format!("agac run -a {workflow}{flags} --wait"),
                "stays until the batches are done",
            ));
            commands.push((format!("agac batch status -a {workflow}"), "shows how far they are"));
        }
        let last = self.report.actions.iter().rfind(|action| action.counts.success > 0);
        if let Some(last) = last.filter(|_| commands.is_empty()) {
            let action = escape_controls(&last.node.name);
            commands
                .push((format!("agac records -w {workflow} -a {action}"), "prints the results"));
        }
        if let Some(sandbox) = self.sandbox {
            for (command, _) in &mut commands {
                let works = command.starts_with("agac run") || command.starts_with("agac retry");
                *command += " --sandbox";
                if let Some(chosen) = sandbox.scenario_argument.as_ref().filter(|_| works) {
                    *command += &format!(" --scenario {}", escape_controls(chosen));
                }
            }
        }
        let width = commands.iter().map(|(command, _)| command.chars().count()).max().unwrap_or(0);
        for (index, (command, purpose)) in commands.iter().enumerate() {
            let label = if index == 0 { "Next:" } else { "" };
            writeln!(f, "{label:7} {command:width$}  # {purpose}")?;
        }
        Ok(())
    }
}

fn write_failures(f: &mut Formatter<'_>, action: &ActionReport) -> fmt::Result {
    let total = action.counts.failures();
    if total == 0 {
        return Ok(());
    }
    let (name, records) = (escape_controls(&action.node.name), pluralize(total, "record"));
    let heading = match action.status(false) {
        ActionStatus::Failed if !action.has_only_failures() => {
            format!("{name} failed, as its settings demand when a record fails this way:")
        }
        ActionStatus::Failed if total > 1 => {
            format!("{name} failed on all its {records}, so it is probably misconfigured:")
        }
        _ => format!("{name} failed on {records}:"),
    };
    writeln!(f, "{}", style(heading).for_stderr().red())?;
    let mut causes: Vec<_> = action.causes.values().collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
    causes.truncate(MAX_LISTED_CAUSES);
    for cause in &causes {
        writeln!(f, "  {} × {}", number(cause.count), escape_controls(&cause.first_failure.cause))?;
        let example = if cause.count == 1 { "record" } else { "first: record" };
        writeln!(f, "      {example} {} of {}", cause.guid, escape_controls(&cause.file))?;
        for line in cause.first_failure.detail.iter().flat_map(|detail| detail.lines()) {
            writeln!(f, "      {}", escape_controls(line))?;
        }
        if let Some(hint) = &cause.first_failure.hint {
            writeln!(f, "      hint: {}", escape_controls(hint))?;
        }
    }
    match total - causes.iter().map(|cause| cause.count).sum::<u64>() {
        0 => writeln!(f),
        rest => writeln!(f, "  {} × other causes\n", number(rest)),
    }
}
