//! `agac preview` gives a first look at a workflow's stored results: the actions that have records,
//! a page of one action's records, or the size of the store.

use std::process::ExitCode;
use std::sync::Arc;

use agac_base::text::{escape_controls, truncate_chars};
use agac_engine::api::results::{DEFAULT_PAGE_SIZE, StoredResults, not_run_note};
use agac_engine::api::{ApiNotice, ProjectApi};
use agac_engine::output::RunReport;
use agac_engine::output::describe::labelled_lines;
use agac_engine::output::format::{self, number, pluralize, table, write_json_array};
use agac_store::record::Record;
use agac_store::sqlite::StoreLocation;
use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use indexmap::IndexSet;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::args::parse_workflow_name;
use super::print::{buffered_stdout, print, print_json, print_notice, print_stderr};

const MAX_COLUMNS: usize = 6;
/// The width in characters that the columns of a record's fields share.
const TABLE_WIDTH: usize = 120;
/// How much of a long value is looked at. It leaves room for whitespace that is then collapsed.
const MAX_SCANNED_CHARS: usize = TABLE_WIDTH * 4;
/// How many characters of a record's id the table shows.
const SHORT_ID_CHARS: usize = 8;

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
    /// Records to skip first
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

/// Prints each action's number of records, and with `--stats` the store's size and counts.
fn print_overview(
    args: &PreviewArgs,
    results: &StoredResults,
    location: &StoreLocation,
) -> Result<ExitCode> {
    let StoredResults { store, graph } = results;
    let only = args.action.as_deref().map(|name| graph.find(name)).transpose()?;
    let mut actions = RunReport::load(store, graph)?.actions;
    match only {
        Some(only) => actions.retain(|action| action.node.id == only.id),
        None => actions.retain(|action| action.records > 0),
    }
    let rows: Vec<_> = actions
        .iter()
        .map(|action| vec![action.node.name.clone(), number(action.records)])
        .collect();
    let listing = table(&["action", "records"], &rows);
    let actions_json: Value = actions
        .iter()
        .map(|action| json!({"action": action.node.name, "records": action.records}))
        .collect();
    if !args.stats {
        return args.format.print(&listing, &actions_json);
    }
    let path = format::display_path(location.file());
    let bytes = location.bytes();
    let counts = store.counts()?;
    let input_rows = store.row_count()?;
    let input_files = store.file_names()?.len() as u64;
    let stats = [
        ("store", format!("{path}, {}", HumanBytes(bytes))),
        (
            "input",
            format!("{} in {}", pluralize(input_rows, "row"), pluralize(input_files, "file")),
        ),
        ("holds", counts.to_string()),
    ];
    let json = json!({
        "store": path,
        "bytes": bytes,
        "input_rows": input_rows,
        "input_files": input_files,
        "held": counts,
        "actions": actions_json,
    });
    args.format.print(&format!("{}\n{listing}", labelled_lines(0, &stats)), &json)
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

/// Prints a row for each record, with its first few fields. The numbering starts after `offset`.
fn print_table(records: &[Arc<Record>], offset: usize) -> Result<()> {
    let objects = records.iter().filter_map(|record| record.value().as_object());
    let names: IndexSet<_> = objects.flat_map(|fields| fields.keys()).collect();
    let shown: Vec<_> = names.iter().take(MAX_COLUMNS).collect();
    // A record with no output has a column that says what became of it.
    let has_state_column = records.iter().any(|record| record.output().is_none());
    let width = TABLE_WIDTH / (shown.len() + usize::from(has_state_column)).max(1);

    let mut header = vec!["#".to_owned(), "source_guid".to_owned()];
    header.extend(shown.iter().map(|name| escape_controls(&fit_cell(name, width)).into_owned()));
    if has_state_column {
        header.push("_state".to_owned());
    }
    let mut rows = Vec::new();
    for (index, record) in records.iter().enumerate() {
        let short_id = record.identity.guid.to_string()[..SHORT_ID_CHARS].to_owned();
        let mut row = vec![number((offset + index + 1) as u64), short_id];
        for name in &shown {
            row.push(match record.value().get(name.as_str()) {
                Some(Value::String(text)) => fit_cell(text, width),
                Some(value) => fit_cell(&value.to_string(), width),
                None => String::new(),
            });
        }
        if let (state, Some(reason)) = record.display_state() {
            row.push(fit_cell(&format!("{state}: {reason}"), width));
        }
        rows.push(row);
    }
    let header: Vec<_> = header.iter().map(String::as_str).collect();
    print(table(&header, &rows))?;
    if names.len() > shown.len() {
        let hidden = pluralize((names.len() - shown.len()) as u64, "more field");
        print_stderr(format_args!("--format json shows {hidden}.\n"));
    }
    Ok(())
}

/// Puts `text` on one line of at most `width` characters.
fn fit_cell(text: &str, width: usize) -> String {
    let start = truncate_chars(text.trim_start(), MAX_SCANNED_CHARS);
    let words: Vec<_> = start.split_whitespace().collect();
    truncate_chars(&words.join(" "), width).into_owned()
}
