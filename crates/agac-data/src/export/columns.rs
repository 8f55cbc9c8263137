//! Spreads rows of nested JSON over columns named `namespace.field`.

use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::kind::ExportColumnType;
use agac_base::error::UserError;

/// As many as a spreadsheet shows.
const MAX_COLUMNS: usize = 16_384;

/// Named values. An object gets a column for each of its fields, and anything else a single one.
pub type ExportRow = Vec<(String, Value)>;

#[derive(Default)]
pub struct ExportColumns {
    groups: IndexMap<String, ExportColumnGroup>,
    field_count: usize,
}

#[derive(Default)]
struct ExportColumnGroup {
    /// For values that are not objects.
    plain_value: Option<ExportColumnType>,
    fields: IndexMap<String, ExportColumnType>,
}

impl ExportColumns {
    /// Columns come in the order in which their groups are first named.
    pub fn reserve_group(&mut self, name: &str) {
        self.groups.entry(name.to_owned()).or_default();
    }

    /// Adds a column that is there even if no row fills it.
    pub fn declare_column(&mut self, name: &str, field: Option<&str>, schema: &Value) {
        let (group, kind) = (
            self.groups.entry(name.to_owned()).or_default(),
            ExportColumnType::from_schema(schema),
        );
        match field {
            Some(field) => drop(group.fields.insert(field.to_owned(), kind)),
            None => group.plain_value = Some(kind),
        }
    }

    /// Makes room for everything in `row`.
    pub fn widen_for_row(&mut self, row: ExportRow) -> Result<()> {
        for (name, value) in row {
            let group = self.groups.entry(name).or_default();
            match value {
                Value::Null => {}
                Value::Object(fields) => {
                    let before = group.fields.len();
                    for (field, value) in fields {
                        let kind = group.fields.entry(field).or_insert(ExportColumnType::UNKNOWN);
                        *kind = kind.widened(&value);
                    }
                    self.field_count += group.fields.len() - before;
                }
                other => {
                    group.plain_value =
                        Some(group.plain_value.unwrap_or(ExportColumnType::UNKNOWN).widened(&other))
                }
            }
        }
        if self.field_count > MAX_COLUMNS {
            bail!(
                UserError::limit(format!(
                    "the records have more than {MAX_COLUMNS} different fields"
                ))
                .with_hint("use --format jsonl")
            );
        }
        Ok(())
    }

    /// Adds the column `name` if there is no other, since a table needs one.
    pub fn add_if_empty(&mut self, name: &str) {
        if self.names_and_types().next().is_none() {
            self.declare_column(name, None, &Value::Null);
        }
    }

    pub(super) fn names_and_types(&self) -> impl Iterator<Item = (String, ExportColumnType)> {
        self.groups.iter().flat_map(|(name, group)| {
            let fields =
                group.fields.iter().map(move |(field, &kind)| (format!("{name}.{field}"), kind));
            group.plain_value.map(|kind| (name.clone(), kind)).into_iter().chain(fields)
        })
    }

    /// The cells of `row` that are not null, each with the index of its column. The work is in
    /// proportion to the row, however many columns there are.
    pub(super) fn filled_cells<'a>(&self, row: &'a ExportRow) -> Vec<(usize, &'a Value)> {
        let mut cells = Vec::new();
        let mut start = 0;
        for (name, group) in &self.groups {
            let (whole, object) = values_named(row, name);
            if group.plain_value.is_some() {
                cells.extend(whole.map(|value| (start, value)));
                start += 1;
            }
            for (field, value) in object.into_iter().flatten() {
                cells.extend(group.fields.get_index_of(field).map(|index| (start + index, value)));
            }
            start += group.fields.len();
        }
        cells.retain(|(_, value)| !value.is_null());
        cells
    }

    /// One for each column, in order. Null stands for what the row lacks.
    pub(super) fn cells<'a>(&'a self, row: &'a ExportRow) -> impl Iterator<Item = &'a Value> {
        self.groups.iter().flat_map(|(name, group)| {
            let (whole, object) = values_named(row, name);
            let whole = group.plain_value.map(|_| whole);
            let fields = group.fields.keys().map(move |field| object?.get(field));
            whole.into_iter().chain(fields).map(|cell| cell.unwrap_or(&Value::Null))
        })
    }
}

/// The plain value and the object that `row` has under `name`. It may have both, since an action
/// may share its name with one of the record's own columns.
fn values_named<'a>(
    row: &'a ExportRow,
    name: &str,
) -> (Option<&'a Value>, Option<&'a Map<String, Value>>) {
    let mut values = row.iter().filter(|(own, _)| own == name).map(|(_, value)| value);
    let object = values.clone().find_map(Value::as_object);
    (values.find(|value| !value.is_object()), object)
}
