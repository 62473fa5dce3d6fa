//! From a plugin's `source` to its stored, described component.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use toolcell_core::Error;
use toolcell_core::config::PluginConfig;
use toolcell_runtime::{Plugin, Progress};
use toolcell_schema::wit::check_header;
use toolcell_store::sources::{CheckRedirect, Fetch, Remote, Verifier};
use toolcell_store::{Approvals, Digest, Lock, Pin};

use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::{LoadEvent, approvals, pins};

pub const BUILTIN: &str = "builtin:";
const BUILTINS: [(&str, &[u8]); 2] =
    [("files", include_bytes!("builtin/files.wasm")), ("fetch", include_bytes!("builtin/fetch.wasm"))];

/// A component that is in the store.
#[derive(Clone, Copy, Debug)]
pub struct Obtained {
    pub digest: Digest,
    /// For one from a registry.
    pub manifest: Option<Digest>,
}

impl Host {
    /// Brings a plugin's component into the store: the one that is `pinned` if its source still has that, and
    /// otherwise whatever the source has now.
    pub async fn obtain(&self, config: &PluginConfig, pinned: Option<&Pin>) -> Result<Obtained, Error> {
        let ceilings = Ceilings::load(&self.builder)?;
        ceilings.check_source(&self.project, config)?;
        let source = &config.source;
        let verifier = self.verifier(config).map_err(|error| error.context("`verify-key`"))?;
        if !self.builder.bytes.contains_key(source)
            && let Some(remote) = Remote::parse(source)?
        {
            if config.unpinned {
                return Err(Error::new(format!(
                    "`pin = false` follows a local file, and {remote} is not one; remove it, and get new versions with `toolcell plugin:update`"
                )));
            }
            // A pin does not excuse a redirect, since whoever wrote the source also wrote the lock file.
            let check_redirect = |source: &str| {
                let redirected = PluginConfig { source: source.to_owned(), ..config.clone() };
                ceilings
                    .check_source(&self.project, &redirected)
                    .map_err(|error| error.context("it redirects"))
            };
            return self.download(config, &remote, pinned, verifier.as_ref(), &check_redirect).await;
        }
        let digest = self.store_source(source)?;
        if let Some(verifier) = verifier {
            verifier.check_file(&self.store, &self.project.absolute(source), digest)?;
        }
        Ok(Obtained { digest, manifest: pinned.and_then(|pin| pin.manifest) })
    }

    /// Whether `pin` is of a remote component that this machine holds, and had from the pin's source.
    pub fn has_fetched(&self, pin: &Pin) -> bool {
        let remote = Remote::parse(&pin.source).ok().flatten();
        remote.is_some_and(|remote| remote.has_supplied(&self.home, &self.store, pin))
    }

    fn has_version_1_approval(&self, config: &PluginConfig, pin: &Pin) -> bool {
        let stored = Approvals::load(&self.home, &self.project.root).unwrap_or_default();
        stored
            .plugins
            .get(&config.name)
            .is_some_and(|approved| approved.is_version_1_of(&pin.digest.to_string()))
    }

    fn verifier(&self, config: &PluginConfig) -> Result<Option<Verifier>, Error> {
        let Some(key_file) = &config.verify_key else { return Ok(None) };
        if config.source.starts_with(BUILTIN) || self.builder.bytes.contains_key(&config.source) {
            return Err(Error::new(
                "this plugin is part of the program, and has no signature; remove the key",
            ));
        }
        Verifier::new(&self.home, &self.project.absolute(key_file)).map(Some)
    }

    async fn download(
        &self,
        config: &PluginConfig,
        remote: &Remote,
        pinned: Option<&Pin>,
        verifier: Option<&Verifier>,
        check_redirect: CheckRedirect<'_>,
    ) -> Result<Obtained, Error> {
        let report = |event| {
            if let Some(report) = &self.builder.on_load {
                report(event);
            }
        };
        let has_begun = AtomicBool::new(false);
        let progress = |received, total| {
            has_begun.store(true, Ordering::Relaxed);
            report(LoadEvent::Downloading { source: remote.to_string(), received, total });
        };
        let fetch = Fetch {
            home: &self.home,
            store: &self.store,
            pinned,
            may_request: &|| approvals::check_may_fetch(&self.builder, &self.home, &self.project, config),
            is_vouched_for: pinned.is_some_and(|pin| self.has_version_1_approval(config, pin)),
            verifier,
            check: check_header,
            check_redirect,
            progress: &progress,
        };
        let fetched = remote.fetch(fetch).await;
        if has_begun.load(Ordering::Relaxed) {
            report(LoadEvent::Downloaded { source: remote.to_string() });
        }
        fetched.map(|(digest, manifest)| Obtained { digest, manifest })
    }

    /// Whether `config`'s plugin belongs in the lock file.
    pub fn is_pinned(&self, config: &PluginConfig) -> bool {
        self.project.file().is_some() && !config.unpinned && !config.source.starts_with(BUILTIN)
    }

    fn store_source(&self, source: &str) -> Result<Digest, Error> {
        let check = |bytes: &[u8]| check_header(bytes).map_err(|error| error.context(source));
        if let Some(bytes) = self.builder.bytes.get(source) {
            return self.store.add_bytes(bytes, check);
        }
        if let Some(name) = source.strip_prefix(BUILTIN) {
            let found = BUILTINS.iter().find(|(builtin, _)| *builtin == name);
            let (_, bytes) = found.ok_or_else(|| {
                Error::new(format!(
                    "there is no {source}; the built-in plugins are builtin:files and builtin:fetch"
                ))
            })?;
            return self.store.add_bytes(bytes, check);
        }
        let file = self.project.absolute(source);
        let looks_like_reference = source.split_once('/').is_some_and(|(_, name)| name.contains(':'));
        if looks_like_reference && !file.exists() {
            return Err(Error::new(format!(
                "there is no file {source}; for a registry, write oci://{source}"
            )));
        }
        self.store.add_file(&file, check)
    }

    pub async fn load_plugin(&self, name: &str, digest: Digest) -> Result<Arc<Plugin>, Error> {
        let (report, name) = (self.builder.on_load.clone(), name.to_owned());
        let progress: Progress = Arc::new(move |started| {
            if let Some(report) = &report {
                let plugin = name.clone();
                report(if started {
                    LoadEvent::Compiling { plugin }
                } else {
                    LoadEvent::Compiled { plugin }
                });
            }
        });
        self.runtime.load(digest, progress).await
    }

    /// The subject of what would run now, pinned or about to be.
    pub async fn subject_now(&self, config: &PluginConfig) -> Result<String, Error> {
        let lock = Lock::load(&self.project.root)?;
        let pinned = lock.plugins.get(&config.name).filter(|_| self.is_pinned(config));
        // A lock file comes with a clone, so its digest counts only if the source really gives those bytes.
        pinned.map_or(Ok(()), |pinned| pins::check_source(config, pinned))?;
        let digest = self.obtain(config, pinned).await?.digest;
        pinned.map_or(Ok(()), |pinned| pins::check_digest(config, pinned, digest))?;
        Ok(self.approval_subject(config, digest))
    }

    /// What an approval is given to: these exact bytes or, with `pin = false`, whatever is at the source.
    pub fn approval_subject(&self, config: &PluginConfig, digest: Digest) -> String {
        if config.source.starts_with(BUILTIN) {
            // Upgrading toolcell must not take an approval away.
            config.source.clone()
        } else if config.unpinned {
            format!("file:{}", self.project.resolve(&config.source).real.display())
        } else {
            digest.to_string()
        }
    }
}
