//! Reads Excel workbooks with the calamine crate. `reader` drives the work: `selection` chooses the
//! sheets, `sheet` gives the rows of each, and `value` converts their cells.

mod file;
mod formulas;
mod padding;
mod reader;
mod selection;
mod sheet;
mod value;

pub(in crate::input) use self::reader::read;
