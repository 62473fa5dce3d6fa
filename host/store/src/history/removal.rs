//! Deletes entries with their old files: those that have expired, and those that a person wants forgotten.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension, params};
use toolcell_core::Error;

use super::{History, milliseconds, now};
use crate::files::cannot;

/// How many entries one step of a sweep deletes, so that it keeps no commit waiting.
const BATCH: i64 = 256;
/// How often a process that commits also sweeps, and for how long at most.
const SWEEP_TIME: Duration = Duration::from_secs(1);

impl History {
    /// Deletes one entry, or all, and leaves no trace. Gives how many there were.
    pub fn forget(&self, id: Option<&str>) -> Result<usize, Error> {
        let count = self
            .if_there(|it| it.execute("DELETE FROM entries WHERE ?1 IS NULL OR id = ?1", [id]))?;
        self.wipe().map(|()| count)
    }

    /// Deletes what is kept of a plugin's state in the same way, and says whether there was any.
    pub fn forget_state(&self, plugin: &str) -> Result<bool, Error> {
        let count = self.if_there(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let count = transaction.execute("DELETE FROM states WHERE plugin = ?", [plugin])?;
            transaction.execute(
                "DELETE FROM entries WHERE only_state AND id NOT IN (SELECT call FROM states)",
                [],
            )?;
            transaction.commit().map(|()| count)
        })?;
        if count > 0 {
            self.wipe()?;
        }
        Ok(count > 0)
    }

    fn wipe(&self) -> Result<(), Error> {
        if !self.database.exists() {
            return Ok(());
        }
        while self.remove_dropped()? {}
        self.remove_strays()?;
        self.database.wipe_deleted()
    }

    /// Deletes the entries that are older than `keep`, or with None than the `keep` of the last commit.
    pub fn expire(&self, keep: Option<Duration>) -> Result<(), Error> {
        while self.expire_some(keep)? {}
        Ok(())
    }

    /// Does a part of [`Self::expire`], unless this process has just done so.
    pub fn expire_in_passing(&self, keep: Duration) {
        let mut last_swept = self.last_swept.lock();
        if last_swept.is_some_and(|last| last.elapsed() < SWEEP_TIME) {
            return;
        }
        let started = *last_swept.insert(Instant::now());
        drop(last_swept);
        // What this fails to delete is left for the next time.
        while self.expire_some(Some(keep)) == Ok(true) && started.elapsed() < SWEEP_TIME {}
    }

    /// Says whether there may be more to do.
    fn expire_some(&self, keep: Option<Duration>) -> Result<bool, Error> {
        let expired =
            "SELECT max(number) FROM (SELECT number, time FROM entries ORDER BY number LIMIT ?1)
            WHERE time <= ?2 - coalesce(?3, (SELECT keep FROM usage))";
        let has_deleted = self.if_there(|connection| {
            let given = params![BATCH, now(), keep.map(milliseconds)];
            let last: Option<i64> = connection.query_row(expired, given, |row| row.get(0))?;
            let delete = |last| connection.execute("DELETE FROM entries WHERE number <= ?", [last]);
            Ok(last.map(delete).transpose()?.is_some())
        })?;
        Ok(self.remove_dropped()? || has_deleted)
    }

    /// Removes the files of some deleted entries, and says whether there were any.
    fn remove_dropped(&self) -> Result<bool, Error> {
        let dropped: Vec<(String, u32)> = self.if_there(|connection| {
            let mut select = connection.prepare_cached("SELECT id, files FROM dropped LIMIT ?")?;
            select.query_map([BATCH], |row| row.try_into())?.collect()
        })?;
        for (id, count) in &dropped {
            (0..*count as usize).try_for_each(|number| remove(&self.old_file(id, number)))?;
            self.if_there(|it| it.execute("DELETE FROM dropped WHERE id = ?", [id]))?;
        }
        Ok(!dropped.is_empty())
    }

    /// Removes the files that have no entry, as after a power cut.
    pub(crate) fn remove_strays(&self) -> Result<(), Error> {
        for file in fs::read_dir(self.directory.join("files"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = file.file_name().to_string_lossy().into_owned();
            let id = name.split('-').next().unwrap_or_default();
            let find = |it: &Connection| {
                let mut select = it.prepare_cached("SELECT 1 FROM entries WHERE id = ?")?;
                select.query_row([id], |_| Ok(())).optional()
            };
            if self.if_there(find)?.is_none() {
                remove(&file.path())?;
            }
        }
        Ok(())
    }
}

fn remove(path: &Path) -> Result<(), Error> {
    let removed = path
        .symlink_metadata()
        .and_then(|found| match found.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        });
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(cannot("remove", path)),
    }
}
