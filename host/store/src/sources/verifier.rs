//! Checks that a component is signed by a plugin's `verify-key`, and remembers which components
//! have passed.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use reqwest::Client;
use toolcell_core::Error;
use url::Url;

use super::cosign::Key;
use super::web;
use crate::files::{self, cannot};
use crate::{Digest, Home, PluginStore};

/// What is added to a file's name to find the output of `cosign sign-blob`.
const SUFFIXES: [&str; 2] = [".sigstore.json", ".sig"];

pub struct Verifier {
    pub(super) key: Key,
    key_file: PathBuf,
    /// A directory with an empty file for each component that this key has signed. It is in
    /// toolcell's own data, so a project cannot add to it.
    passed: PathBuf,
}

impl Verifier {
    pub fn new(home: &Home, key_file: &Path) -> Result<Self, Error> {
        let key = Key::from_pem(&read_small(key_file)?)
            .map_err(|error| error.context(key_file.display()))?;
        let passed = home
            .data
            .join("verified/v1")
            .join(Digest::of(&key.point).hex());
        Ok(Self {
            key,
            key_file: key_file.to_owned(),
            passed,
        })
    }

    pub(super) fn remembers(&self, component: Digest) -> bool {
        self.passed.join(component.hex()).is_file()
    }

    pub(super) fn remember(&self, component: Digest) -> Result<(), Error> {
        files::write_atomically(&self.passed.join(component.hex()), b"")
    }

    pub(super) fn refusal(&self, has_signatures: bool, command: &str) -> Error {
        let key = self.key_file.display();
        Error::new(if has_signatures {
            format!(
                "no signature of it is by the key {key} and for these bytes; check the key with its publisher"
            )
        } else {
            format!(
                "it is not signed, and `verify-key` demands a signature by {key}; its publisher makes one with {command}"
            )
        })
    }

    /// Checks the stored copy of the file at `source`, so that what was checked is what runs.
    pub fn check_file(
        &self,
        store: &PluginStore,
        source: &Path,
        component: Digest,
    ) -> Result<(), Error> {
        if self.remembers(component) {
            return Ok(());
        }
        let beside = SUFFIXES.map(|suffix| source.with_added_extension(&suffix[1..]));
        let outputs = beside
            .iter()
            .filter(|path| path.exists())
            .map(|path| read_small(path));
        self.check_outputs(
            &store.read(component)?,
            &outputs.collect::<Result<Vec<_>, _>>()?,
        )
        .map_err(|error| error.context(source.display()))
    }

    pub(super) async fn check_download(
        &self,
        client: &Client,
        source: &Url,
        bytes: &[u8],
    ) -> Result<(), Error> {
        if self.remembers(Digest::of(bytes)) {
            return Ok(());
        }
        let mut outputs = Vec::new();
        for suffix in SUFFIXES {
            let mut url = source.clone();
            url.set_path(&format!("{}{suffix}", source.path()));
            let response = web::send(client.get(url), web::Redirects::default()).await?;
            match response.status() {
                status if status.is_success() => outputs.push(web::read_document(response).await?),
                // Object stores answer 403 for a file that is not there.
                status if matches!(status.as_u16(), 403 | 404 | 410) => {}
                status => {
                    return Err(Error::new(format!(
                        "the server answered {status} for its {suffix}; try again later"
                    )));
                }
            }
        }
        self.check_outputs(bytes, &outputs)
    }

    fn check_outputs(&self, bytes: &[u8], outputs: &[Vec<u8>]) -> Result<(), Error> {
        if outputs
            .iter()
            .any(|output| self.key.signed_file(bytes, output))
        {
            return self.remember(Digest::of(bytes));
        }
        Err(self.refusal(
            !outputs.is_empty(),
            "`cosign sign-blob --key KEY --bundle FILE.sigstore.json FILE`",
        ))
    }
}

/// Reads a regular file of bounded size. A cloned repository could make `path` a link to a device
/// that never ends.
fn read_small(path: &Path) -> Result<Vec<u8>, Error> {
    files::read_at_most(path, web::MAX_DOCUMENT_BYTES).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => Error::new(format!(
            "{} is not a regular file of at most {} MiB",
            path.display(),
            web::MAX_DOCUMENT_BYTES >> 20
        )),
        _ => cannot("read", path)(error),
    })
}
