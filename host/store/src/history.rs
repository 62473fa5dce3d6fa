//! A project's history: what each commit replaced or deleted, so that a person can take it back.
//!
//! An entry is a row in SQLite, and its old files lie beside that, in a directory that only this user can enter. The
//! row is added before the commit's first change, and withdrawn if the commit fails. The files come once it stands.

mod entry;
mod layout;
mod removal;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toolcell_core::{Error, text};
use toolcell_policy::Retention;

pub use self::entry::{Details, Entry, FormerState, KeptResult, OldFiles, follow_move};
use self::layout::LAYOUT;
use crate::database::Database;
use crate::files;
use crate::uses::DAY;
use crate::{Home, StateKey};

pub(crate) const DIRECTORY: &str = "history";

pub struct History {
    directory: PathBuf,
    database: Database,
    last_swept: Mutex<Option<Instant>>,
}

fn milliseconds(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

fn now() -> i64 {
    milliseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn damaged(error: serde_json::Error) -> Error {
    Error::new(format!(
        "an entry of the history is damaged ({error}); `toolcell change:forget --all` empties the history"
    ))
}

/// Deletes the oldest entries if that leaves room for `bytes`, and says whether there is room. An entry that is
/// under a day old stays, so that a stream of small changes cannot push out a deletion.
fn make_room(connection: &Connection, bytes: i64, retention: Retention) -> rusqlite::Result<bool> {
    let used: i64 =
        (connection.prepare_cached("SELECT bytes FROM usage")?).query_row([], |row| row.get(0))?;
    let size = retention.size.try_into().unwrap_or(i64::MAX);
    let mut lacking = used.saturating_add(bytes) - size;
    if lacking <= 0 {
        return Ok(true);
    }
    let young = now() - milliseconds(DAY.min(retention.keep));
    let mut oldest =
        connection.prepare("SELECT number, bytes, time FROM entries ORDER BY number")?;
    let mut oldest = oldest.query([])?;
    while let Some(row) = oldest.next()?
        && row.get::<_, i64>(2)? <= young
    {
        lacking -= row.get::<_, i64>(1)?;
        if lacking <= 0 {
            connection.execute(
                "DELETE FROM entries WHERE number <= ?",
                [row.get::<_, i64>(0)?],
            )?;
            return Ok(true);
        }
    }
    Ok(false)
}

impl History {
    pub fn new(home: &Home, root: &Path) -> Self {
        Self::at(home.of_project(DIRECTORY, root))
    }

    /// The history whose [`Self::name`] a journal has.
    pub fn named(home: &Home, name: &str) -> Self {
        Self::at(home.data.join(DIRECTORY).join(name))
    }

    pub(crate) fn at(directory: PathBuf) -> Self {
        Self {
            database: Database::new(directory.join("history.db"), &LAYOUT, None),
            directory,
            last_swept: Mutex::default(),
        }
    }

    pub fn name(&self) -> String {
        let name = self.directory.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Where the old file or tree with this number is kept for the call `id`.
    pub fn old_file(&self, id: &str, number: usize) -> PathBuf {
        self.directory.join(format!("files/{id}-{number}"))
    }

    /// Does `work` if the project has a history, and makes none.
    fn if_there<T: Default>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        if !self.database.exists() {
            return Ok(T::default());
        }
        self.database.with(work)
    }

    /// Whether an entry of so many bytes could be added now.
    pub fn has_room(&self, bytes: u64, retention: Retention) -> bool {
        let fits = self.database.with(|connection| {
            // What is deleted to make room comes back, since this is never committed.
            let _trial = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            make_room(connection, bytes.min(1 << 50) as i64, retention)
        });
        fits == Ok(true)
    }

    /// Adds an entry, or fails with the reason. An undo is added whatever its size, since only a person makes one.
    pub fn add(
        &self,
        entry: &Entry,
        details: &Details<&[impl Serialize]>,
        old_files: OldFiles,
        states: &[FormerState],
        retention: Retention,
    ) -> Result<(), Error> {
        files::create_private_dir(&self.directory.join("files"))?;
        let only_state = details.steps.is_empty();
        let json = serde_json::to_string(entry).map_err(damaged)?;
        let details = serde_json::to_string(details).map_err(damaged)?;
        let in_database = states.iter().flat_map(|it| &it.before).map(Vec::len);
        let in_database = in_database.sum::<usize>() + json.len() + details.len();
        let size = old_files.bytes.saturating_add(in_database as u64);
        // The total has to stay an integer, and a sparse file can claim any size.
        let bytes = size.min(1 << 50) as i64;

        let fits = self.database.with(|connection| {
            let transaction =
                Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            if !make_room(connection, bytes, retention)? && entry.undoes.is_empty() {
                return Ok(false);
            }
            let (id, count, time, keep) = (
                &entry.id,
                old_files.count as i64,
                now(),
                milliseconds(retention.keep),
            );
            let row = params![id, entry.run, time, bytes, count, only_state, json, details];
            connection
                .prepare_cached("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(row)?;
            connection
                .prepare_cached("UPDATE usage SET keep = ?")?
                .execute([keep])?;
            for FormerState { key, before, after } in states {
                let row = params![id, key.plugin, key.source, key.client, after, before];
                connection.execute("INSERT INTO states VALUES (?, ?, ?, ?, ?, ?)", row)?;
            }
            for call in &entry.undoes {
                connection.execute("INSERT INTO undoings VALUES (?, ?)", [call, id])?;
            }
            transaction.commit().map(|()| true)
        })?;
        if fits {
            return Ok(());
        }
        Err(Error::new(format!(
            "the history has no room for its {}; the user can raise `size` under [history], which is {}",
            text::size(size),
            text::size(retention.size)
        )))
    }

    /// Deletes the entry of a commit that has changed nothing after all. The same call may be added again.
    pub fn withdraw(&self, id: &str) -> Result<(), Error> {
        self.if_there(|connection| {
            let transaction = connection.unchecked_transaction()?;
            transaction.execute("DELETE FROM entries WHERE id = ?", [id])?;
            transaction.execute("DELETE FROM dropped WHERE id = ?", [id])?;
            transaction.commit()
        })
    }

    pub fn find(&self, id: &str) -> Result<Option<Entry>, Error> {
        Ok(self.select("WHERE id = ?", params![id])?.pop())
    }

    /// The newest entries, newest first: up to `count`, after the first `skipped`.
    pub fn newest(&self, skipped: usize, count: usize) -> Result<Vec<Entry>, Error> {
        let [skipped, count] = [skipped, count].map(|it| i64::try_from(it).unwrap_or(i64::MAX));
        self.select(
            "ORDER BY number DESC LIMIT ? OFFSET ?",
            params![count, skipped],
        )
    }

    /// Newest first.
    pub fn of_run(&self, run: &str) -> Result<Vec<Entry>, Error> {
        self.select("WHERE run = ? ORDER BY number DESC", params![run])
    }

    fn select(&self, clauses: &str, given: &[&dyn rusqlite::ToSql]) -> Result<Vec<Entry>, Error> {
        let stored = self.texts(&format!("SELECT entry FROM entries {clauses}"), given)?;
        let parse = |json: &String| serde_json::from_str(json).map_err(damaged);
        stored.iter().map(parse).collect()
    }

    fn texts(&self, query: &str, given: &[&dyn rusqlite::ToSql]) -> Result<Vec<String>, Error> {
        self.if_there(|it| {
            it.prepare_cached(query)?
                .query_map(given, |row| row.get(0))?
                .collect()
        })
    }

    pub fn details<Steps: DeserializeOwned>(&self, id: &str) -> Result<Details<Steps>, Error> {
        let stored = self.texts("SELECT details FROM entries WHERE id = ?", params![id])?;
        let gone = || Error::new(format!("the history no longer has the call {id}"));
        serde_json::from_str(stored.first().ok_or_else(gone)?).map_err(damaged)
    }

    /// The state that the call `id` changed, with the keys that it has in `project`.
    pub fn states(&self, id: &str, project: &str) -> Result<Vec<FormerState>, Error> {
        let query = "SELECT plugin, source, client, before, after FROM states WHERE call = ?";
        let state = |row: &rusqlite::Row<'_>| {
            let key = StateKey {
                project: project.to_owned(),
                plugin: row.get(0)?,
                source: row.get(1)?,
                client: row.get(2)?,
            };
            Ok(FormerState {
                key,
                before: row.get(3)?,
                after: row.get(4)?,
            })
        };
        self.if_there(|it| it.prepare_cached(query)?.query_map([id], state)?.collect())
    }

    /// The undo that has taken the call `id` back, unless that was undone in turn.
    pub fn undone_by(&self, id: &str) -> Result<Option<String>, Error> {
        for undo in self.texts("SELECT undo FROM undoings WHERE call = ?", params![id])? {
            if self.undone_by(&undo)?.is_none() {
                return Ok(Some(undo));
            }
        }
        Ok(None)
    }
}
