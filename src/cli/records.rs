//! `agac records`

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::workflow::StoredResults;
use crate::terminal::streams::EscapingWriter;
use agac_base::error::UserError;
use agac_base::scratch::AtomicFile;
use agac_data::export::{self, ExportColumns, ExportRow};
use agac_engine::output::format::{self, write_json_array};
use agac_store::record::{ActionNode, Record, RecordEnvelope, RecordState, WorkflowGraph};

/// The columns of a table that come before those of `content`.
const LEADING_COLUMNS: [&str; 5] = ["_action", "_file", "source_guid", "_state", "_reason"];

/// Print stored records as JSON, or export them as a table
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agac records -w my_workflow --field content.source
  agac records -w my_workflow -a reply -o replies.csv")]
pub(super) struct RecordsArgs {
    /// The workflow
    #[arg(short, long)]
    workflow: String,
    /// Only this action [default: all, by name]
    #[arg(short = 'a', long, visible_short_alias = 'A')]
    action: Option<String>,
    /// Only this record, and those split from it
    #[arg(long, value_name = "GUID")]
    source_guid: Option<Uuid>,
    /// Only records of this input file, named as in `_file`
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    /// Print one value of each record in its place, or null where it is absent
    #[arg(long, value_name = "A.B.C")]
    field: Option<String>,
    /// Print the inputs of the failed records instead
    #[arg(long)]
    snapshots: bool,
    /// [default: as the extension of --output says, or else json]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<RecordsFormat>,
    /// Write to this file, which appears only once it is whole
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum RecordsFormat {
    /// One array
    Json,
    /// One record on each line
    #[value(alias = "ndjson")]
    Jsonl,
    /// A table for spreadsheets
    Csv,
    /// A table with typed columns
    Parquet,
}

pub(super) fn run(args: RecordsArgs) -> Result<ExitCode> {
    let stored = StoredResults::open(&args.workflow)?;
    let mut nodes = match &args.action {
        Some(name) => vec![stored.graph.find(name)?],
        None => stored.graph.nodes.iter().collect(),
    };
    nodes.sort_by_key(|node| &node.name);
    let export = RecordExporter {
        args: &args,
        stored: &stored,
        nodes,
        format: args.output_format()?,
        has_outdated: AtomicBool::new(false),
    };
    match &args.output {
        Some(path) => export
            .save(path)
            .with_context(|| format!("cannot write {}", format::display_path(path)))?,
        None => export.write(io::stdout())?,
    }
    if export.has_outdated.into_inner() {
        let treatment = if args.can_show_state() { "have that `_state`" } else { "are left out" };
        super::print_stderr(format_args!(
            "warning: some records are outdated, and {treatment}; `agac run -a {}` redoes them\n",
            agac_base::text::escape_controls(&args.workflow)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

struct RecordExporter<'a> {
    args: &'a RecordsArgs,
    stored: &'a StoredResults,
    nodes: Vec<&'a Arc<ActionNode>>,
    format: RecordsFormat,
    has_outdated: AtomicBool,
}

impl RecordExporter<'_> {
    fn save(&self, path: &Path) -> Result<()> {
        // A pipe, a device or a link must not be replaced.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return self.write(File::create(path)?);
        }
        super::interrupt::exit_on_signal()?;
        let replacement = AtomicFile::create_tracked(path)?;
        self.write(replacement.writer()?)?;
        Ok(replacement.finish()?)
    }

    fn write(&self, out: impl Write + IsTerminal + Send) -> Result<()> {
        let to_terminal = out.is_terminal();
        let out = BufWriter::new(EscapingWriter::new(out));
        let args = self.args;
        match self.format {
            RecordsFormat::Parquet if to_terminal => {
                bail!(
                    UserError::invalid("Parquet is not for a terminal")
                        .with_hint("add --output records.parquet")
                )
            }
            RecordsFormat::Parquet => export::write_parquet(out, &self.columns()?, self.rows()),
            RecordsFormat::Csv => {
                export::write_csv(out, &self.columns()?, self.rows(), to_terminal)
            }
            _ if args.is_projected() => {
                self.write_json(out, self.records().map(|record| args.project_record(record?)))
            }
            _ => self.write_json(out, self.records().map(|record| record.map(RecordEnvelope))),
        }
    }

    fn write_json<T: Serialize>(
        &self,
        mut out: impl Write,
        items: impl Iterator<Item = Result<T>>,
    ) -> Result<()> {
        if self.format == RecordsFormat::Json {
            return write_json_array(out, items);
        }
        for item in items {
            serde_json::to_writer(&mut out, &item?).map_err(io::Error::from)?;
            writeln!(out)?;
        }
        Ok(out.flush()?)
    }

    /// The same each time, even during a run, since the store is read in one transaction.
    fn records(&self) -> impl Iterator<Item = Result<Arc<Record>>> {
        let StoredResults { store, graph } = self.stored;
        let records = store.records_of_all(graph, &self.nodes);
        records.filter(|record| record.as_ref().map_or(true, |record| self.should_export(record)))
    }

    fn should_export(&self, record: &Record) -> bool {
        if !self.args.matches_record(record) {
            return false;
        }
        let is_outdated = record.outdated_reason().is_some();
        self.has_outdated.fetch_or(is_outdated, Relaxed);
        !is_outdated || self.args.can_show_state()
    }

    fn rows(&self) -> impl Iterator<Item = Result<ExportRow>> {
        self.records().map(|record| self.args.table_row(record?))
    }

    fn columns(&self) -> Result<ExportColumns> {
        let mut columns = ExportColumns::default();
        self.declare_columns(&mut columns, &self.stored.graph);
        self.rows().try_for_each(|row| columns.widen_for_row(row?))?;
        columns.add_if_empty(self.args.field.as_deref().unwrap_or(LEADING_COLUMNS[0]));
        Ok(columns)
    }

    fn declare_columns(&self, columns: &mut ExportColumns, graph: &WorkflowGraph) {
        let is_shown = graph.with_ancestors(self.nodes.iter().map(|node| node.id));
        let nodes = graph.nodes.iter().filter(|node| is_shown[node.id] && !self.args.snapshots);
        let fields = nodes.clone().flat_map(|node| node.fields.iter().map(|it| (&node.name, it)));
        if let Some(path) = &self.args.field {
            for (action, (field, schema)) in fields {
                if *path == format!("content.{action}") {
                    columns.declare_column(path, Some(field), schema);
                } else if *path == format!("content.{action}.{field}") && schema["type"] != "object"
                {
                    columns.declare_column(path, None, schema);
                }
            }
        } else if !self.args.snapshots {
            LEADING_COLUMNS
                .iter()
                .for_each(|name| columns.declare_column(name, None, &Value::Null));
            columns.reserve_group("source");
            nodes.for_each(|node| columns.reserve_group(&node.name));
            fields.for_each(|(action, (field, schema))| {
                columns.declare_column(action, Some(field), schema)
            });
        }
    }
}

impl RecordsArgs {
    fn output_format(&self) -> Result<RecordsFormat> {
        let extension = self.output.as_deref().and_then(Path::extension);
        match (self.format, extension.map(|extension| extension.to_string_lossy())) {
            (Some(format), _) => Ok(format),
            (None, None) => Ok(RecordsFormat::Json),
            (None, Some(extension)) => {
                RecordsFormat::from_str(&extension, true).ok().with_context(|| {
                    UserError::invalid(format!(
                        "`.{extension}` is not a format that records are written in"
                    ))
                    .with_hint("end the name with .json, .jsonl, .csv or .parquet, or add --format")
                })
            }
        }
    }

    /// A bare value of `content` cannot say that it is outdated.
    fn can_show_state(&self) -> bool {
        self.field.as_ref().is_none_or(|path| path.split('.').next() != Some("content"))
    }

    fn is_projected(&self) -> bool {
        self.snapshots || self.field.is_some()
    }

    fn table_row(&self, record: Arc<Record>) -> Result<ExportRow> {
        if self.is_projected() {
            return Ok(match (&self.field, self.project_record(record)?) {
                (None, Value::Object(snapshot)) => snapshot.into_iter().collect(),
                (path, value) => vec![(path.clone().unwrap_or_default(), value)],
            });
        }
        let (state, reason) = record.display_state();
        let leading = [
            json!(record.node.name),
            json!(record.input.row.file),
            json!(record.identity.guid),
            json!(state),
            json!(reason),
        ];
        let content = record.content().map(|(name, value)| (name, value.clone()));
        let values = LEADING_COLUMNS.into_iter().zip(leading).chain(content);
        Ok(values.map(|(name, value)| (name.to_owned(), value)).collect())
    }

    fn matches_record(&self, record: &Record) -> bool {
        self.source_guid.is_none_or(|guid| record.descends_from(guid))
            && self.file.as_deref().is_none_or(|file| *record.input.row.file == *file)
            && (!self.snapshots || matches!(record.state, RecordState::Failed(_)))
    }

    fn project_record(&self, record: Arc<Record>) -> Result<Value> {
        let Some(path) = &self.field else { return Ok(input_snapshot(&record)) };
        let value = if self.snapshots {
            agac_base::field_path::value_at_dotted(&input_snapshot(&record), path).cloned()
        } else {
            RecordEnvelope(record).field(path)?
        };
        Ok(value.unwrap_or_default())
    }
}

fn input_snapshot(record: &Record) -> Value {
    let content = record.input.content().map(|(name, value)| (name.to_owned(), value.clone()));
    let guid = record.identity.guid;
    json!({
        "_action": record.node.name,
        "record_id": guid,
        "disposition": record.state.name(),
        "reason": record.state.reason(),
        "relative_path": record.input.row.file,
        "input_snapshot": {"source_guid": guid, "content": content.collect::<Map<_, _>>()},
    })
}
