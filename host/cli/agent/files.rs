//! What the agent commands keep in toolcell's data.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{self, Path, PathBuf};

use toolcell::Error;
use toolcell_project::Options;
use toolcell_store::{Digest, Home, files};

/// The file for what was typed in chats, in a directory that only its owner can enter.
pub fn chat_history(home: &Home) -> Result<PathBuf, Error> {
    let directory = home.data.join("agent");
    files::create_private_dir(&directory)?;
    Ok(directory.join("history"))
}

/// Closes `session` to tools, which could otherwise read what other tools returned, or rewrite the prompts.
pub fn seal_session(options: &mut Options, session: &Path) -> Result<(), Error> {
    options
        .sealed
        .push(path::absolute(session).map_err(files::cannot("keep a session in", session))?);
    Ok(())
}

/// Keeps other processes from `session` until the file is dropped. A save may replace the session
/// file, so the lock cannot be on that.
pub fn lock_session(home: &Home, session: &Path) -> Result<File, Error> {
    let real = real_path(session).map_err(files::cannot("keep a session in", session))?;
    let name = Digest::of(real.as_os_str().as_encoded_bytes()).hex();
    let path = home.data.join("agent/locks").join(name);
    let file = files::open_lock(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::new(format!(
            "another toolcell is using {}: wait until it ends, or name another file",
            session.display()
        ))),
        Err(TryLockError::Error(error)) => Err(files::cannot("lock", &path)(error)),
    }
}

/// The real path of `file`, which is the same before the file exists as after.
fn real_path(file: &Path) -> io::Result<PathBuf> {
    let file = path::absolute(file)?;
    match (file.canonicalize(), file.parent().zip(file.file_name())) {
        (Err(_), Some((directory, name))) => Ok(directory.canonicalize()?.join(name)),
        (real, _) => real,
    }
}
