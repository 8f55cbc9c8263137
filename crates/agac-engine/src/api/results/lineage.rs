//! Finds a record by its id, or by the start of one, and loads all that happened to it.

use agac_base::diagnostic::quoted_list;
use agac_base::error::UserError;
use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use uuid::Uuid;

use super::stored::StoredResults;
use crate::api::project::ProjectApi;
use crate::output::Lineage;

/// The first 6 to 32 hex digits of a `source_guid` or a `target_id`, in lower case.
#[derive(Clone)]
pub struct RecordIdPrefix(String);

impl RecordIdPrefix {
    /// Parses an id or its prefix. A record's file name and its `node_id` are also accepted, since
    /// both end with the id.
    pub fn parse(written: &str) -> Result<Self, &'static str> {
        let id = written.trim().trim_end_matches(".json").rsplit(['/', '\\', '_']).next();
        let digits = id.unwrap_or_default().replace('-', "").to_ascii_lowercase();
        if (6..=32).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self(digits))
        } else {
            Err("give 6 to 32 hex digits of an id, as `agac preview` shows them")
        }
    }

    fn matches(&self, id: Uuid) -> bool {
        id.simple().encode_lower(&mut Uuid::encode_buffer()).starts_with(&self.0)
    }
}

/// Where a record is in the store.
struct RecordPlace {
    /// The position of its input row.
    row_position: u64,
    /// Its path among the records that were split from that row.
    path: String,
}

impl ProjectApi {
    pub fn lineage(&self, name: &str, id: &RecordIdPrefix) -> Result<Lineage> {
        let results = self.results(name)?;
        let place = find_record(&results, id)?.with_context(|| {
            UserError::not_found(format!("no record of `{name}` has that id")).with_hint(format!(
                "`agac preview -w {name} -a ACTION` shows ids; a row's id changes with its content"
            ))
        })?;
        results.lineage_at(place.row_position, &place.path)
    }
}

impl StoredResults {
    /// The lineage of the record at `path` below the input row at `row_position`.
    pub fn lineage_at(&self, row_position: u64, path: &str) -> Result<Lineage> {
        let tree = self.store.row_tree_at(&self.graph, row_position)?;
        Lineage::load(&self.store, &self.graph, &tree, path)
    }
}

fn find_record(results: &StoredResults, prefix: &RecordIdPrefix) -> Result<Option<RecordPlace>> {
    let StoredResults { store, graph } = results;
    let whole_id = Uuid::try_parse(&prefix.0).ok();
    if let Some(guid) = whole_id
        && let Some(row_position) = store.row_position(graph, guid)?
    {
        return Ok(Some(RecordPlace { row_position, path: Lineage::ROW_PATH.to_owned() }));
    }
    // The ids of split records and of records at an action are derived, so no index holds them.
    let mut found = IndexMap::new();
    for tree in store.resolved_row_trees_without_source(graph)? {
        let tree = tree?;
        let mut add_if_matching = |id: Uuid, path: &str| {
            if prefix.matches(id) {
                let place = RecordPlace { row_position: tree.row.position, path: path.to_owned() };
                found.insert(id.to_string(), place);
            }
        };
        for record in graph.nodes.iter().flat_map(|node| tree.records(node)) {
            add_if_matching(record.identity.guid, record.identity.path.as_str());
            add_if_matching(record.target_id(), record.identity.path.as_str());
        }
        add_if_matching(tree.row.guid, Lineage::ROW_PATH);
        if whole_id.is_some() && !found.is_empty() {
            break;
        }
    }
    if found.len() > 1 {
        let ids = quoted_list(found.keys().map(String::as_str));
        let message = format!("several ids start with `{}`: {ids}", prefix.0);
        bail!(UserError::conflict(message).with_hint("give more of it"));
    }
    Ok(found.into_values().next())
}
