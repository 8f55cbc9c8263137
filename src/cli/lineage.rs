//! `agac lineage`

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use uuid::Uuid;

use super::workflow::{StoredResults, WorkflowArg};
use super::{print, print_json};
use agac_base::diagnostic::quoted_list;
use agac_base::error::UserError;
use agac_engine::output::Lineage;
use agac_store::record::RowTree;

/// Show all that happened to one record, from its input row on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac lineage -w my_workflow 5d1c0a7e")]
pub(super) struct LineageArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// A source_guid or a target_id, or its first 6 or more characters
    #[arg(value_name = "GUID", value_parser = parse_id_prefix)]
    id: String,
    /// Leave out prompts and replies
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Also takes a record's file name, and its `node_id`.
fn parse_id_prefix(written: &str) -> Result<String, &'static str> {
    let id = written.trim().trim_end_matches(".json").rsplit(['/', '\\', '_']).next();
    let digits = id.unwrap_or_default().replace('-', "").to_ascii_lowercase();
    let fits = (6..=32).contains(&digits.len()) && digits.chars().all(|c| c.is_ascii_hexdigit());
    fits.then_some(digits).ok_or("give 6 to 32 hex digits of an id, as `agac preview` shows them")
}

pub(super) fn run(args: LineageArgs) -> Result<ExitCode> {
    let stored = StoredResults::open(&args.workflow.name)?;
    let (position, path) = locate_record(&stored, &args)?;
    let family = stored.store.row_tree_at(&stored.graph, position)?;
    let lineage = Lineage::load(&stored.store, &stored.graph, &family, &path)?;
    match args {
        LineageArgs { json: true, .. } => print_json(&lineage),
        LineageArgs { brief: true, .. } => print(lineage.display_without_calls()),
        _ => print(lineage),
    }
}

/// The position of the record's row, and the record's path.
fn locate_record(stored: &StoredResults, args: &LineageArgs) -> Result<(u64, String)> {
    let StoredResults { store, graph } = stored;
    let whole = Uuid::try_parse(&args.id).ok();
    if let Some(position) = whole.map(|guid| store.row_position(guid)).transpose()?.flatten() {
        return Ok((position, Lineage::ROW_PATH.to_owned()));
    }
    // The ids of split records and of records at an action are derived, so no index holds them.
    let start = u128::from_str_radix(&args.id, 16)?;
    let fits = |id: Uuid| id.as_u128() >> (128 - 4 * args.id.len()) == start;
    let mut found = IndexMap::new();
    for family in store.resolved_row_trees_without_source(graph)? {
        let family: RowTree = family?;
        let records = graph.nodes.iter().flat_map(|node| family.records(node));
        let ids = records.flat_map(|record| {
            [record.identity.guid, record.target_id()].map(|id| (id, record.identity.path.as_str()))
        });
        for (id, path) in
            ids.chain([(family.row.guid, Lineage::ROW_PATH)]).filter(|(id, _)| fits(*id))
        {
            found.insert(id.to_string(), (family.row.position, path.to_owned()));
        }
        if whole.is_some() && !found.is_empty() {
            break;
        }
    }
    if found.len() > 1 {
        let ids = quoted_list(found.keys().map(String::as_str));
        bail!(
            UserError::conflict(format!("several ids start with `{}`: {ids}", args.id))
                .with_hint("give more of it")
        );
    }
    found.into_values().next().with_context(|| {
        let name = &args.workflow.name;
        UserError::not_found(format!("no record of `{name}` has that id")).with_hint(format!(
            "`agac preview -w {name} -a ACTION` shows ids; a row's id changes with its \
                 content"
        ))
    })
}
