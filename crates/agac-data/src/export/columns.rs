//! Collects the columns of an exported table, and maps each row onto them.
//!
//! A row is a list of named JSON values. All values of one name form a group of columns: an object
//! gets a column `name.field` for each field, and any other value gets the column `name`.

use agac_base::error::UserError;
use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::column_type::ExportColumnType;

/// A spreadsheet shows at most this many columns.
const MAX_COLUMNS: usize = 16_384;

/// The values of one record, each with the name of its group of columns.
pub type ExportRow = Vec<(String, Value)>;

/// The columns of a table, in the order in which they are written.
#[derive(Default)]
pub struct ExportColumns {
    groups: IndexMap<String, ExportColumnGroup>,
    /// How many fields the rows have added to those that were declared.
    field_count: usize,
}

#[derive(Default)]
struct ExportColumnGroup {
    /// The type of the column for values that are not objects, if the group has that column.
    plain_value: Option<ExportColumnType>,
    fields: IndexMap<String, ExportColumnType>,
}

impl ExportColumns {
    /// Fixes the group's place in the table. Groups come in the order in which they are first
    /// named.
    pub fn reserve_group(&mut self, name: &str) {
        self.groups.entry(name.to_owned()).or_default();
    }

    /// Adds the column `name` or `name.field`, which is written even if no row fills it.
    pub fn declare_column(&mut self, name: &str, field: Option<&str>, schema: &Value) {
        let group = self.groups.entry(name.to_owned()).or_default();
        let column_type = ExportColumnType::from_schema(schema);
        match field {
            Some(field) => {
                group.fields.insert(field.to_owned(), column_type);
            }
            None => group.plain_value = Some(column_type),
        }
    }

    /// Adds the columns that `row` needs, and widens their types to hold its values.
    pub fn widen_for_row(&mut self, row: ExportRow) -> Result<()> {
        for (name, value) in row {
            let group = self.groups.entry(name).or_default();
            match value {
                Value::Null => {}
                Value::Object(fields) => {
                    let count_before = group.fields.len();
                    for (field, value) in fields {
                        let column_type =
                            group.fields.entry(field).or_insert(ExportColumnType::UNKNOWN);
                        *column_type = column_type.widened(&value);
                    }
                    self.field_count += group.fields.len() - count_before;
                }
                other => {
                    let column_type = group.plain_value.unwrap_or(ExportColumnType::UNKNOWN);
                    group.plain_value = Some(column_type.widened(&other));
                }
            }
        }
        if self.field_count > MAX_COLUMNS {
            let message = format!("the records have more than {MAX_COLUMNS} different fields");
            bail!(UserError::limit(message).with_hint("use --format jsonl"));
        }
        Ok(())
    }

    /// Adds the column `name` if the table has no columns, since it needs at least one.
    pub fn add_if_empty(&mut self, name: &str) {
        if self.names_and_types().next().is_none() {
            self.declare_column(name, None, &Value::Null);
        }
    }

    pub(super) fn names_and_types(&self) -> impl Iterator<Item = (String, ExportColumnType)> {
        self.groups.iter().flat_map(|(name, group)| {
            let fields = group
                .fields
                .iter()
                .map(move |(field, &column_type)| (format!("{name}.{field}"), column_type));
            let plain_column = group.plain_value.map(|column_type| (name.clone(), column_type));
            plain_column.into_iter().chain(fields)
        })
    }

    /// Returns the cells of `row` that are not null, each with the index of its column. Unlike
    /// `cells`, it does not visit the fields that the row lacks, which matters in a wide table.
    pub(super) fn filled_cells<'a>(&self, row: &'a ExportRow) -> Vec<(usize, &'a Value)> {
        let mut cells = Vec::new();
        let mut first_column = 0;
        for (name, group) in &self.groups {
            let (plain_value, object) = values_named(row, name);
            if group.plain_value.is_some() {
                if let Some(value) = plain_value {
                    cells.push((first_column, value));
                }
                first_column += 1;
            }
            for (field, value) in object.into_iter().flatten() {
                if let Some(index) = group.fields.get_index_of(field) {
                    cells.push((first_column + index, value));
                }
            }
            first_column += group.fields.len();
        }
        cells.retain(|(_, value)| !value.is_null());
        cells
    }

    /// Returns a cell for each column, in order. A cell is null if the row has no value for it.
    pub(super) fn cells<'a>(&'a self, row: &'a ExportRow) -> impl Iterator<Item = &'a Value> {
        self.groups.iter().flat_map(|(name, group)| {
            let (plain_value, object) = values_named(row, name);
            let plain_cell = if group.plain_value.is_some() { Some(plain_value) } else { None };
            let fields = group.fields.keys().map(move |field| object?.get(field));
            plain_cell.into_iter().chain(fields).map(|cell| cell.unwrap_or(&Value::Null))
        })
    }
}

/// Returns the plain value and the object that `row` has under `name`. It may have both, since an
/// action may share its name with one of the record's own columns.
fn values_named<'a>(
    row: &'a ExportRow,
    name: &str,
) -> (Option<&'a Value>, Option<&'a Map<String, Value>>) {
    let mut values =
        row.iter().filter(|(other_name, _)| other_name == name).map(|(_, value)| value);
    let object = values.clone().find_map(Value::as_object);
    (values.find(|value| !value.is_object()), object)
}
