//! Keeps plugins' state in SQLite, with the results that are saved under idempotency keys.
//!
//! A new state and the result of the call that made it are stored in one transaction. An empty
//! result is a claim on its key: a call under that key has begun to have effects, and has not ended
//! yet.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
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
/// The `version` of state that has a row.
const PRESENT: &[u8] = b"present";

/// Identifies one piece of state: a plugin's, from one source, in one project, for one client.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StateKey {
    /// The project's `id`, or else its directory.
    pub project: String,
    pub plugin: String,
    pub source: String,
    /// The client's name, which is empty for the local user.
    pub client: String,
}

impl StateKey {
    /// A name for this state or, given an idempotency key, for the result that is kept under that
    /// key.
    pub(crate) fn name(&self, idempotency_key: Option<&str>) -> String {
        let parts = [&*self.project, &self.plugin, &self.source, &self.client]
            .into_iter()
            .chain(idempotency_key);
        Digest::of(parts.collect::<Vec<_>>().join("\0")).hex()
    }
}

/// A name for one plugin of one project. The names of all its results start with this, so that they
/// can be deleted together.
pub(crate) fn owner_name(project: &str, plugin: &str) -> String {
    Digest::of(format!("{project}\0{plugin}")).hex()
}

fn result_name(key: &StateKey, idempotency_key: &str) -> String {
    format!(
        "{}:{}",
        owner_name(&key.project, &key.plugin),
        key.name(Some(idempotency_key))
    )
}

/// Release 0.1 kept results under names that do not show their owner, so they cannot be deleted with its
/// state. A row with this name hides them from that owner until they have all expired.
fn deletion_mark(project: &str, plugin: &str) -> String {
    format!("deleted:{}", owner_name(project, plugin))
}

fn find_result(
    connection: &Connection,
    key: &StateKey,
    idempotency_key: &str,
) -> rusqlite::Result<Option<Vec<u8>>> {
    let query = "SELECT result FROM results WHERE expires >= unixepoch()
        AND (name = ? OR (name = ? AND NOT EXISTS (SELECT 1 FROM results WHERE name = ?)))";
    let names = [
        result_name(key, idempotency_key),
        key.name(Some(idempotency_key)),
        deletion_mark(&key.project, &key.plugin),
    ];
    connection
        .prepare_cached(query)?
        .query_row(names, |row| row.get(0))
        .optional()
}

fn drop_expired_results(connection: &Connection) -> rusqlite::Result<()> {
    connection
        .execute("DELETE FROM results WHERE expires < unixepoch()", [])
        .map(drop)
}

/// Keeps other calls on this machine from using an idempotency key, until it is dropped.
pub struct KeyLock {
    path: PathBuf,
    _file: File,
}

impl Drop for KeyLock {
    /// Removes the lock's file. Callers choose their keys freely, so a file left behind for each
    /// would fill the disk.
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn try_lock_file(path: &Path) -> Result<Option<File>, Error> {
    let file = files::open_lock(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(cannot("lock", path)(error)),
    }
}

/// State as a call finds it.
#[derive(Default)]
pub struct Stored {
    pub value: Option<Vec<u8>>,
    /// The version to pass back when storing a new value. SQLite's writers hold a lock, so there it
    /// only says whether there is a value.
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
    /// The database, which is opened on first use so that a project without state pays nothing.
    connection: Mutex<Option<Connection>>,
}

impl StateStore {
    pub fn new(home: &Home) -> Self {
        Self {
            directory: home.data.join("state"),
            connection: Mutex::new(None),
        }
    }

    pub fn get(&self, key: &StateKey, idempotency_key: Option<&str>) -> Result<Stored, Error> {
        self.with(|connection| {
            let query =
                "SELECT value FROM state WHERE project = ? AND plugin = ? AND source = ? AND client = ?";
            let row = params![key.project, key.plugin, key.source, key.client];
            let value: Option<Vec<u8>> =
                connection.prepare_cached(query)?.query_row(row, |row| row.get(0)).optional()?;
            let version = if value.is_some() { PRESENT.to_vec() } else { Vec::new() };
            let result = idempotency_key.map(|idempotency_key| find_result(connection, key, idempotency_key));
            Ok(Stored { value, version, result: result.transpose()?.flatten() })
        })
    }

