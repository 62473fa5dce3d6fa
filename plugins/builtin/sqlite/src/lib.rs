//! `builtin:sqlite`. It only reads, since WASI has no locks, and writing without them loses other programs' data.

mod connection;
mod quiet;
mod rows;
mod schema;
mod vfs;

use common::{Pager, TextPage};
use toolcell_sdk::prelude::*;

use crate::rows::{Parameters, Rows};

struct Sqlite;

#[agent_tools]
impl Sqlite {
    /// Give the SQL that defines a SQLite database's tables, indexes, views and triggers.
    #[requires(optional(read = "{path}-wal", read = "{path}-journal"))]
    fn sqlite_schema(
        path: ReadPath,
        offset: Option<u32>,
        digest: Option<String>,
    ) -> Result<String> {
        connection::read(&path, |database| {
            schema::describe(database, TextPage::new(offset, None, digest.clone())?)
        })
    }

    /// Run one SQL statement that only reads, on a SQLite database.
    #[requires(optional(read = "{path}-wal", read = "{path}-journal"))]
    fn sqlite_query(
        path: ReadPath,
        sql: String,
        /// A list for ?, or an object for :name
        parameters: Option<Parameters>,
        /// Rows to skip
        offset: Option<u32>,
        digest: Option<String>,
    ) -> Result<Rows> {
        connection::read(&path, |database| {
            let pager = Pager::new(offset, None, digest.clone())?;
            rows::query(database, &sql, parameters.as_ref(), pager)
        })
    }
}
