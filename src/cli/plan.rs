//! `agac plan`

use std::process::ExitCode;

use anyhow::Result;

use super::choice::Choice;
use super::workflow::{self, Agent, Tools};
use super::{interrupt, print, print_json};
use crate::engine::Settings;
use crate::output::format::{count, number, table};
use crate::output::{ActionForecast, Bill, Forecast, Foresight, Progress};
use crate::runner::{Ending, rehearse};
use crate::vendors::Usd;

/// Show what a run would do and cost, and spend nothing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  agac plan -a my_workflow\n  agac plan -a my_workflow --fresh --json"
)]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
    #[command(flatten)]
    tools: Tools,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: Choice,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let plan = workflow::plan(&args.workflow.name, &args.tools.options())?;
    let (settings, redo) = args.choice.resolve(&plan, Settings::default())?;
    let foresight = Foresight::new(&plan);
    let events = foresight.events(Progress::new(&plan, true).events());
    let interrupt = interrupt::listen(events.clone())?;
    let Some((report, history)) =
        rehearse(workflow::context()?, &plan, &settings, &redo, events, interrupt)?
    else {
        return Ok(ExitCode::from(Ending::Interrupted as u8));
    };
    let forecast = foresight.conclude(&plan, &report, &history);
    if args.json { print_json(&forecast) } else { print(text(&forecast)) }
}

fn text(Forecast { workflow, actions, total }: &Forecast) -> String {
    let header = ["action", "reused", "to run", "calls", "tokens in", "tokens out", "cost", "why"];
    let rows = actions.iter().map(|action| {
        let Bill { calls, input_tokens, output_tokens, .. } = action.bill;
        let counts = [action.reused, action.to_run, calls, input_tokens, output_tokens].map(number);
        [action.action.clone()].into_iter().chain(counts).chain([cost(&action.bill), why(action)])
    });
    let mut text = table(&header, &rows.map(Iterator::collect).collect::<Vec<_>>()) + "\n";
    if total.calls == 0 {
        text += &format!("A run of {workflow} would call no model.\n");
    } else {
        text += &format!(
            "Estimate: {}, {} tokens in and {} out, cost {}.\n",
            count(total.calls, "model call"),
            number(total.input_tokens),
            number(total.output_tokens),
            cost(total),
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
    crate::text::printable(&text).into_owned()
}

fn cost(bill: &Bill) -> String {
    bill.cost.map_or("unknown".into(), |dollars| Usd::from_dollars(dollars).to_string())
}

fn why(action: &ActionForecast) -> String {
    let why = &action.why;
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
