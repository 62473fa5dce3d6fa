//! Keeps plugins' state in SQLite, with the results that are saved under idempotency keys.
//!
//! A new state and the result of the call that made it are stored in one transaction. An empty
//! result is a claim on its key: a call under that key has begun to have effects, and has not ended
//! yet.
//!
//! Each project has a database of its own, so that a process that is stopped in the middle of a write holds up no
//! other project. Release 0.1 kept all projects in one, from which each project's rows are moved when it is first used.

mod layout;

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use serde::{Deserialize, Serialize};
use toolcell_core::Error;

use self::layout::LAYOUT;
use crate::database::{Database, rows};
use crate::files::{self, cannot};
use crate::{Digest, Home};

/// The most that one plugin may keep in one project.
pub const MAX_STATE_BYTES: usize = 8 << 20;
/// How long a result is kept under its idempotency key.
pub(crate) const RESULT_SECONDS: i64 = 24 * 3600;
/// A process uses one project's database, and a second while that project gains an id.
const MAX_OPEN_DATABASES: usize = 8;
/// The `version` of state that has a row.
const PRESENT: &[u8] = b"present";

/// Identifies one piece of state: a plugin's, from one source, in one project, for one client.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub key: StateKey,
    /// The version that the call read. The update succeeds only if the state still has it.
    pub version: Vec<u8>,
    pub value: Vec<u8>,
    pub result: Option<(String, Vec<u8>)>,
}

pub struct StateStore {
    directory: PathBuf,
    /// The database of release 0.1, which is never made. Its results are read from there until they expire.
    shared: Arc<Database>,
    /// Each project's database. None is opened before it is used, so a project without state pays nothing.
    own: Mutex<HashMap<String, Arc<Database>>>,
}

impl StateStore {
    pub fn new(home: &Home) -> Self {
        let directory = home.data.join("state");
        Self {
            shared: Arc::new(Database::new(directory.join("state.db"), &LAYOUT, None)),
            own: Mutex::default(),
            directory,
        }
    }

    fn shared(&self) -> Option<Arc<Database>> {
        self.shared.exists().then(|| self.shared.clone())
    }

    fn own(&self, project: &str) -> Arc<Database> {
        let mut own = self.own.lock();
        if let Some(database) = own.get(project) {
            return database.clone();
        }
        if own.len() >= MAX_OPEN_DATABASES {
            own.clear();
        }
        let heritage = Some((self.shared.clone(), project.to_owned()));
        let path = self
            .directory
            .join(format!("{}.db", Digest::of(project).hex()));
        let database = Arc::new(Database::new(path, &LAYOUT, heritage));
        own.insert(project.to_owned(), database.clone());
        database
    }

    /// The databases that may hold something of `project`, its own first.
    fn all_of(&self, project: &str) -> impl Iterator<Item = Arc<Database>> + use<> {
        [self.own(project)].into_iter().chain(self.shared())
    }

    /// The database that has a commit's id. A journal of release 0.1 names no project.
    fn of_commit(&self, project: Option<&str>) -> Option<Arc<Database>> {
        project
            .map(|project| self.own(project))
            .or_else(|| self.shared())
    }

    /// Reads the state. A writer holds its lock by now, so no result can come between the two reads.
    pub fn get(&self, key: &StateKey, idempotency_key: Option<&str>) -> Result<Stored, Error> {
        let query = "SELECT value FROM state WHERE project = ? AND plugin = ? AND source = ? AND client = ?";
        let value: Option<Vec<u8>> = self.own(&key.project).with(|connection| {
            let row = params![key.project, key.plugin, key.source, key.client];
            let mut statement = connection.prepare_cached(query)?;
            statement.query_row(row, |row| row.get(0)).optional()
        })?;
        let version = value.as_ref().map_or(&[][..], |_| PRESENT).to_vec();
        let result = idempotency_key.map(|idempotency_key| self.result(key, idempotency_key));
        Ok(Stored {
            value,
            version,
            result: result.transpose()?.flatten(),
        })
    }

