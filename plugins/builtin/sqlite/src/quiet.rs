//! Stands in for a lock. An answer counts only if nothing that it was read from has changed meanwhile.
//!
//! A writer with a journal changes the database's file only while that journal has a header. One with a `-wal` file appends
//! to that, which is harmless, until it copies pages into the database's file or starts the log again under a new header.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use common::disk::OpenFile;
use common::show::{self, Attempt};
use toolcell_sdk::prelude::*;

/// A file's times advance in ticks. Once its last change is this old, another cannot get the same time.
const TICK: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(2);
const DATABASE_HEADER_BYTES: usize = 100;
const WAL_HEADER_BYTES: usize = 32;

/// What changes whenever a read in progress could go wrong.
#[derive(PartialEq)]
struct Stamp {
    changed: Duration,
    size: u64,
    header: Vec<u8>,
    wal_header: Vec<u8>,
    is_half_written: bool,
}

impl Stamp {
    fn take(path: &Path) -> Result<Self> {
        let file = OpenFile::open(path).attempt("read", path)?;
        let header = file
            .read_at(0, DATABASE_HEADER_BYTES)
            .attempt("read", path)?;
        if !header.is_empty() && !header.starts_with(b"SQLite format 3\0") {
            bail!(
                "{} is not a SQLite database, or it is encrypted",
                show::path(path)
            );
        }
        let journal_start = start_beside(path, "-journal", 1)?;
        let wal_header = start_beside(path, "-wal", WAL_HEADER_BYTES)?;
        // This comes last, so that a writer that had no journal a moment ago cannot have changed the file unseen.
        let stat = file.stat().attempt("read", path)?;
        let changed = stat
            .status_change_timestamp
            .context("the file has no times")?;
        Ok(Self {
            changed: Duration::new(changed.seconds, changed.nanoseconds),
            size: stat.size,
            header,
            wal_header,
            is_half_written: journal_start.iter().any(|byte| *byte != 0),
        })
    }

    fn is_settled(&self, now: Duration) -> bool {
        !self.is_half_written && now.abs_diff(self.changed) > TICK
    }
}

/// The first bytes of the file whose name is the database's and then `ending`, or none if it does not exist.
fn start_beside(database: &Path, ending: &str, length: usize) -> Result<Vec<u8>> {
    let mut path = database.to_owned();
    path.as_mut_os_string().push(ending);
    let read = || -> io::Result<_> {
        OpenFile::open_if_there(&path)?.map_or(Ok(Vec::new()), |file| file.read_at(0, length))
    };
    match read() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "permission denied for {}, without which the answer could be wrong. Grant the database's folder: \
             a call still reaches only the database that it names",
            show::path(&path)
        ),
        read => read.attempt("read", &path),
    }
}

/// Runs `read` until it has had the database at `path` to itself, or for as long as that is worth trying.
pub fn while_unchanged<T>(path: &Path, read: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        let now = SystemTime::UNIX_EPOCH.elapsed()?;
        let before = Stamp::take(path)?;
        if before.is_settled(now) {
            let answer = read();
            if Stamp::take(path)? == before {
                return answer;
            }
        }
        if start.elapsed() > PATIENCE {
            let cause = match before.is_half_written {
                true => {
                    "is in the middle of another program's transaction, or of one that was cut off and that sqlite3 will mend"
                }
                false => "keeps changing, since another program is writing it",
            };
            bail!("{} {cause}; try again later", show::path(path));
        }
        std::thread::sleep(TICK / 4);
    }
}
