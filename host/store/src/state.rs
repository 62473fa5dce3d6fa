//! Plugins' state, in SQLite.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};
use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::{Digest, Home};

/// The most that one plugin may keep in one project.
pub const MAX_STATE_BYTES: usize = 8 << 20;
/// How long a result is kept under its idempotency key.
pub(crate) const RESULT_SECONDS: i64 = 24 * 3600;
const VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS state (
        project TEXT, plugin TEXT, source TEXT, client TEXT, value BLOB NOT NULL,
        PRIMARY KEY (project, plugin, source, client)
    );
    CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, result BLOB NOT NULL, expires INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS results_by_age ON results (expires);
    CREATE TABLE IF NOT EXISTS commits (id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS ids (id TEXT PRIMARY KEY, root TEXT NOT NULL);";

/// Whose state it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StateKey {
    /// The project's `id`, or else its directory.
    pub project: String,
    pub plugin: String,
    pub source: String,
    /// Empty for the local user.
    pub client: String,
}

impl StateKey {
    /// A name for this state, or with an idempotency key for one result of it.
    pub(crate) fn name(&self, idempotency_key: Option<&str>) -> String {
        let parts =
            [&*self.project, &self.plugin, &self.source, &self.client].into_iter().chain(idempotency_key);
        Digest::of(parts.collect::<Vec<_>>().join("\0")).hex()
    }
}

/// State as a call finds it.
#[derive(Default)]
pub struct Stored {
    pub value: Option<Vec<u8>>,
    /// What a compare-and-set compares. SQLite has locks in its place.
    pub version: Vec<u8>,
    /// What an earlier call with the same idempotency key returned.
    pub result: Option<Vec<u8>>,
}

/// A new value, and the result to keep under the caller's idempotency key.
pub struct Update {
    pub value: Vec<u8>,
    pub result: Option<(String, Vec<u8>)>,
}

pub struct StateStore {
    directory: PathBuf,
    /// Opened on first use, so that a project without state pays nothing.
    connection: Mutex<Option<Connection>>,
}

impl StateStore {
    pub fn new(home: &Home) -> Self {
        Self { directory: home.data.join("state"), connection: Mutex::new(None) }
    }

    pub fn get(&self, key: &StateKey, idempotency_key: Option<&str>) -> Result<Stored, Error> {
        self.with(|connection| {
            let query =
                "SELECT value FROM state WHERE project = ? AND plugin = ? AND source = ? AND client = ?";
            let row = params![key.project, key.plugin, key.source, key.client];
            let value = connection.prepare_cached(query)?.query_row(row, |row| row.get(0)).optional()?;
            let query = "SELECT result FROM results WHERE name = ? AND expires >= unixepoch()";
            let result = idempotency_key.map(|_| {
                connection.query_row(query, [key.name(idempotency_key)], |row| row.get(0)).optional()
            });
            Ok(Stored { value, version: Vec::new(), result: result.transpose()?.flatten() })
        })
    }

    /// The caller must have held the key's lock since it read the old value. A `commit` of files is decided by
    /// the same transaction.
    pub fn set(
        &self,
        key: &StateKey,
        Update { value, result }: &Update,
        commit: Option<&str>,
    ) -> Result<(), Error> {
        self.with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let row = params![key.project, key.plugin, key.source, key.client, value];
            transaction.prepare_cached("REPLACE INTO state VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
            if let Some((idempotency_key, result)) = result {
                transaction.execute("DELETE FROM results WHERE expires < unixepoch()", [])?;
                let row = params![key.name(Some(idempotency_key)), result, RESULT_SECONDS];
                transaction.execute("REPLACE INTO results VALUES (?, ?, unixepoch() + ?)", row)?;
            }
            if let Some(id) = commit {
                transaction.execute("INSERT INTO commits VALUES (?)", [id])?;
            }
            transaction.commit()
        })
    }

    /// Whether a plugin has state from any source, for any client.
    pub fn has_any(&self, project: &str, plugin: &str) -> Result<bool, Error> {
        let query = "SELECT 1 FROM state WHERE project = ? AND plugin = ?";
        self.with(|connection| connection.prepare(query)?.exists([project, plugin]))
    }

    /// Deletes a plugin's state from every source, for every client.
    pub fn delete_all(&self, project: &str, plugin: &str) -> Result<(), Error> {
        let query = "DELETE FROM state WHERE project = ? AND plugin = ?";
        self.with(|connection| connection.execute(query, [project, plugin]).map(drop))
    }

    pub fn has_commit(&self, id: &str) -> Result<bool, Error> {
        self.with(|connection| connection.prepare("SELECT 1 FROM commits WHERE id = ?")?.exists([id]))
    }

    /// For a commit whose journal now says itself that it is done.
    pub fn forget_commit(&self, id: &str) -> Result<(), Error> {
        self.with(|connection| connection.execute("DELETE FROM commits WHERE id = ?", [id]).map(drop))
    }

    /// The lock that a writer holds across processes, until the file is dropped. None if another has it.
    pub fn try_lock(&self, key: &StateKey) -> Result<Option<File>, Error> {
        let path = self.directory.join("locks").join(key.name(None));
        let file = files::open_lock(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot("lock", &path)(error)),
        }
    }

    /// Gives `id` to the project at `root`, unless a project elsewhere that `still_has_it` holds it.
    pub fn claim_id(
        &self,
        id: &str,
        root: &Path,
        still_has_it: impl Fn(&Path) -> bool,
    ) -> Result<bool, Error> {
        let root = root.to_string_lossy();
        self.with(|connection| {
            let holder: Option<String> = connection
                .query_row("SELECT root FROM ids WHERE id = ?", [id], |row| row.get(0))
                .optional()?;
            match holder {
                Some(holder) if holder == root => Ok(true),
                Some(holder) if still_has_it(Path::new(&holder)) => Ok(false),
                _ => connection.execute("REPLACE INTO ids VALUES (?, ?)", [id, &root]).map(|_| true),
            }
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let connection = match &mut *slot {
            Some(connection) => connection,
            None => slot.insert(self.open()?),
        };
        work(connection).map_err(|error| self.unusable(error))
    }

    fn path(&self) -> PathBuf {
        self.directory.join("state.db")
    }

    fn unusable(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot use the state in {}: {problem}", self.path().display()))
    }

    fn open(&self) -> Result<Connection, Error> {
        // Changing the journal mode does not wait for other processes, as other statements do.
        let _lock = files::lock(&self.directory.join("open.lock"))?;
        let failed = |error| self.unusable(error);
        let connection = Connection::open(self.path()).map_err(failed)?;
        connection.busy_timeout(Duration::from_secs(30)).map_err(failed)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)? {
            0 => connection
                .execute_batch(&format!(
                    "PRAGMA journal_mode = WAL; {SCHEMA} PRAGMA user_version = {VERSION};"
                ))
                .map_err(failed)?,
            VERSION => {}
            other => return Err(self.unusable(format!("it has version {other}; upgrade toolcell"))),
        }
        connection.pragma_update(None, "synchronous", "FULL").map_err(failed)?;
        Ok(connection)
    }
}
