//! `agac plan`

use std::process::ExitCode;

use anyhow::Result;

use super::choice::RunSelectionArgs;
use super::workflow::{self, UserCodeArgs, WorkflowArg};
use super::{interrupt, print, print_json};
use crate::terminal::ProgressReporter;
use agac_engine::output::format::{number, pluralize, table};
use agac_engine::output::{ActionForecast, CostEstimate, Forecast, ForecastCollector};
use agac_engine::runner::{RunStatus, dry_run};
use agac_engine::scheduler::EngineSettings;
use agac_llm::Usd;

/// Show what a run would do and cost, and spend nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  agac plan -a my_workflow\n  agac plan -a my_workflow --fresh --json"
)]
pub(super) struct PlanArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    #[command(flatten)]
    tools: UserCodeArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: RunSelectionArgs,
}

pub(super) fn run(args: PlanArgs) -> Result<ExitCode> {
    let plan = workflow::compile_plan(&args.workflow.name, &args.tools.compile_options())?;
    let (settings, redo) = args.choice.resolve(&plan, EngineSettings::default())?;
    let foresight = ForecastCollector::new(&plan);
    let events = foresight.event_sink(ProgressReporter::new(&plan, true).event_sink());
    let interrupt = interrupt::listen(events.clone())?;
    let Some((report, history)) =
        dry_run(workflow::context()?, &plan, &settings, &redo, events, interrupt)?
    else {
        return Ok(ExitCode::from(RunStatus::Interrupted as u8));
    };
    let forecast = foresight.build_forecast(&plan, &report, &history);
    if args.json { print_json(&forecast) } else { print(format_forecast(&forecast)) }
}

fn format_forecast(Forecast { workflow, actions, total }: &Forecast) -> String {
    let header = ["action", "reused", "to run", "calls", "tokens in", "tokens out", "cost", "why"];
    let rows = actions.iter().map(|action| {
        let CostEstimate { calls, input_tokens, output_tokens, .. } = action.estimate;
        let counts = [action.reused, action.to_run, calls, input_tokens, output_tokens].map(number);
        [action.action.clone()]
            .into_iter()
            .chain(counts)
            .chain([format_cost(&action.estimate), format_reasons(action)])
    });
    let mut text = table(&header, &rows.map(Iterator::collect).collect::<Vec<_>>()) + "\n";
    if total.calls == 0 {
        text += &format!("A run of {workflow} would call no model.\n");
    } else {
        text += &format!(
            "Estimate: {}, {} tokens in and {} out, cost {}.\n",
            pluralize(total.calls, "model call"),
            number(total.input_tokens),
            number(total.output_tokens),
            format_cost(total),
        );
    }
    let guessed = actions.iter().filter(|action| action.basis == Some("a guess"));
    let guessed: Vec<_> = guessed.map(|action| action.action.as_str()).collect();
    if !guessed.is_empty() {
        text += &format!(
            "There is no earlier call of {} to go by; `agac run -a {workflow} --record-limit 5` \
             gives one.\n",
            guessed.join(", ")
        );
    }
    if total.cost.is_none() {
        text += "A model has no known price; add it under `prices` in agent_actions.yml.\n";
    }
    agac_base::text::escape_controls(&text).into_owned()
}

fn format_cost(bill: &CostEstimate) -> String {
    bill.cost.map_or("unknown".into(), |dollars| Usd::from_dollars(dollars).to_string())
}

fn format_reasons(action: &ActionForecast) -> String {
    let why = &action.reasons;
    let parts = [
        (why.new, "new"),
        (why.edited, "action edited"),
        (why.input_changed, "input changed"),
        (why.outdated, "outdated"),
        (why.requested, "to be redone"),
        (why.unfinished, "unfinished"),
        (why.answers_stored, "answered before"),
        (why.after_others, "depend on work above"),
        (action.failed, "failed, left for retry"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    parts.map(|(count, what)| format!("{} {what}", number(*count))).collect::<Vec<_>>().join(", ")
}
