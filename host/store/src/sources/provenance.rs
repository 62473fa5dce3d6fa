//! Which bytes this machine has had from which source.
//!
//! A lock file arrives with a cloned repository, so its word that a digest belongs to a source counts for nothing.
//! Only a download writes one of these records, or an approval from before they were kept.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolcell_core::Error;

use super::web::MAX_DOCUMENT_BYTES;
use crate::{Digest, Home, files};

/// How one component came from one source.
#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The redirects that the download followed, each written as a source. They are kept so that a
    /// ceiling which is set later can judge them too.
    pub redirects: Vec<String>,
}

impl Provenance {
    /// Reads the record, or gives None if this machine has never had `component` from `place`.
    pub fn load(home: &Home, place: &str, component: Digest) -> Option<Self> {
        let json = files::read_at_most(&path(home, place, component), MAX_DOCUMENT_BYTES).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn save(&self, home: &Home, place: &str, component: Digest) -> Result<(), Error> {
        let json = serde_json::to_vec(self)
            .map_err(|error| Error::new(format!("cannot record the download: {error}")))?;
        files::write_atomically(&path(home, place, component), &json)
    }
}

fn path(home: &Home, place: &str, component: Digest) -> PathBuf {
    // The name is a digest because a query may hold a token.
    home.data.join(format!(
        "sources/v1/{}.json",
        Digest::of(format!("{component} {place}")).hex()
    ))
}