    /// Stores a new value. The caller must have held the key's lock since it read `version`.
    /// `commit` is the id of the call's file changes, which this same transaction marks as
    /// committed. Returns false if the state has been deleted or moved meanwhile, since those take
    /// no lock.
    pub fn set(
        &self,
        key: &StateKey,
        version: &[u8],
        Update { value, result }: &Update,
        commit: Option<&str>,
    ) -> Result<bool, Error> {
        let statement = if version == PRESENT {
            "UPDATE state SET value = ?5 WHERE project = ?1 AND plugin = ?2 AND source = ?3 AND client = ?4"
        } else {
            "INSERT OR IGNORE INTO state VALUES (?, ?, ?, ?, ?)"
        };
        self.with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let row = params![key.project, key.plugin, key.source, key.client, value];
            if transaction.prepare_cached(statement)?.execute(row)? == 0 {
                return Ok(false);
            }
            if let Some((idempotency_key, result)) = result {
                drop_expired_results(&transaction)?;
                let row = params![result_name(key, idempotency_key), result, RESULT_SECONDS];
                transaction.execute("REPLACE INTO results VALUES (?, ?, unixepoch() + ?)", row)?;
            }
            if let Some(id) = commit {
                transaction.execute("INSERT INTO commits VALUES (?)", [id])?;
            }
            transaction.commit().map(|()| true)
        })
    }

    pub fn result(&self, key: &StateKey, idempotency_key: &str) -> Result<Option<Vec<u8>>, Error> {
        self.with(|connection| find_result(connection, key, idempotency_key))
    }

    /// Claims an idempotency key. False if it has a claim or a result already.
    pub fn claim_result(&self, key: &StateKey, idempotency_key: &str) -> Result<bool, Error> {
        self.with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            drop_expired_results(&transaction)?;
            let row = params![result_name(key, idempotency_key), RESULT_SECONDS];
            let added = transaction.execute(
                "INSERT OR IGNORE INTO results VALUES (?, x'', unixepoch() + ?)",
                row,
            )?;
            transaction.commit().map(|()| added == 1)
        })
    }

    /// Puts `result` in the place of a claim or, with none, frees the key. A result that is there stays.
    pub fn settle_result(
        &self,
        key: &StateKey,
        idempotency_key: &str,
        result: Option<&[u8]>,
    ) -> Result<(), Error> {
        let name = result_name(key, idempotency_key);
        self.with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            transaction.execute(
                "DELETE FROM results WHERE name = ? AND length(result) = 0",
                [&name],
            )?;
            if let Some(result) = result {
                let row = params![name, result, RESULT_SECONDS];
                transaction.execute(
                    "INSERT OR IGNORE INTO results VALUES (?, ?, unixepoch() + ?)",
                    row,
                )?;
            }
            transaction.commit()
        })
    }

    /// Whether a plugin has state or a kept result, from any source and for any client.
    pub fn has_any(&self, project: &str, plugin: &str) -> Result<bool, Error> {
        let query = "SELECT 1 FROM state WHERE project = ? AND plugin = ?
            UNION ALL SELECT 1 FROM results WHERE name GLOB ? AND expires >= unixepoch()";
        let results = format!("{}:*", owner_name(project, plugin));
        self.with(|connection| {
            connection
                .prepare(query)?
                .exists([project, plugin, &results])
        })
    }

    /// Deletes a plugin's state and kept results, from every source and for every client.
    pub fn delete_all(&self, project: &str, plugin: &str) -> Result<(), Error> {
        // The results go first: one that outlived its state would report a change that is no longer there.
        self.delete_results(project, plugin)?;
        let query = "DELETE FROM state WHERE project = ? AND plugin = ?";
        self.with(|connection| connection.execute(query, [project, plugin]).map(drop))
    }

    /// Deletes a plugin's kept results, and says whether it had any.
    pub fn delete_results(&self, project: &str, plugin: &str) -> Result<bool, Error> {
        self.with(|connection| {
            let mark = params![deletion_mark(project, plugin), RESULT_SECONDS];
            connection.execute(
                "REPLACE INTO results VALUES (?, x'', unixepoch() + ?)",
                mark,
            )?;
            let names = format!("{}:*", owner_name(project, plugin));
            Ok(connection.execute("DELETE FROM results WHERE name GLOB ?", [names])? > 0)
        })
    }

    /// Moves a plugin's state from the project `from` to the project `to`. What `to` has already stays.
    pub fn move_all(&self, from: &str, to: &str, plugin: &str) -> Result<(), Error> {
        // A machine that has never kept state needs no database made for this.
        if !self
            .path()
            .try_exists()
            .map_err(|error| self.unusable(error))?
        {
            return Ok(());
        }
        self.with(|connection| {
            // Looking first spares every later load the database's write lock.
            if connection
                .prepare("SELECT 1 FROM state WHERE project = ? AND plugin = ?")?
                .exists([from, plugin])?
            {
                let query =
                    "UPDATE OR IGNORE state SET project = ? WHERE project = ? AND plugin = ?";
                connection.execute(query, [to, from, plugin])?;
            }
            Ok(())
        })
    }

    pub fn has_commit(&self, id: &str) -> Result<bool, Error> {
        self.with(|connection| {
            connection
                .prepare("SELECT 1 FROM commits WHERE id = ?")?
                .exists([id])
        })
    }

    /// Forgets a commit's id, once the commit's own journal records that it is done.
    pub fn forget_commit(&self, id: &str) -> Result<(), Error> {
        self.with(|connection| {
            connection
                .execute("DELETE FROM commits WHERE id = ?", [id])
                .map(drop)
        })
    }

    /// Takes the lock that a writer of this state holds across processes, until the file is
    /// dropped. Gives None if another writer has it.
    pub fn try_lock(&self, key: &StateKey) -> Result<Option<File>, Error> {
        try_lock_file(&self.directory.join("locks").join(key.name(None)))
    }

    /// Takes the lock on an idempotency key, or gives None if another call is using the key.
    pub fn try_lock_key(
        &self,
        key: &StateKey,
        idempotency_key: &str,
    ) -> Result<Option<KeyLock>, Error> {
        let path = self
            .directory
            .join("locks")
            .join(key.name(Some(idempotency_key)));
        let Some(file) = try_lock_file(&path)? else {
            return Ok(None);
        };
        // The last holder may have removed the file since it was opened here, and then it locks nobody out.
        if file.metadata().map_err(cannot("lock", &path))?.nlink() == 0 {
            return Ok(None);
        }
        Ok(Some(KeyLock { path, _file: file }))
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
                _ => connection
                    .execute("REPLACE INTO ids VALUES (?, ?)", [id, &root])
                    .map(|_| true),
            }
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        let mut slot = self.connection.lock();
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
        Error::new(format!(
            "cannot use the state in {}: {problem}",
            self.path().display()
        ))
    }

    fn open(&self) -> Result<Connection, Error> {
        // SQLite does not wait for other processes when it changes the journal mode, so opening
        // takes a lock of its own.
        let _lock = files::lock(&self.directory.join("open.lock"))?;
        let failed = |error| self.unusable(error);
        let connection = Connection::open(self.path()).map_err(failed)?;
        connection
            .busy_timeout(Duration::from_secs(30))
            .map_err(failed)?;
        match connection
            .pragma_query_value(None, "user_version", |row| row.get(0))
            .map_err(failed)?
        {
            0 => connection
                .execute_batch(&format!(
                    "PRAGMA journal_mode = WAL; {SCHEMA} PRAGMA user_version = {VERSION};"
                ))
                .map_err(failed)?,
            VERSION => {}
            other => return Err(self.unusable(format!("it has version {other}; upgrade toolcell"))),
        }
        connection
            .pragma_update(None, "synchronous", "FULL")
            .map_err(failed)?;
        Ok(connection)
    }
}