    /// Stores new values of one `project`, all or none. The caller must have held each key's lock since it read its
    /// version. `commit` is the id of the call's file changes, which this same transaction marks as committed. Returns
    /// false if a state has been deleted or moved meanwhile, since those take no lock.
    pub fn set(
        &self,
        project: &str,
        updates: &[Update],
        commit: Option<&str>,
    ) -> Result<bool, Error> {
        self.own(project).with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            for Update { key, version, value, result } in updates {
                let statement = if version == PRESENT {
                    "UPDATE state SET value = ?5 WHERE project = ?1 AND plugin = ?2 AND source = ?3 AND client = ?4"
                } else {
                    "INSERT OR IGNORE INTO state VALUES (?, ?, ?, ?, ?)"
                };
                let row = params![project, key.plugin, key.source, key.client, value];
                if transaction.prepare_cached(statement)?.execute(row)? == 0 {
                    return Ok(false);
                }
                if let Some((idempotency_key, result)) = result {
                    drop_expired_results(&transaction)?;
                    let row = params![result_name(key, idempotency_key), result, RESULT_SECONDS];
                    transaction.execute("REPLACE INTO results VALUES (?, ?, unixepoch() + ?)", row)?;
                }
            }
            if let Some(id) = commit {
                transaction.execute("INSERT INTO commits VALUES (?)", [id])?;
            }
            transaction.commit().map(|()| true)
        })
    }

    /// Gives each key of `project` its value, or none, in one transaction with the id of a `commit`. The caller holds
    /// the keys' locks.
    pub fn put_back<'a>(
        &self,
        project: &str,
        values: impl Iterator<Item = (&'a StateKey, Option<&'a [u8]>)>,
        commit: &str,
    ) -> Result<(), Error> {
        let delete =
            "DELETE FROM state WHERE project = ? AND plugin = ? AND source = ? AND client = ?";
        self.own(project).with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            for (key, value) in values {
                let row = params![project, key.plugin, key.source, key.client, value];
                match value {
                    Some(_) => {
                        transaction.execute("REPLACE INTO state VALUES (?, ?, ?, ?, ?)", row)?
                    }
                    None => transaction.execute(delete, &row[..4])?,
                };
            }
            transaction.execute("INSERT INTO commits VALUES (?)", [commit])?;
            transaction.commit()
        })
    }

    /// Frees an idempotency key, whatever is kept under it.
    pub fn forget_result(&self, key: &StateKey, idempotency_key: &str) -> Result<(), Error> {
        let name = result_name(key, idempotency_key);
        let delete = |it: &Connection| it.execute("DELETE FROM results WHERE name = ?", [name]);
        self.own(&key.project).with(delete).map(drop)
    }

    pub fn result(&self, key: &StateKey, idempotency_key: &str) -> Result<Option<Vec<u8>>, Error> {
        let find = |connection: &Connection| find_result(connection, key, idempotency_key);
        let mut databases = self.all_of(&key.project);
        databases
            .find_map(|database| database.with(find).transpose())
            .transpose()
    }

    /// Claims an idempotency key. False if it has a claim or a result already.
    pub fn claim_result(&self, key: &StateKey, idempotency_key: &str) -> Result<bool, Error> {
        self.own(&key.project).with(|connection| {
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
        self.own(&key.project).with(|connection| {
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
        let exists = |it: &Connection| it.prepare(query)?.exists([project, plugin, &results]);
        self.all_of(project)
            .try_fold(false, |found, database| Ok(found || database.with(exists)?))
    }

    /// Deletes a plugin's state and kept results, from every source and for every client, and leaves no trace of them.
    pub fn delete_all(&self, project: &str, plugin: &str) -> Result<(), Error> {
        // The results go first: one that outlived its state would report a change that is no longer there.
        self.delete_results(project, plugin)?;
        let query = "DELETE FROM state WHERE project = ? AND plugin = ?";
        self.all_of(project).try_for_each(|database| {
            database.with(|connection| connection.execute(query, [project, plugin]))?;
            database.wipe_deleted()
        })
    }

    /// Deletes a plugin's kept results in the same way, and says whether it had any.
    pub fn delete_results(&self, project: &str, plugin: &str) -> Result<bool, Error> {
        let delete = |connection: &Connection| {
            let mark = params![deletion_mark(project, plugin), RESULT_SECONDS];
            connection.execute(
                "REPLACE INTO results VALUES (?, x'', unixepoch() + ?)",
                mark,
            )?;
            drop_expired_results(connection)?;
            let names = format!("{}:*", owner_name(project, plugin));
            connection.execute("DELETE FROM results WHERE name GLOB ?", [names])
        };
        let mut had_any = false;
        for database in self.all_of(project) {
            if database.with(delete)? > 0 {
                had_any = true;
                database.wipe_deleted()?;
            }
        }
        Ok(had_any)
    }

    /// Moves a plugin's state from the project `from` to the project `to`. What `to` has already stays.
    pub fn move_all(&self, from: &str, to: &str, plugin: &str) -> Result<(), Error> {
        let (source, target) = (self.own(from), self.own(to));
        let select = "SELECT source, client, value FROM state WHERE project = ?1 AND plugin = ?2";
        let has_rows = |it: &Connection| it.prepare(select)?.exists([from, plugin]);
        // Looking first spares every later load the write lock, and a project that never had state its database.
        if !(source.exists() || self.shared.exists()) || !source.with(has_rows)? {
            return Ok(());
        }
        let insert = "INSERT OR IGNORE INTO state VALUES (?, ?, ?, ?, ?)";
        let delete =
            "DELETE FROM state WHERE project = ? AND plugin = ? AND source = ? AND client = ?";
        // A row is deleted only once its copy is stored, so a crash in between leaves a spare one.
        source.with(|connection| {
            let old = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            for row in rows(&old, select, &[from, plugin])? {
                let copy = params![to, plugin, row[0], row[1], row[2]];
                match target.with(|new| new.execute(insert, copy)) {
                    Ok(0) => {}
                    Ok(_) => _ = old.execute(delete, params![from, plugin, row[0], row[1]])?,
                    Err(error) => return old.commit().map(|()| Err(error)),
                }
            }
            old.commit().map(Ok)
        })?
    }

    pub fn has_commit(&self, project: Option<&str>, id: &str) -> Result<bool, Error> {
        let query = "SELECT 1 FROM commits WHERE id = ?";
        self.of_commit(project).map_or(Ok(false), |database| {
            database.with(|connection| connection.prepare(query)?.exists([id]))
        })
    }

    /// Forgets a commit's id, once the commit's own journal records that it is done.
    pub fn forget_commit(&self, project: Option<&str>, id: &str) -> Result<(), Error> {
        let query = "DELETE FROM commits WHERE id = ?";
        self.of_commit(project).map_or(Ok(()), |database| {
            database.with(|connection| connection.execute(query, [id]).map(drop))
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
        self.own(id).with(|connection| {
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
}
