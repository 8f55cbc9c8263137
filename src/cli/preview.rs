//! `agac preview`: a first look at what is stored.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use indexmap::IndexSet;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::args::parse_workflow_name;
use super::print::{buffered_stdout, print, print_json, print_notice, print_stderr};
use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::api::results::{DEFAULT_PAGE_SIZE, StoredResults, not_run_note};
use agac_engine::api::{ApiNotice, ProjectApi};
use agac_engine::output::RunReport;
use agac_engine::output::describe::labelled_lines;
use agac_engine::output::format::{self, number, pluralize, table, write_json_array};
use agac_store::record::Record;
use agac_store::sqlite::StoreLocation;

const MAX_COLUMNS: usize = 6;
/// The characters that a table's fields share.
const TABLE_WIDTH: usize = 120;

/// Show a page of an action's records, or the actions that have any
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac preview -w my_workflow
  agac preview -w my_workflow -a draft_reply -n 5")]
pub(super) struct PreviewArgs {
    /// The workflow
    #[arg(short, long, value_parser = parse_workflow_name)]
    workflow: String,
    /// The action [default: list those with records]
    #[arg(short = 'a', long, visible_short_alias = 'A')]
    action: Option<String>,
    /// Most records to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = DEFAULT_PAGE_SIZE)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    limit: usize,
    /// Records to pass over first
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    /// How to print
    #[arg(short, long, default_value = "table", ignore_case = true)]
    format: PreviewFormat,
    /// Show the store's size and counts instead
    #[arg(long)]
    stats: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PreviewFormat {
    /// The action's own fields, cut short
    Table,
    /// Whole records, indented
    Json,
    /// Whole records, as JSON on one line
    Raw,
}

impl PreviewFormat {
    fn print(self, text: &str, json: &Value) -> Result<ExitCode> {
        match self {
            Self::Table => print(escape_controls(text)),
            Self::Json => print_json(json),
            Self::Raw => print(format_args!("{json}\n")),
        }
    }
}

pub(super) fn run(args: PreviewArgs, api: &ProjectApi) -> Result<ExitCode> {
    let name = &args.workflow;
    let location = api.store_location(name)?;
    if !location.exists() {
        print_notice(ApiNotice::Note(not_run_note(name)));
        return args.format.print("", &if args.stats { json!({}) } else { json!([]) });
    }
    let stored = api.results(name)?;
    match &args.action {
        Some(action) if !args.stats => print_page(&args, &stored, action),
        _ => print_overview(&args, &stored, &location),
    }
}

fn print_overview(
    args: &PreviewArgs,
    StoredResults { store, graph }: &StoredResults,
    at: &StoreLocation,
) -> Result<ExitCode> {
    let only = args.action.as_deref().map(|name| graph.find(name)).transpose()?;
    let mut actions = RunReport::load(store, graph)?.actions;
    actions.retain(|it| only.map_or(it.records > 0, |only| only.id == it.node.id));
    let rows: Vec<_> =
        actions.iter().map(|it| vec![it.node.name.clone(), number(it.records)]).collect();
    let listing = table(&["action", "records"], &rows);
    let actions: Value =
        actions.iter().map(|it| json!({"action": it.node.name, "records": it.records})).collect();
    if !args.stats {
        return args.format.print(&listing, &actions);
    }
    let (path, bytes, held) = (format::display_path(at.file()), at.bytes(), store.counts()?);
    let (inputs, files) = (store.row_count()?, store.file_names()?.len() as u64);
    let facts = [
        ("store", format!("{path}, {}", HumanBytes(bytes))),
        ("input", format!("{} in {}", pluralize(inputs, "row"), pluralize(files, "file"))),
        ("holds", held.to_string()),
    ];
    let json = json!({
        "store": path,
        "bytes": bytes,
        "input_rows": inputs,
        "input_files": files,
        "held": held,
        "actions": actions,
    });
    args.format.print(&format!("{}\n{listing}", labelled_lines(0, &facts)), &json)
}

fn print_page(args: &PreviewArgs, results: &StoredResults, action: &str) -> Result<ExitCode> {
    let page = results.page(action, args.offset, args.limit)?;
    match args.format {
        PreviewFormat::Json => {
            write_json_array(buffered_stdout(), page.envelopes().into_iter().map(Ok))?;
        }
        PreviewFormat::Raw => {
            print(serde_json::to_string(&page.envelopes())? + "\n")?;
        }
        PreviewFormat::Table if page.records.is_empty() => {
            print_stderr(format_args!("`{action}` has {}.\n", pluralize(page.skipped, "record")));
        }
        PreviewFormat::Table => print_table(&page.records, args.offset)?,
    }
    if let Some(note) = page.next_page_note() {
        print_notice(ApiNotice::Note(note));
    }
    Ok(ExitCode::SUCCESS)
}

fn print_table(records: &[Arc<Record>], offset: usize) -> Result<()> {
    let objects = records.iter().filter_map(|record| record.value().as_object());
    let names: IndexSet<_> = objects.flat_map(|fields| fields.keys()).collect();
    let shown: Vec<_> = names.iter().take(MAX_COLUMNS).collect();
    let has_notes = records.iter().any(|record| record.output().is_none());
    let width = TABLE_WIDTH / (shown.len() + usize::from(has_notes)).max(1);
    let cell = |text: &str| {
        let start = truncate_chars(text.trim_start(), TABLE_WIDTH * 4);
        truncate_chars(&start.split_whitespace().collect::<Vec<_>>().join(" "), width).into_owned()
    };
    let row = |(index, record): (usize, &Arc<Record>)| {
        let id = record.identity.guid.to_string()[..8].to_owned();
        let fields = shown.iter().map(|name| match record.value().get(name.as_str()) {
            Some(Value::String(text)) => cell(text),
            value => cell(&value.map(Value::to_string).unwrap_or_default()),
        });
        let (state, reason) = record.display_state();
        let note = reason.map(|why| format!("{state}: {why}"));
        let lead = [number((offset + index + 1) as u64), id];
        lead.into_iter().chain(fields).chain(note.as_deref().map(cell)).collect()
    };
    let mut header = vec!["#".to_owned(), "source_guid".to_owned()];
    header.extend(shown.iter().map(|name| escape_controls(&cell(name)).into_owned()));
    header.extend(has_notes.then(|| "_state".to_owned()));
    let header: Vec<_> = header.iter().map(String::as_str).collect();
    print(table(&header, &records.iter().enumerate().map(row).collect::<Vec<_>>()))?;
    if names.len() > shown.len() {
        let hidden = pluralize((names.len() - shown.len()) as u64, "more field");
        print_stderr(format_args!("--format json shows {hidden}.\n"));
    }
    Ok(())
}
