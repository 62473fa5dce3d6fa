//! `sqlite_schema`.

use common::TextPage;
use rusqlite::Connection;
use toolcell_sdk::prelude::*;

/// SQLite's own tables, and those in which a search index keeps its data, are of no use to a query.
const DEFINITIONS: &str =
    "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*'
    AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow') ORDER BY rowid";

pub fn describe(database: &Connection, mut page: TextPage) -> Result<String> {
    let mut statement = database.prepare(DEFINITIONS)?;
    for definition in statement.query_map([], |row| row.get::<_, String>(0))? {
        page.push_line(definition? + ";")?;
    }
    page.finish("The database has no tables.")
}
