//! Finds the durations in a Parquet file.
//!
//! Parquet has no type for them. Arrow, and so pandas and Polars, write bare integers, and note the
//! unit in an Arrow schema: a FlatBuffers message in Base64. Only that unit is read from it, so the
//! Arrow crates are not needed. The numbers below are those of Arrow's `Message.fbs` and
//! `Schema.fbs`.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::input::limits::MAX_ROW_DEPTH;

const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_TYPE_TAG: usize = 2;
const FIELD_TYPE: usize = 3;
const FIELD_CHILDREN: usize = 5;
const DURATION_UNIT: usize = 0;
const DURATION_TAG: u8 = 18;
/// The nanoseconds in each `TimeUnit`.
const NANOS_PER_UNIT: [i128; 4] = [1_000_000_000, 1_000_000, 1_000, 1];
const DEFAULT_UNIT: usize = 1;

/// Returns an item for each of the file's `leaf_count` leaf columns: the nanoseconds in its unit if
/// it is a duration. It returns `None` if the schema does not describe these columns.
pub(super) fn duration_units(encoded: &str, leaf_count: usize) -> Option<Vec<Option<i128>>> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    // The message follows a marker and its length.
    let bytes = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
    let schema = FlatBufferTable::from_pointer(bytes, 0)?.table_field(MESSAGE_HEADER)?;
    let mut units = Vec::new();
    for field in schema.table_list_field(SCHEMA_FIELDS) {
        collect_units(field?, 0, leaf_count, &mut units)?;
    }
    (units.len() == leaf_count).then_some(units)
}

/// Adds an item to `units` for each leaf of `field`. Returns `None` if the schema is damaged.
fn collect_units(
    field: FlatBufferTable,
    depth: usize,
    leaf_count: usize,
    units: &mut Vec<Option<i128>>,
) -> Option<()> {
    if depth > MAX_ROW_DEPTH || units.len() == leaf_count {
        return None;
    }
    let count_before = units.len();
    for child in field.table_list_field(FIELD_CHILDREN) {
        collect_units(child?, depth + 1, leaf_count, units)?;
    }
    if units.len() == count_before {
        units.push(duration_unit(field));
    }
    Some(())
}

fn duration_unit(field: FlatBufferTable) -> Option<i128> {
    if field.byte_field(FIELD_TYPE_TAG)? != DURATION_TAG {
        return None;
    }
    let unit =
        field.table_field(FIELD_TYPE)?.byte_field(DURATION_UNIT).map_or(DEFAULT_UNIT, usize::from);
    NANOS_PER_UNIT.get(unit).copied()
}

/// A FlatBuffers table. Its fields are found by their number.
#[derive(Clone, Copy)]
struct FlatBufferTable<'a> {
    bytes: &'a [u8],
    start: usize,
}

impl<'a> FlatBufferTable<'a> {
    fn from_pointer(bytes: &'a [u8], pointer: usize) -> Option<Self> {
        Some(Self { bytes, start: follow_offset(bytes, pointer)? })
    }

    /// Returns where a field is stored, or `None` if it has its default value.
    fn field_position(self, field: usize) -> Option<usize> {
        let distance = i32::from_le_bytes(read_array(self.bytes, self.start)?);
        let vtable = self.start.checked_add_signed((distance as isize).checked_neg()?)?;
        let vtable_entry = |position: usize| {
            Some(usize::from(u16::from_le_bytes(read_array(self.bytes, vtable + position)?)))
        };
        // The vtable, which lists the fields' offsets, starts with two sizes of 2 bytes each.
        let position = 4 + 2 * field;
        if position >= vtable_entry(0)? {
            return None;
        }
        vtable_entry(position).filter(|&offset| offset > 0).map(|offset| self.start + offset)
    }

    /// Returns the lowest byte of an integer field.
    fn byte_field(self, field: usize) -> Option<u8> {
        self.bytes.get(self.field_position(field)?).copied()
    }

    fn table_field(self, field: usize) -> Option<Self> {
        Self::from_pointer(self.bytes, self.field_position(field)?)
    }

    /// Returns the items of a list of tables, with `None` for one that lies outside the message.
    fn table_list_field(self, field: usize) -> impl Iterator<Item = Option<Self>> {
        let list =
            self.field_position(field).and_then(|pointer| follow_offset(self.bytes, pointer));
        let length =
            list.and_then(|list| read_array(self.bytes, list)).map_or(0, u32::from_le_bytes);
        (1..=length as usize).map(move |item| Self::from_pointer(self.bytes, list? + 4 * item))
    }
}

/// Returns the position that the offset at `pointer` leads to.
fn follow_offset(bytes: &[u8], pointer: usize) -> Option<usize> {
    pointer.checked_add(u32::from_le_bytes(read_array(bytes, pointer)?) as usize)
}

fn read_array<const N: usize>(bytes: &[u8], position: usize) -> Option<[u8; N]> {
    bytes.get(position..)?.first_chunk().copied()
}
