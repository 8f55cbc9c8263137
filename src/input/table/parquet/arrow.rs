//! Finds the durations in a Parquet file.
//!
//! Parquet has no type for them. Arrow, and so pandas and Polars, write bare integers, and note the
//! unit in an Arrow schema: a FlatBuffers message in Base64. Only that unit is read from it, which
//! does not call for the Arrow crates. The numbers below are those of Arrow's `Message.fbs` and
//! `Schema.fbs`.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::input::limits::MAX_DEPTH;

const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_TYPE_TAG: usize = 2;
const FIELD_TYPE: usize = 3;
const FIELD_CHILDREN: usize = 5;
const DURATION_UNIT: usize = 0;
const DURATION_TAG: u8 = 18;
/// The nanoseconds in each `TimeUnit`.
const UNITS: [i128; 4] = [1_000_000_000, 1_000_000, 1_000, 1];
const DEFAULT_UNIT: usize = 1;

/// For each of the file's `leaves` columns that have no parts, the nanoseconds in its unit if it is
/// a duration. `None` if the schema does not describe these columns.
pub(super) fn duration_units(encoded: &str, leaves: usize) -> Option<Vec<Option<i128>>> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    // The message follows a marker and its length.
    let bytes = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..)?;
    let schema = Table::pointed_at(bytes, 0)?.table(MESSAGE_HEADER)?;
    let mut units = Vec::new();
    for field in schema.tables(SCHEMA_FIELDS) {
        collect_units(field?, 0, leaves, &mut units)?;
    }
    (units.len() == leaves).then_some(units)
}

fn collect_units(
    field: Table,
    depth: usize,
    leaves: usize,
    units: &mut Vec<Option<i128>>,
) -> Option<()> {
    if depth > MAX_DEPTH || units.len() == leaves {
        return None;
    }
    let before = units.len();
    for child in field.tables(FIELD_CHILDREN) {
        collect_units(child?, depth + 1, leaves, units)?;
    }
    if units.len() == before {
        units.push(duration_unit(field));
    }
    Some(())
}

fn duration_unit(field: Table) -> Option<i128> {
    if field.byte(FIELD_TYPE_TAG)? != DURATION_TAG {
        return None;
    }
    let unit = field.table(FIELD_TYPE)?.byte(DURATION_UNIT).map_or(DEFAULT_UNIT, usize::from);
    UNITS.get(unit).copied()
}

/// A FlatBuffers table. Its fields are found by their number.
#[derive(Clone, Copy)]
struct Table<'a> {
    bytes: &'a [u8],
    start: usize,
}

impl<'a> Table<'a> {
    fn pointed_at(bytes: &'a [u8], pointer: usize) -> Option<Self> {
        Some(Self { bytes, start: follow(bytes, pointer)? })
    }

    /// Where a field is stored. `None` if it has its default value.
    fn position(self, field: usize) -> Option<usize> {
        let distance = i32::from_le_bytes(take(self.bytes, self.start)?);
        let index = self.start.checked_add_signed((distance as isize).checked_neg()?)?;
        let entry =
            |at: usize| Some(usize::from(u16::from_le_bytes(take(self.bytes, index + at)?)));
        // The index starts with its own size and that of the table.
        let at = 4 + 2 * field;
        if at >= entry(0)? {
            return None;
        }
        entry(at).filter(|&offset| offset > 0).map(|offset| self.start + offset)
    }

    /// The lowest byte of an integer field.
    fn byte(self, field: usize) -> Option<u8> {
        self.bytes.get(self.position(field)?).copied()
    }

    fn table(self, field: usize) -> Option<Self> {
        Self::pointed_at(self.bytes, self.position(field)?)
    }

    /// The items of a list of tables, with `None` for one that lies outside the message.
    fn tables(self, field: usize) -> impl Iterator<Item = Option<Self>> {
        let list = self.position(field).and_then(|pointer| follow(self.bytes, pointer));
        let length = list.and_then(|list| take(self.bytes, list)).map_or(0, u32::from_le_bytes);
        (1..=length as usize).map(move |item| Self::pointed_at(self.bytes, list? + 4 * item))
    }
}

/// The place that the offset at `pointer` leads to.
fn follow(bytes: &[u8], pointer: usize) -> Option<usize> {
    pointer.checked_add(u32::from_le_bytes(take(bytes, pointer)?) as usize)
}

fn take<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
