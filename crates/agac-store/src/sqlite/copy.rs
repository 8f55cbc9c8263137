//! A scratch copy of a store, on which a run can be tried out.

use anyhow::{Context, Result};

use super::{StoreLocation, database};

impl StoreLocation {
    /// Copies one snapshot of the store to `copy`, without the prompts, which no run reads back.
    pub fn copy_to(&self, copy: &Self) -> Result<()> {
        self.check_unambiguous()?;
        let fill = || -> Result<()> {
            let Some(original) = database::open_snapshot(&self.file)? else { return Ok(()) };
            std::fs::create_dir_all(copy.file.parent().unwrap_or(&copy.file))?;
            // The copy is migrated when it is claimed, and the original stays as it is.
            database::create(&copy.file, database::format_version(&original)?)?;
            let connection = database::connect(&copy.file)?;
            connection.execute("ATTACH ? AS original", [self.file.to_string_lossy()])?;
            let mut select = connection.prepare(
                "SELECT tables.name, group_concat(iif(columns.name IN ('prompt', 'context'),
                     '''''', format('\"%w\"', columns.name)) ORDER BY cid)
                 FROM main.sqlite_schema tables, pragma_table_info(tables.name) columns
                 WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%' GROUP BY 1",
            )?;
            let tables = select.query_map([], |row| row.try_into())?;
            let tables: Vec<(String, String)> = tables.collect::<Result<_, _>>()?;
            let inserts = tables.iter().map(|(table, columns)| {
                format!("INSERT INTO main.{table} SELECT {columns} FROM original.{table};")
            });
            Ok(connection
                .execute_batch(&format!("BEGIN; {} COMMIT", inserts.collect::<String>()))?)
        };
        fill().with_context(|| {
            format!("cannot copy {} to {}", self.file.display(), copy.file.display())
        })
    }
}
