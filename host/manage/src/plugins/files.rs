//! Changes a project's `toolcell.toml`, lock file and approvals together, or none of them.

use std::fs;
use std::io::ErrorKind;

use toolcell_config::FILE_NAME;
use toolcell_core::Error;
use toolcell_project::Host;
use toolcell_store::{Approvals, LOCK_FILE, files};

/// No reader of the three files takes a larger one.
const MAX_FILE_BYTES: u64 = 64 << 20;

pub fn check_not_locked(host: &Host, change: &str) -> Result<(), Error> {
    if host.options.locked {
        return Err(Error::new(format!(
            "--locked refuses to {change}, which would change {LOCK_FILE}"
        )));
    }
    Ok(())
}

/// Puts the three files back as they were if `change` fails.
pub fn all_or_nothing<T>(
    host: &Host,
    change: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let location = &host.location;
    let mut saved = Vec::new();
    for path in [
        location.resolve(FILE_NAME).real,
        location.root.join(LOCK_FILE),
        Approvals::path(&host.home, &location.root),
    ] {
        let bytes = match files::read_at_most(&path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => Some(bytes.map_err(files::cannot("read", &path))?),
        };
        saved.push((path, bytes));
    }
    change().map_err(|error| {
        let changed = saved
            .iter()
            .filter(|(path, bytes)| files::read_at_most(path, MAX_FILE_BYTES).ok() != *bytes);
        let restored = changed.map(|(path, bytes)| match bytes {
            Some(bytes) => files::write_shared(path, bytes),
            None => fs::remove_file(path)
                .and_then(|()| files::sync_name(path))
                .map_err(files::cannot("remove", path)),
        });
        restored.filter_map(Result::err).fold(error, |error, also| {
            let message = format!("{error}\nwhile undoing the change: {also}");
            error.with_message(message)
        })
    })
}
