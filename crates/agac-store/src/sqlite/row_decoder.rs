//! Turns a stored row of the input, or of a group, into an [`InputRow`].

use std::sync::Arc;

use agac_base::digest::{Digest, DigestBuilder};
use anyhow::{Context, Result};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::staging::StagedFiles;
use super::{RowPlace, Store};
use crate::record::{GROUPS_FILE, InputRow, LazyJson, UpstreamGap, UpstreamGaps};

/// The parameters are the run, a range of row numbers, and whether the rows' data is read.
pub(super) const SELECT_INPUT_ROWS: &str = "
    SELECT position, file, id, guid, repeat_of, digest, iif(?4, data, 'null'), feeds, carried, gaps,
        first_guid, origin
    FROM staged JOIN rows ON id = row
    WHERE staged.run = ?1 AND position >= ?2 AND position < ?3 ORDER BY position";

/// This gives the same columns as [`SELECT_INPUT_ROWS`], for the groups of a name.
pub(super) const SELECT_GROUP_ROWS: &str = "
    SELECT position, 0, id, guid, NULL, digest, iif(?4, data, 'null'), 0, NULL, NULL, NULL, NULL
    FROM group_rows JOIN rows ON id = row
    WHERE grouping = ?1 AND position >= ?2 AND position < ?3 ORDER BY position";

pub(super) struct RowDecoder {
    file_names: Vec<Arc<str>>,
    has_keys: bool,
    has_origin: bool,
}

impl RowDecoder {
    pub(super) fn new(store: &Store) -> Result<Self> {
        let StagedFiles { names, settings, has_mutable_upstream_rows, .. } =
            store.load_setting()?;
        Ok(Self {
            file_names: names.into_iter().map(Arc::from).collect(),
            has_keys: !settings.key_columns.is_empty() || has_mutable_upstream_rows,
            has_origin: settings.has_origin,
        })
    }

    pub(super) fn decode(&self, position: u64, sql_row: &rusqlite::Row) -> Result<InputRow> {
        let is_group = InputRow::split_position(position).0.is_some();
        let file_index: u32 = sql_row.get(1)?;
        let file = match is_group {
            true => GROUPS_FILE.into(),
            false => self.file_names.get(file_index as usize).context("a row has no file")?.clone(),
        };
        let upstream_data =
            sql_row.get::<_, Option<String>>(8)?.map(LazyJson::from_text).transpose()?;
        let origin = match self.has_origin && !is_group {
            true => Some(decode_origin(&file, sql_row.get_ref(11)?.as_str_or_null()?)?),
            false => None,
        };
        let mut digest = Digest(sql_row.get(5)?);
        for data in upstream_data.iter().chain(&origin) {
            digest = DigestBuilder::new().add_part(digest).add_part(data.text()).finish();
        }
        let gaps = sql_row.get_ref(9)?.as_str_or_null()?.map(serde_json::from_str);
        let gaps: UpstreamGaps = gaps.transpose()?.unwrap_or_default();
        for failure in gaps.iter().filter(|(_, gap)| **gap != UpstreamGap::Waiting) {
            digest = DigestBuilder::new()
                .add_part(digest)
                .add_part(serde_json::to_vec(&failure)?)
                .finish();
        }
        let optional_guid = |index| sql_row.get::<_, Option<[u8; 16]>>(index);
        let guid = Uuid::from_bytes(sql_row.get(3)?);
        Ok(InputRow {
            id: sql_row.get(2)?,
            position,
            guid,
            first_guid: optional_guid(10)?.map_or(guid, Uuid::from_bytes),
            has_mutable_content: is_group || self.has_keys,
            repeat_of: optional_guid(4)?.map(Uuid::from_bytes),
            file,
            file_index: file_index.into(),
            source_mask: sql_row.get::<_, i64>(7)? as u64,
            upstream_data,
            upstream_gaps: gaps,
            origin,
            digest,
            data: LazyJson::from_text(sql_row.get(6)?)?,
        })
    }
}

/// Builds the `origin` namespace. A row that was kept from an earlier input may have no `place`.
fn decode_origin(file: &str, place: Option<&str>) -> Result<LazyJson> {
    let unknown = serde_json::to_string(&RowPlace::default())?;
    let mut origin = Map::from_iter([("file".to_owned(), Value::from(file))]);
    origin.append(&mut serde_json::from_str(place.unwrap_or(&unknown))?);
    Ok(Value::Object(origin).into())
}
