//! `agac expect`

use std::fmt::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::workflow::{self, Agent, Present, Stored};
use super::{print, print_json, tell};
use crate::checks::{Rule, RuleScore, Score, Verdict};
use crate::compile::{self, Options};
use crate::error::UserError;
use crate::output::failed_inputs;
use crate::output::format::{count, number, table};
use crate::plan::{Action, Expect, Plan};
use crate::pyjson;
use crate::record::{State, Step};
use crate::text::{clipped, printable};

/// Show the rules that outputs must meet, and how they fared
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac expect report -a my_workflow --fail-under 95")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the rules that a run would apply
    #[command(after_help = "Example:\n  agac expect list -a my_workflow")]
    List(Choice),
    /// Count the stored verdicts, by action and by rule
    #[command(after_help = "Example:\n  agac expect report -a my_workflow --fail-under 95")]
    Report {
        #[command(flatten)]
        choice: Choice,
        /// Exit 1 if less than this share of an action's records passed
        #[arg(long, value_name = "PERCENT", value_parser = percentage)]
        fail_under: Option<f64>,
    },
}

#[derive(clap::Args)]
struct Choice {
    #[command(flatten)]
    workflow: Agent,
    /// Only this action
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|n| (0.0..=100.0).contains(n)).ok_or("give a number from 0 to 100")
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::List(choice) => list(&choice),
        Command::Report { choice, fail_under } => report(&choice, fail_under),
    }
}

impl Choice {
    /// The chosen actions that have an `expect` block.
    fn checked<'a>(&self, plan: &'a Plan) -> Result<Vec<(&'a Action, &'a Expect)>> {
        if let Some(name) =
            self.action.as_ref().filter(|n| plan.actions.iter().all(|a| a.name != **n))
        {
            let names: Vec<_> = plan.actions.iter().map(|action| action.name.as_str()).collect();
            bail!(
                UserError::not_found(format!("there is no action `{name}`"))
                    .with_hint(format!("name one of {}", names.join(", ")))
            );
        }
        let chosen = plan.actions.iter().filter(|action| self.takes(&action.name));
        Ok(chosen.filter_map(|action| Some((action, action.checks.expect.as_ref()?))).collect())
    }

    fn takes(&self, action: &str) -> bool {
        self.action.as_ref().is_none_or(|only| only == action)
    }

    fn print(&self, json: Value, sections: Vec<String>, otherwise: &str) -> Result<ExitCode> {
        if self.json {
            return print_json(&json!({"workflow": self.workflow.name, "actions": json}));
        }
        if sections.is_empty() {
            tell(otherwise);
        }
        print(sections.join("\n"))
    }
}

