//! The `id` in `toolcell.toml`, which says whose a plugin's state is.
//!
//! A project without an id keeps its state under its directory, and takes that state along when it gains one.
//! A project that had its id from the start must not: what lies under its directory was left by another. The
//! id's own form tells the two apart, so that every machine with a copy of the project agrees.

use toolcell_core::Error;

const NEW_PROJECT_PREFIX: &str = "project-";
const RANDOM_BYTES: usize = 16;

/// An id for a project that is being created.
pub fn for_new_project() -> Result<String, Error> {
    Ok(format!("{NEW_PROJECT_PREFIX}{}", for_existing_project()?))
}

/// An id for a project that has had none so far.
pub fn for_existing_project() -> Result<String, Error> {
    let mut random = [0; RANDOM_BYTES];
    getrandom::fill(&mut random)
        .map_err(|error| Error::new(format!("cannot make a random id: {error}")))?;
    Ok(hex::encode(random))
}

/// Whether a project with this id takes over the state that is kept under its directory.
pub fn inherits_state(id: &str) -> bool {
    let random = id
        .strip_prefix(NEW_PROJECT_PREFIX)
        .and_then(|rest| hex::decode(rest).ok());
    random.is_none_or(|random| random.len() != RANDOM_BYTES)
}
