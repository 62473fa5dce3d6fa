//! Which bytes this machine has had from which source.
//!
//! A lock file arrives with a cloned repository, so its word that a digest belongs to a source counts for nothing.
//! Only a download writes one of these records, or an approval from before they were kept.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolcell_core::Error;

use super::Remote;
use crate::{Digest, Home, files};

/// How one component came from one source.
#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    /// Where the source sent the download on to, each written as a source. A ceiling that comes later judges these too.
    pub redirects: Vec<String>,
}

impl Provenance {
    /// None if this machine has never had `component` from `source`.
    pub fn load(home: &Home, source: &Remote, component: Digest, manifest: Option<Digest>) -> Option<Self> {
        serde_json::from_slice(&fs::read(path(home, source, component, manifest)).ok()?).ok()
    }

    pub fn save(
        &self,
        home: &Home,
        source: &Remote,
        component: Digest,
        manifest: Option<Digest>,
    ) -> Result<(), Error> {
        let json = serde_json::to_vec(self)
            .map_err(|error| Error::new(format!("cannot record the download: {error}")))?;
        files::write_atomically(&path(home, source, component, manifest), &json)
    }
}

fn path(home: &Home, source: &Remote, component: Digest, manifest: Option<Digest>) -> PathBuf {
    // A URL's query can choose the file, so it counts. A tag does not, since a pin is fetched by its manifest.
    let place = match (source, manifest) {
        (Remote::Web(url), _) => url.to_string(),
        (Remote::Registry(_), Some(manifest)) => format!("{}@{manifest}", source.identity()),
        (Remote::Registry(_), None) => source.identity(),
    };
    // The name is a digest because a query may hold a token.
    home.data.join(format!("sources/v1/{}.json", Digest::of(format!("{component} {place}")).hex()))
}
