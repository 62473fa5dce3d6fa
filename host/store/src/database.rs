//! One SQLite file, opened on first use and again whenever another file has taken its place.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, params_from_iter};
use toolcell_core::Error;

use crate::files;

const VERSION: i64 = 1;
/// How long to wait for another user of the database, who needs it only for a moment.
const PATIENCE: Duration = Duration::from_secs(5);
const STOPPED: &str = "if another toolcell process is stopped, as by Ctrl-Z, continue or end it";

/// What one kind of database holds.
pub struct Layout {
    /// What a message calls it.
    pub contents: &'static str,
    pub schema: &'static str,
    /// What each connection runs first.
    pub settings: &'static str,
    /// What a project takes over from the database of release 0.1: its rows of each table, and how to add them.
    pub inherited: &'static [(&'static str, &'static str)],
}

pub struct Database {
    path: PathBuf,
    layout: &'static Layout,
    /// The database of release 0.1, and the project whose rows move from there when this one is made.
    heritage: Option<(Arc<Self>, String)>,
    open: Mutex<Option<(Connection, Identity)>>,
}

/// The device and inode of the database and of its write-ahead log.
type Identity = [Option<(u64, u64)>; 2];

fn identity(path: &Path) -> Identity {
    [path, &path.with_extension("db-wal")]
        .map(|file| file.metadata().ok().map(|found| (found.dev(), found.ino())))
}

/// The rows that `query` gives, each as its values.
pub fn rows(
    connection: &Connection,
    query: &str,
    given: &[&str],
) -> rusqlite::Result<Vec<Vec<Value>>> {
    let mut statement = connection.prepare(query)?;
    let width = statement.column_count();
    let values = |row: &rusqlite::Row<'_>| (0..width).map(|at| row.get(at)).collect();
    statement
        .query_map(params_from_iter(given), values)?
        .collect()
}

impl Database {
    pub fn new(
        path: PathBuf,
        layout: &'static Layout,
        heritage: Option<(Arc<Self>, String)>,
    ) -> Self {
        Self {
            path,
            layout,
            heritage,
            open: Mutex::default(),
        }
    }

    /// Whether there may be such a file. If that cannot be found out, using it gives the cause.
    pub fn exists(&self) -> bool {
        self.path.try_exists().unwrap_or(true)
    }

    pub fn with<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let slot = self.open.try_lock_for(PATIENCE);
        let mut slot = slot.ok_or_else(|| self.problem(format!("it is busy; {STOPPED}")))?;
        // Writes to a file that has been deleted or replaced would succeed, and be lost.
        if let Some((stale, _)) = slot.take_if(|(_, opened)| *opened != identity(&self.path)) {
            // Closing must not touch the files that have its names by now.
            let _ = stale.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
        let (connection, _) = match &mut *slot {
            Some(open) => open,
            None => slot.insert((self.connect()?, identity(&self.path))),
        };
        // After a failure the file is opened anew, since a person may have mended it in place.
        work(connection).map_err(|error| {
            *slot = None;
            self.unusable(error)
        })
    }

    /// Leaves no trace of deleted rows in the file or in its write-ahead log.
    pub fn wipe_deleted(&self) -> Result<(), Error> {
        let is_blocked = self.with(|connection| {
            connection.execute_batch("VACUUM")?;
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        })?;
        if is_blocked {
            return Err(self.problem(format!("what was deleted cannot be wiped yet; {STOPPED}")));
        }
        Ok(())
    }

    fn problem(&self, problem: impl std::fmt::Display) -> Error {
        let (contents, path) = (self.layout.contents, self.path.display());
        Error::new(format!("cannot use the {contents} in {path}: {problem}"))
    }

    fn unusable(&self, error: rusqlite::Error) -> Error {
        let remedy = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => &format!(
                "restore it from a backup, or move it and its -wal and -shm files away to go on without that {}",
                self.layout.contents
            ),
            Some(ErrorCode::DatabaseBusy) => STOPPED,
            _ => return self.problem(&error).with_source(error),
        };
        self.problem(format!("{error}; {remedy}"))
            .with_source(error)
    }

    fn connect(&self) -> Result<Connection, Error> {
        let failed = |error| self.unusable(error);
        files::create_private_dir(self.path.parent().unwrap_or(&self.path))?;
        let connection = Connection::open(&self.path).map_err(failed)?;
        connection.busy_timeout(PATIENCE).map_err(failed)?;
        connection
            .execute_batch(self.layout.settings)
            .map_err(failed)?;
        if self.is_new(&connection)? {
            // SQLite does not wait for other processes when it changes the journal mode.
            let _lock = files::lock(&self.path.with_extension("lock"))?;
            if self.is_new(&connection)? {
                self.create(&connection)?;
            }
        }
        Ok(connection)
    }

    fn is_new(&self, connection: &Connection) -> Result<bool, Error> {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0));
        match version.map_err(|error| self.unusable(error))? {
            0 => Ok(true),
            VERSION => Ok(false),
            other => Err(self.problem(format!("it has version {other}; upgrade toolcell"))),
        }
    }

    fn create(&self, new: &Connection) -> Result<(), Error> {
        let failed = |error| self.unusable(error);
        let begin = format!(
            "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {}",
            self.layout.schema
        );
        new.execute_batch(&begin).map_err(failed)?;
        let mut copied = Vec::new();
        if let Some((old, project)) = self.heritage.as_ref().filter(|(old, _)| old.exists()) {
            for (from, into) in self.layout.inherited {
                let select = format!("SELECT * FROM {from}");
                let found = old.with(|old| rows(old, &select, &[project]))?;
                copied.extend((!found.is_empty()).then_some((old, project, from)));
                for row in found {
                    let inserted =
                        new.execute(&format!("INSERT INTO {into}"), params_from_iter(row));
                    inserted.map_err(failed)?;
                }
            }
        }
        let commit = format!("PRAGMA user_version = {VERSION}; COMMIT;");
        new.execute_batch(&commit).map_err(failed)?;
        for (old, project, from) in copied {
            // A row that stays is never read again, and goes when its plugin's state is deleted.
            let _ = old.with(|old| old.execute(&format!("DELETE FROM {from}"), [project]));
        }
        Ok(())
    }
}
