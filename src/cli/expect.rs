//! `agac expect`

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::workflow::{self, CurrentWorkflow, StoredResults, WorkflowArg};
use super::{print, print_json, print_stderr};
use agac_base::error::UserError;
use agac_base::pyjson;
use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::output::failed_inputs;
use agac_engine::output::format::{number, pluralize, table};
use agac_lang::checks::{ExpectRule, RuleScore, Verdict, VerdictCounts};
use agac_store::record::{RecordState, RecordStep};
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::plan::{Action, Expectations, Plan};

/// Show the rules that outputs must meet, and how they fared
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac expect report -a my_workflow --fail-under 95")]
pub(super) struct ExpectArgs {
    #[command(subcommand)]
    command: ExpectCommand,
}

#[derive(clap::Subcommand)]
enum ExpectCommand {
    /// List the rules that a run would apply
    #[command(after_help = "Example:\n  agac expect list -a my_workflow")]
    List(ExpectFilterArgs),
    /// Count the stored verdicts, by action and by rule
    #[command(after_help = "Example:\n  agac expect report -a my_workflow --fail-under 95")]
    Report {
        #[command(flatten)]
        choice: ExpectFilterArgs,
        /// Exit 1 if less than this share of an action's records passed
        #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
        fail_under: Option<f64>,
    },
}

#[derive(clap::Args)]
struct ExpectFilterArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|n| (0.0..=100.0).contains(n)).ok_or("give a number from 0 to 100")
}

pub(super) fn run(args: ExpectArgs) -> Result<ExitCode> {
    match args.command {
        ExpectCommand::List(choice) => print_rules(&choice),
        ExpectCommand::Report { choice, fail_under } => print_report(&choice, fail_under),
    }
}

impl ExpectFilterArgs {
    /// The chosen actions that have an `expect` block.
    fn actions_with_expect<'a>(
        &self,
        plan: &'a Plan,
    ) -> Result<Vec<(&'a Action, &'a Expectations)>> {
        if let Some(name) =
            self.action.as_ref().filter(|n| plan.actions.iter().all(|a| a.name != **n))
        {
            let names: Vec<_> = plan.actions.iter().map(|action| action.name.as_str()).collect();
            bail!(
                UserError::not_found(format!("there is no action `{name}`"))
                    .with_hint(format!("name one of {}", names.join(", ")))
            );
        }
        let chosen = plan.actions.iter().filter(|action| self.includes_action(&action.name));
        Ok(chosen.filter_map(|action| Some((action, action.checks.expect.as_ref()?))).collect())
    }

    fn includes_action(&self, action: &str) -> bool {
        self.action.as_ref().is_none_or(|only| only == action)
    }

    fn print(&self, json: Value, sections: Vec<String>, otherwise: &str) -> Result<ExitCode> {
        if self.json {
            return print_json(&json!({"workflow": self.workflow.name, "actions": json}));
        }
        if sections.is_empty() {
            print_stderr(otherwise);
        }
        print(sections.join("\n"))
    }
}

fn print_rules(choice: &ExpectFilterArgs) -> Result<ExitCode> {
    let plan = workflow::compile_plan(&choice.workflow.name, &CompileOptions::default())?;
    let actions = choice.actions_with_expect(&plan)?;
    let json = actions.iter().map(|(action, expect)| {
        let rules = expect.rules.iter().map(|(rule, _)| {
            let ExpectRule { id, kind, selector, severity, params, hint, .. } = rule;
            json!({
                "id": id, "type": kind, "field": selector.to_json(),
                "severity": severity, "params": params, "hint": hint,
            })
        });
        json!({
            "action": action.name, "suite": expect.suite, "repair": expect.repair_mode(),
            "executes": true, "inert_because": null, "rules": rules.collect::<Value>(),
        })
    });
    let sections = actions.iter().map(|(action, expect)| {
        let heading =
            format!("{} (repair: {})", escape_controls(&action.name), expect.repair_mode());
        if expect.rules.is_empty() {
            return format!("{heading}: no rules; replies must fit the schema\n");
        }
        let rows = expect.rules.iter().map(|(rule, _)| {
            let params = rule
                .params
                .iter()
                .map(|(k, value)| format!("{k}={}", pyjson::to_spaced_json(value)));
            let params = truncate_chars(&params.collect::<Vec<_>>().join(", "), 80).into_owned();
            let (field, severity) = (rule.selector.to_string(), rule.severity.name().into());
            vec![rule.id.clone(), rule.kind.clone(), field, severity, params]
        });
        let header = ["Rule", "Type", "Field", "Severity", "Params"];
        format!("{heading}\n{}", table(&header, &rows.collect::<Vec<_>>()))
    });
    choice.print(json.collect(), sections.collect(), "There is no `expect` block.\n")
}