fn list(choice: &Choice) -> Result<ExitCode> {
    let plan = workflow::plan(&choice.workflow.name, &Options::default())?;
    let actions = choice.checked(&plan)?;
    let json = actions.iter().map(|(action, expect)| {
        let rules = expect.rules.iter().map(|(rule, _)| {
            let Rule { id, kind, selector, severity, params, hint, .. } = rule;
            json!({
                "id": id, "type": kind, "field": selector.written(),
                "severity": severity, "params": params, "hint": hint,
            })
        });
        json!({
            "action": action.name, "suite": expect.suite, "repair": expect.mode(),
            "executes": true, "inert_because": null, "rules": rules.collect::<Value>(),
        })
    });
    let sections = actions.iter().map(|(action, expect)| {
        let heading = format!("{} (repair: {})", printable(&action.name), expect.mode());
        if expect.rules.is_empty() {
            return format!("{heading}: no rules; replies must fit the schema\n");
        }
        let rows = expect.rules.iter().map(|(rule, _)| {
            let params =
                rule.params.iter().map(|(k, value)| format!("{k}={}", pyjson::spaced(value)));
            let params = clipped(&params.collect::<Vec<_>>().join(", "), 80).into_owned();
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
struct Standing {
    action: String,
    score: Score,
    /// Records that a run has yet to finish.
    waiting: u64,
    /// Whether any record came to it, or was filtered on the way.
    reached: bool,
}

fn report(choice: &Choice, fail_under: Option<f64>) -> Result<ExitCode> {
    let name = &choice.workflow.name;
    let location = workflow::location(name)?;
    // Stored verdicts stay readable while the workflow's files are broken.
    let (stored, Present { plan, doubt }) = if location.exists() {
        let (stored, present) = Stored::compared(name)?;
        (Some(stored), present)
    } else {
        let plan = compile::compile(&workflow::project()?, name, &Options::default()).plan;
        (None, Present { plan: plan.map(Arc::new), doubt: None })
    };
    let names: Vec<_> = match (&plan, &stored) {
        (Some(plan), _) => choice.checked(plan)?.iter().map(|(a, _)| a.name.as_str()).collect(),
        (None, Some(stored)) => {
            choice.action.as_ref().map(|name| stored.graph.find(name)).transpose()?;
            let names = stored.graph.nodes.iter().map(|node| node.name.as_str());
            names.filter(|name| choice.takes(name)).collect()
        }
        (None, None) => Vec::new(),
    };
    let standing = |name: &&str| Standing { action: (*name).to_owned(), ..Standing::default() };
    let mut standings: Vec<_> = names.iter().map(standing).collect();
    if let Some(stored) = &stored {
        add_up(stored, &mut standings)?;
    }
    standings.retain(|standing| plan.is_some() || standing.score.records > 0);

    let shown = standings.iter().filter(|standing| standing.score.total() + standing.waiting > 0);
    let otherwise = "No verdicts are stored. A run writes them for each action with `expect`.\n";
    choice.print(shown.clone().map(as_json).collect(), shown.map(section).collect(), otherwise)?;
    if let Some(bar) = fail_under {
        if let Some(doubt) = doubt {
            bail!(
                UserError::conflict(format!(
                    "--fail-under cannot tell whether the verdicts are current, as {doubt}"
                ))
                .with_hint("use the files and the variables that the run had, or run it again")
            );
        }
        gate(&standings, bar)?;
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

fn add_up(Stored { store, graph }: &Stored, standings: &mut [Standing]) -> Result<()> {
    let nodes = standings.iter().map(|standing| {
        let node = graph.find(&standing.action).ok()?;
        Some((node, graph.with_ancestors([node.id])))
    });
    let nodes: Vec<_> = nodes.collect();
    for family in store.outline(graph)? {
        let family = family?;
        for (standing, node) in standings.iter_mut().zip(&nodes) {
            let Some((node, is_above)) = node else { continue };
            standing.reached = true;
            // A record that an outdated guard filtered above may yet arrive.
            let above = graph.nodes.iter().filter(|other| is_above[other.id]);
            let waiting = above.map(|other| count_waiting(family.steps(other))).max();
            standing.waiting += waiting.unwrap_or(0) as u64;
            for record in family.records(node).filter(|record| record.outdated().is_none()) {
                match &record.state {
                    State::Processed(_) => standing.score.add(Verdict::of_output(record.value())),
                    State::Failed(_) => {
                        let noted = record
                            .task
                            .as_ref()
                            .and_then(|task| task.notes.failed_verdict.as_ref());
                        standing.score.add(noted.and_then(|data| Verdict::of_output(data.value())));
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}

fn count_waiting(steps: &[Step]) -> usize {
    let dispositions = steps.iter().filter_map(Step::disposition);
    dispositions.filter(|disposition| disposition.is_waiting()).count()
}

fn gate(standings: &[Standing], bar: f64) -> Result<()> {
    if standings.is_empty() {
        bail!(
            UserError::invalid("--fail-under has nothing to test")
                .with_hint("give an action an `expect` block, and run it")
        );
    }
    let mut faults = String::new();
    for Standing { action, score, waiting, reached } in standings {
        if !reached {
            write!(faults, "\n  {action}: it has not run")?;
        } else if *waiting > 0 {
            write!(
                faults,
                "\n  {action}: the run has {} left, unfinished or outdated",
                count(*waiting, "record")
            )?;
        } else if !score.reaches(bar) {
            write!(faults, "\n  {action}: {}", passed(score))?;
        }
    }
    if !faults.is_empty() {
        bail!("--fail-under {bar} was missed{faults}");
    }
    Ok(())
}

fn as_json(Standing { action, score, .. }: &Standing) -> Value {
    let rules = score.rules().into_iter().map(|rule| {
        let RuleScore { id, kind, severity, passed, failed, skipped } = rule;
        json!({
            "id": id, "type": kind, "severity": severity,
            "passed": passed, "failed": failed, "skipped": skipped, "pass_rate": rule.pass_rate(),
        })
    });
    json!({
        "action": action, "records": score.records, "records_passed": score.passed,
        "records_total": score.total(), "unverified": score.unverified,
        "pass_rate": score.pass_rate(), "rules": rules.collect::<Value>(),
    })
}

fn section(Standing { action, score, waiting, .. }: &Standing) -> String {
    let mut text = format!("{}: {}", printable(action), passed(score));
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
        names.into_iter().chain(counts).chain([percent(*passed, passed + failed)]).collect()
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        text += &table(&["Rule", "Type", "Severity", "Passed", "Failed", "Skipped", "Rate"], &rows);
    }
    text
}

fn passed(score: &Score) -> String {
    let (passed, total) = (score.passed, score.total());
    format!("{} of {} passed ({})", number(passed), count(total, "record"), percent(passed, total))
}

/// Rounded down, so that a rate never reads as reaching a bar that it misses.
fn percent(part: u64, whole: u64) -> String {
    match (part * 1000).checked_div(whole) {
        Some(tenths) => format!("{}.{}%", tenths / 10, tenths % 10),
        None => "-".into(),
    }
}
