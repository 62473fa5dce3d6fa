//! Opens a database so that no statement can change it or reach another file.
//!
//! The host would refuse both anyway. Refusing them here gives a model a message that it can act on.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, OpenFlags};
use toolcell_sdk::prelude::*;

use crate::{quiet, vfs};

/// The pragmas whose argument says what to look at. Any other would set something.
const ASKING_PRAGMAS: [&str; 10] = [
    "foreign_key_check",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "integrity_check",
    "quick_check",
    "table_info",
    "table_list",
    "table_xinfo",
];

/// Gives what `work` makes of one committed state of the database. It may run several times.
pub fn read<T>(path: &Path, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    vfs::register()?;
    quiet::while_unchanged(path, || work(&open(path)?))
}

fn open(path: &Path) -> Result<Connection> {
    let mut database =
        Connection::open_with_flags_and_vfs(path, OpenFlags::SQLITE_OPEN_READ_ONLY, vfs::NAME)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // In exclusive mode, SQLite keeps its index of a `-wal` file in memory, and needs no `-shm` file.
    database.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY")?;
    database.authorizer(Some(authorize))?;
    Ok(database)
}

fn authorize(request: AuthContext<'_>) -> Authorization {
    match request.action {
        AuthAction::Attach { .. } | AuthAction::Detach { .. } => Authorization::Deny,
        AuthAction::Pragma {
            pragma_name,
            pragma_value: Some(_),
        } if !ASKING_PRAGMAS.contains(&&*pragma_name.to_ascii_lowercase()) => Authorization::Deny,
        _ => Authorization::Allow,
    }
}
