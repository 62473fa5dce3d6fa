//! A project's `toolcell.toml`, lock and approvals, read and changed together.

use std::fs;
use std::io::ErrorKind;

use toolcell_core::config::{Config, FILE_NAME};
use toolcell_store::{Approvals, LOCK_FILE, Lock, files};

use crate::Error;
use crate::ceiling::Ceilings;
use crate::host::Host;

const NEW_FILE: &str = "version = 1\n";

pub struct Snapshot {
    pub text: String,
    pub config: Config,
    pub lock: Lock,
    pub approvals: Approvals,
}

impl Snapshot {
    /// A project that has no `toolcell.toml` yet reads as an empty one.
    pub fn read(host: &Host) -> Result<Self, Error> {
        let root = &host.project.root;
        let exists = root.join(FILE_NAME).symlink_metadata().is_ok();
        let text = if exists { host.project.read_file()? } else { NEW_FILE.to_owned() };
        Ok(Self {
            config: Config::parse(FILE_NAME, &text)?,
            text,
            lock: Lock::load(root)?,
            approvals: Approvals::load(&host.home, root)?,
        })
    }

    /// Refuses a project that asks for more than a ceiling allows, as loading it would.
    pub fn read_within_ceilings(host: &Host) -> Result<Self, Error> {
        let snapshot = Self::read(host)?;
        Ceilings::load(&host.builder)?.parse(&host.project, FILE_NAME, &snapshot.text).map(|_| snapshot)
    }
}

pub fn save_config(host: &Host, text: &str) -> Result<(), Error> {
    files::write_shared(&host.project.resolve(FILE_NAME).real, text.as_bytes())
}

pub fn check_not_locked(host: &Host, change: &str) -> Result<(), Error> {
    if host.builder.locked {
        return Err(Error::new(format!("--locked refuses to {change}, which would change {LOCK_FILE}")));
    }
    Ok(())
}

/// Puts the three files back as they were if `change` fails.
pub fn all_or_nothing<T>(host: &Host, change: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let project = &host.project;
    let mut saved = Vec::new();
    for path in [
        project.resolve(FILE_NAME).real,
        project.root.join(LOCK_FILE),
        Approvals::path(&host.home, &project.root),
    ] {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => Some(bytes.map_err(files::cannot("read", &path))?),
        };
        saved.push((path, bytes));
    }
    change().map_err(|error| {
        let changed = saved.iter().filter(|(path, bytes)| fs::read(path).ok() != *bytes);
        let restored = changed.map(|(path, bytes)| match bytes {
            Some(bytes) => files::write_shared(path, bytes),
            None => fs::remove_file(path).map_err(files::cannot("remove", path)),
        });
        restored
            .filter_map(Result::err)
            .fold(error, |error, also| Error::new(format!("{error}\nwhile undoing the change: {also}")))
    })
}