/// How an action stands.
#[derive(Default)]
struct ActionScore {
    action: String,
    score: VerdictCounts,
    /// Records that a run has yet to finish.
    waiting: u64,
    /// Whether any record came to it, or was filtered on the way.
    is_reached: bool,
}

fn print_report(choice: &ExpectFilterArgs, fail_under: Option<f64>) -> Result<ExitCode> {
    let name = &choice.workflow.name;
    let location = workflow::store_location(name)?;
    // Stored verdicts stay readable while the workflow's files are broken.
    let (stored, CurrentWorkflow { plan, outdated_warning: doubt }) = if location.exists() {
        let (stored, present) = StoredResults::open_and_compare(name)?;
        (Some(stored), present)
    } else {
        let plan =
            compile::compile(&workflow::find_project()?, name, &CompileOptions::default()).plan;
        (None, CurrentWorkflow { plan: plan, outdated_warning: None })
    };
    let names: Vec<_> = match (&plan, &stored) {
        (Some(plan), _) => {
            choice.actions_with_expect(plan)?.iter().map(|(a, _)| a.name.as_str()).collect()
        }
        (None, Some(stored)) => {
            choice.action.as_ref().map(|name| stored.graph.find(name)).transpose()?;
            let names = stored.graph.nodes.iter().map(|node| node.name.as_str());
            names.filter(|name| choice.includes_action(name)).collect()
        }
        (None, None) => Vec::new(),
    };
    let standing =
        |name: &&str| ActionScore { action: (*name).to_owned(), ..ActionScore::default() };
    let mut standings: Vec<_> = names.iter().map(standing).collect();
    if let Some(stored) = &stored {
        add_stored_verdicts(stored, &mut standings)?;
    }
    standings.retain(|standing| plan.is_some() || standing.score.verified > 0);

    let shown = standings.iter().filter(|standing| standing.score.total() + standing.waiting > 0);
    let otherwise = "No verdicts are stored. A run writes them for each action with `expect`.\n";
    choice.print(
        shown.clone().map(score_json).collect(),
        shown.map(format_section).collect(),
        otherwise,
    )?;
    if let Some(bar) = fail_under {
        if let Some(doubt) = doubt {
            bail!(
                UserError::conflict(format!(
                    "--fail-under cannot tell whether the verdicts are current, as {doubt}"
                ))
                .with_hint("use the files and the variables that the run had, or run it again")
            );
        }
        check_fail_under(&standings, bar)?;
        let failed = stored.map(|stored| stored.store.failed_inputs()).transpose()?;
        if let Some(failed) = failed.filter(|failed| !failed.is_empty()) {
            bail!(
                "--fail-under {bar} was missed, as {}",
                failed_inputs::describe(&failed).trim_end()
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn add_stored_verdicts(
    StoredResults { store, graph }: &StoredResults,
    standings: &mut [ActionScore],
) -> Result<()> {
    let nodes = standings.iter().map(|standing| {
        let node = graph.find(&standing.action).ok()?;
        Some((node, graph.with_ancestors([node.id])))
    });
    let nodes: Vec<_> = nodes.collect();
    for family in store.resolved_row_trees_without_source(graph)? {
        let family = family?;
        for (standing, node) in standings.iter_mut().zip(&nodes) {
            let Some((node, is_above)) = node else { continue };
            standing.is_reached = true;
            // A record that an outdated guard filtered above may yet arrive.
            let above = graph.nodes.iter().filter(|other| is_above[other.id]);
            let waiting = above.map(|other| count_waiting(family.steps(other))).max();
            standing.waiting += waiting.unwrap_or(0) as u64;
            for record in family.records(node).filter(|record| record.outdated_reason().is_none()) {
                match &record.state {
                    RecordState::Processed(_) => {
                        standing.score.add(Verdict::from_output(record.value()))
                    }
                    RecordState::Failed(_) => {
                        let noted = record
                            .task
                            .as_ref()
                            .and_then(|task| task.notes.failed_verdict.as_ref());
                        standing
                            .score
                            .add(noted.and_then(|data| Verdict::from_output(data.value())));
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}

fn count_waiting(steps: &[RecordStep]) -> usize {
    let dispositions = steps.iter().filter_map(RecordStep::disposition);
    dispositions.filter(|disposition| disposition.is_waiting()).count()
}

fn check_fail_under(standings: &[ActionScore], bar: f64) -> Result<()> {
    if standings.is_empty() {
        bail!(
            UserError::invalid("--fail-under has nothing to test")
                .with_hint("give an action an `expect` block, and run it")
        );
    }
    let mut faults = String::new();
    for ActionScore { action, score, waiting, is_reached: reached } in standings {
        if !reached {
            write!(faults, "\n  {action}: it has not run")?;
        } else if *waiting > 0 {
            write!(
                faults,
                "\n  {action}: the run has {} left, unfinished or outdated",
                pluralize(*waiting, "record")
            )?;
        } else if !score.meets_threshold(bar) {
            write!(faults, "\n  {action}: {}", format_pass_rate(score))?;
        }
    }
    if !faults.is_empty() {
        bail!("--fail-under {bar} was missed{faults}");
    }
    Ok(())
}

fn score_json(ActionScore { action, score, .. }: &ActionScore) -> Value {
    let rules = score.rules().into_iter().map(|rule| {
        let RuleScore { id, kind, severity, passed, failed, skipped } = rule;
        json!({
            "id": id, "type": kind, "severity": severity,
            "passed": passed, "failed": failed, "skipped": skipped, "pass_rate": rule.pass_rate(),
        })
    });
    json!({
        "action": action, "records": score.verified, "records_passed": score.passed,
        "records_total": score.total(), "unverified": score.unverified,
        "pass_rate": score.pass_rate(), "rules": rules.collect::<Value>(),
    })
}

fn format_section(ActionScore { action, score, waiting, .. }: &ActionScore) -> String {
    let mut text = format!("{}: {}", escape_controls(action), format_pass_rate(score));
    for (records, what) in [(score.unverified, "with no verdict"), (*waiting, "more still to run")]
    {
        if records > 0 {
            text += &format!(", {} {what}", number(records));
        }
    }
    text.push('\n');
    let rows = score.rules().into_iter().map(|rule| {
        let RuleScore { id, kind, severity, passed, failed, skipped } = rule;
        let names = [id.clone(), kind.clone(), severity.name().to_owned()];
        let counts = [*passed, *failed, *skipped].map(number);
        names.into_iter().chain(counts).chain([format_percent(*passed, passed + failed)]).collect()
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        text += &table(&["Rule", "Type", "Severity", "Passed", "Failed", "Skipped", "Rate"], &rows);
    }
    text
}

fn format_pass_rate(score: &VerdictCounts) -> String {
    let (passed, total) = (score.passed, score.total());
    format!(
        "{} of {} passed ({})",
        number(passed),
        pluralize(total, "record"),
        format_percent(passed, total)
    )
}

/// Rounded down, so that a rate never reads as reaching a bar that it misses.
fn format_percent(part: u64, whole: u64) -> String {
    match (part * 1000).checked_div(whole) {
        Some(tenths) => format!("{}.{}%", tenths / 10, tenths % 10),
        None => "-".into(),
    }
}
