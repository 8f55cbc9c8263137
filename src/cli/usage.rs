//! `agac usage`

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::workflow::{self, StoredResults, WorkflowArg};
use super::{print, print_json, print_stderr};
use agac_base::diagnostic::quoted_list;
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_engine::output::format::{number, table};
use agac_llm::{CallTotals, TokenUsage, Usd};
use agac_store::sqlite::{SpendingGroup, StoreLocation, StoredInvocation};
use agac_workflow::config;

/// Show the tokens and the cost of the calls that were made
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac usage -a my_workflow --run last")]
pub(super) struct UsageArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Only one run: its number from --runs, or `last`
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// List the runs, with what each cost
    #[arg(long, conflicts_with = "run")]
    runs: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A line of the report: what its calls share, and what they came to.
type UsageRow = (Vec<Value>, CallTotals);

pub(super) fn run(args: UsageArgs) -> Result<ExitCode> {
    let (name, project) = (&args.workflow.name, workflow::find_project()?);
    let home = workflow::resolve_dir(&project, name)?;
    let stored = StoredResults::open_at(&StoreLocation::new(&home.io_dir, &home.name))?;
    let (mut spending, invocations) = (stored.store.spending()?, stored.store.invocations()?);
    if let Some(run) = args.run.as_deref().filter(|run| *run != stored.store.run_name()) {
        let named = invocations.iter().rfind(|it| run == "last" || run == it.id.to_string());
        let Some(StoredInvocation { id, .. }) = named else {
            bail!(
                UserError::not_found(format!("`{name}` has no run `{run}`"))
                    .with_hint(format!("`agac usage -a {name} --runs` lists them"))
            );
        };
        spending.retain(|(invocation, _)| invocation == id);
    }
    let prices = config::load_prices(&project, &home);
    let mut unpriced = BTreeSet::new();
    for (_, SpendingGroup { model, is_batched: batched, spent, .. }) in &mut spending {
        match prices.get(model) {
            _ if spent.unpriced_calls == 0 || spent.usage == TokenUsage::default() => {}
            Some(rates) => {
                (spent.cost, spent.unpriced_calls) = (rates.cost(spent.usage, *batched), 0)
            }
            None => drop(unpriced.insert(model.clone())),
        }
    }

    let (list, columns, lines): (_, &[_], _) = match args.runs {
        true => {
            ("runs", &["run", "command", "started", "ending"], rows_by_run(invocations, &spending))
        }
        false => {
            let columns = &["action", "kind", "vendor", "model", "run_mode"];
            ("usage", columns, rows_by_action(&stored, &spending))
        }
    };
    let total: CallTotals = lines.iter().map(|(_, spent)| *spent).sum();
    if args.json {
        let lines = lines.into_iter().map(|line| row_json(columns, line)).collect::<Vec<_>>();
        let total = row_json(&[], (Vec::new(), total));
        return print_json(&json!({"workflow": name, list: lines, "total": total}));
    }
    if lines.is_empty() {
        print_stderr("No model call was answered.\n");
        return Ok(ExitCode::SUCCESS);
    }
    let code = print(format_table(columns, lines, total))?;
    if !unpriced.is_empty() {
        let models = quoted_list(unpriced.iter().map(String::as_str));
        print_stderr(format_args!(
            "No price is known for {}. Add it under `prices` in agent_actions.yml.\n",
            escape_controls(&models)
        ));
    }
    Ok(code)
}

/// In the workflow's order. Actions that it no longer has come last.
fn rows_by_action(stored: &StoredResults, spending: &[(i64, SpendingGroup)]) -> Vec<UsageRow> {
    let mut sums = BTreeMap::<_, CallTotals>::new();
    for (_, SpendingGroup { action, purpose, vendor, model, is_batched: batched, spent }) in
        spending
    {
        let place = stored.graph.find(action).map_or(usize::MAX, |node| node.id);
        *sums.entry((place, action, purpose, vendor, model, batched)).or_default() += *spent;
    }
    let lines = sums.into_iter().map(|((_, action, purpose, vendor, model, batched), spent)| {
        let mode = if *batched { "batch" } else { "online" };
        ([action, purpose.name(), vendor, model, mode].map(Value::from).into(), spent)
    });
    lines.collect()
}

fn rows_by_run(
    invocations: Vec<StoredInvocation>,
    spending: &[(i64, SpendingGroup)],
) -> Vec<UsageRow> {
    let lines = invocations.into_iter().map(
        |StoredInvocation { id, command, started_at, status: ending, .. }| {
            let own = spending.iter().filter(|(invocation, _)| *invocation == id);
            let started = started_at.split_once('.').map(|(seconds, _)| format!("{seconds}Z"));
            let labels = vec![
                id.into(),
                command.into(),
                started.unwrap_or(started_at).into(),
                ending.into(),
            ];
            (labels, own.map(|(_, spending)| spending.spent).sum())
        },
    );
    lines.collect()
}

fn row_json(columns: &[&str], (labels, spent): UsageRow) -> Value {
    let TokenUsage { input, output, cache_read, cache_write, .. } = spent.usage;
    let figures = [
        ("calls", spent.calls.into()),
        ("input_tokens", input.into()),
        ("output_tokens", output.into()),
        ("cache_read_input_tokens", cache_read.into()),
        ("cache_creation_input_tokens", cache_write.into()),
        ("estimated_cost", spent.known_cost().map(Usd::dollars).into()),
    ];
    columns.iter().copied().zip(labels).chain(figures).collect()
}

fn format_table(columns: &[&str], lines: Vec<UsageRow>, total: CallTotals) -> String {
    let cached = total.usage.cache_read + total.usage.cache_write > 0;
    let figures =
        &["calls", "input", "output", "cache read", "cache write"][..if cached { 5 } else { 3 }];
    let mut sum = vec![Value::from(""); columns.len()];
    sum[0] = "total".into();
    let rows = lines.into_iter().chain([(sum, total)]).map(|(labels, spent)| {
        let labels = labels.into_iter().map(|label| match label {
            Value::String(text) => text,
            Value::Null => "-".into(),
            other => other.to_string(),
        });
        let TokenUsage { input, output, cache_read, cache_write, .. } = spent.usage;
        let counts = [spent.calls, input, output, cache_read, cache_write].map(number);
        labels.chain(counts.into_iter().take(figures.len())).chain([spent.cost_text()]).collect()
    });
    table(&[columns, figures, &["cost"]].concat(), &rows.collect::<Vec<_>>())
}
