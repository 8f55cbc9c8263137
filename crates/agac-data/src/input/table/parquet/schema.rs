//! Reads the schema of a Parquet file. It refuses columns whose values would come out wrong, and
//! adapts the schema to what the parquet crate's row reader accepts.

use agac_base::diagnostic::quoted_list;
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{Type, TypePtr};
use serde_json::Value;

use super::arrow;
use crate::input::InputReadError;
use crate::input::limits::MAX_ROW_DEPTH;
use crate::input::table::names::DistinctNames;

/// A column, or a part of a nested one.
pub(super) struct ParquetColumnSchema<'a> {
    pub(super) parquet_type: &'a Type,
    pub(super) children: Vec<ParquetColumnSchema<'a>>,
    /// The nanoseconds in the column's unit, if its integers are lengths of time.
    pub(super) duration_unit: Option<i128>,
}

impl<'a> ParquetColumnSchema<'a> {
    /// Returns the schema of a whole row, once each of its columns is known to be readable.
    pub(super) fn from_metadata(metadata: &'a FileMetaData) -> Result<Self, InputReadError> {
        let leaf_count = metadata.schema_descr().num_columns();
        let arrow_schema = metadata_value(metadata, "ARROW:schema");
        let units = arrow_schema.and_then(|schema| arrow::duration_units(schema, leaf_count));
        let root = Self::new(metadata.schema(), &mut units.into_iter().flatten(), 0)?;

        let spark_schema = metadata_value(metadata, "org.apache.spark.sql.parquet.row.metadata");
        let has_spark_variants = spark_schema.is_some_and(|schema| schema.contains("\"variant\""));
        let variants =
            root.children.iter().filter(|column| column.holds_variants(has_spark_variants));
        let variants: Vec<&str> = variants.map(|column| column.parquet_type.name()).collect();
        reject_columns(&variants, "variants", "cast them to JSON, and export the file again")?;
        let periods = pandas_period_columns(metadata);
        let periods: Vec<&str> = periods.iter().map(String::as_str).collect();
        reject_columns(
            &periods,
            "pandas periods",
            "convert them with `astype(str)`, and export the file again",
        )?;
        Ok(root)
    }

    /// Builds the tree of a column. `units` has a duration unit or `None` for each leaf column, in
    /// order.
    fn new(
        parquet_type: &'a Type,
        units: &mut impl Iterator<Item = Option<i128>>,
        depth: usize,
    ) -> Result<Self, InputReadError> {
        if depth > MAX_ROW_DEPTH {
            return Err(InputReadError::row_too_deep(None));
        }
        if parquet_type.is_primitive() {
            return Ok(Self {
                parquet_type,
                children: Vec::new(),
                duration_unit: units.next().flatten(),
            });
        }
        let children =
            parquet_type.get_fields().iter().map(|child| Self::new(child, units, depth + 1));
        Ok(Self {
            parquet_type,
            children: children.collect::<Result<_, _>>()?,
            duration_unit: None,
        })
    }

    /// Whether the column or a part of it has the type `VARIANT`. Spark may leave a variant
    /// unmarked, as a struct of its two binary parts.
    fn holds_variants(&self, has_spark_variants: bool) -> bool {
        let logical = self.parquet_type.get_basic_info().logical_type_ref();
        let has_child =
            |name: &str| self.children.iter().any(|child| child.parquet_type.name() == name);
        matches!(logical, Some(LogicalType::Variant(_)))
            || (has_spark_variants && has_child("metadata") && has_child("value"))
            || self.children.iter().any(|child| child.holds_variants(has_spark_variants))
    }

    /// Returns the schema of a list's items, in any of the layouts that the format has had.
    pub(super) fn list_element(&self) -> &Self {
        let is_annotated =
            self.parquet_type.get_basic_info().converted_type() != ConvertedType::NONE;
        // A repeated field with no `LIST` annotation is its own item.
        if !is_annotated {
            return self;
        }
        let Some(repeated) = self.children.first() else { return self };
        let name = repeated.parquet_type.name();
        match repeated.children.as_slice() {
            [item] if name != "array" && !name.ends_with("_tuple") => item,
            _ => repeated,
        }
    }
}

/// Fails if there are any `columns`, saying that they hold `content`.
fn reject_columns(columns: &[&str], content: &str, hint: &str) -> Result<(), InputReadError> {
    let names = quoted_list(columns.iter().copied());
    let subject = match columns {
        [] => return Ok(()),
        [_] => format!("the column {names} holds"),
        _ => format!("the columns {names} hold"),
    };
    Err(InputReadError::new(None, format!("{subject} {content}, which cannot be read"), hint))
}

/// Returns what the file's writer noted under `key`.
fn metadata_value<'a>(metadata: &'a FileMetaData, key: &str) -> Option<&'a str> {
    metadata.key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}

/// Returns the columns of months, quarters and the like, which pandas stores as bare counts.
fn pandas_period_columns(metadata: &FileMetaData) -> Vec<String> {
    let pandas_metadata =
        metadata_value(metadata, "pandas").and_then(|text| serde_json::from_str(text).ok());
    let pandas_metadata: Value = pandas_metadata.unwrap_or_default();
    let columns = pandas_metadata["columns"].as_array().into_iter().flatten();
    let periods = columns.filter(|column| {
        column["numpy_type"].as_str().is_some_and(|numpy_type| numpy_type.starts_with("period["))
    });
    periods.filter_map(|column| Some(column["field_name"].as_str()?.to_owned())).collect()
}

/// Returns the same type in a form that the crate's row reader accepts. That reader finds a column
/// by its name, so repeated names are numbered, and it does not support intervals, so those become
/// plain bytes.
pub(super) fn to_readable_type(parquet_type: &Type, name: &str) -> Result<TypePtr, ParquetError> {
    let info = parquet_type.get_basic_info();
    let converted = match info.converted_type() {
        ConvertedType::INTERVAL => ConvertedType::NONE,
        other => other,
    };
    let logical = info.logical_type_ref().cloned();
    let readable = match parquet_type {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, *physical_type)
                .with_repetition(info.repetition())
                .with_converted_type(converted)
                .with_logical_type(logical)
                .with_length(*type_length)
                .with_scale(*scale)
                .with_precision(*precision)
                .build()?
        }
        Type::GroupType { fields, .. } => {
            let mut names = DistinctNames::new(fields.iter().map(|field| field.name()));
            let fields = fields
                .iter()
                .map(|field| to_readable_type(field, &names.assign_named(field.name())));
            let mut group = Type::group_type_builder(name)
                .with_converted_type(converted)
                .with_logical_type(logical)
                .with_fields(fields.collect::<Result<_, _>>()?);
            if info.has_repetition() {
                group = group.with_repetition(info.repetition());
            }
            group.build()?
        }
    };
    Ok(readable.into())
}
