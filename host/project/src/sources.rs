//! Brings a plugin's component from its source into the store.
//!
//! Every command comes through here, so none fetches from a source that a ceiling refuses or that nobody approved.

use std::sync::atomic::{AtomicBool, Ordering};

use toolcell_core::{Cause, Error, ProblemKind};
use toolcell_policy::{PluginConfig, Source};
use toolcell_schema::module::check_plugin;
use toolcell_store::sources::{Fetch, Remote, Verifier};
use toolcell_store::{Digest, Pin};

use crate::approvals;
use crate::builtins::BUILTINS;
use crate::host::Host;
use crate::options::LoadEvent;
use crate::pins::{self, Obtained};
use crate::settings::Settings;

/// Reports the end of a download that has begun, also of one that is dropped midway.
struct Display<'a> {
    host: &'a Host,
    remote: &'a Remote,
    has_begun: AtomicBool,
}

impl Drop for Display<'_> {
    fn drop(&mut self) {
        if *self.has_begun.get_mut() {
            self.host.options.report(LoadEvent::Downloaded {
                source: self.remote.to_string(),
            });
        }
    }
}

impl Settings {
    /// Stores the component that is `pinned` if the source still has that, and otherwise whatever it has now.
    pub async fn obtain(
        &self,
        config: &PluginConfig,
        pinned: Option<&Pin>,
    ) -> Result<Obtained, Error> {
        self.check_source(&config.source, config)?;
        self.obtain_allowed(config, pinned)
            .await
            .map_err(|error| error.or_kind(ProblemKind::Source))
    }

    /// As [`Self::obtain`], but it fails unless the source and the bytes are those that are `pinned`.
    pub(crate) async fn obtain_as_pinned(
        &self,
        config: &PluginConfig,
        pinned: Option<&Pin>,
    ) -> Result<Obtained, Error> {
        let Some(pinned) = pinned else {
            return self.obtain(config, None).await;
        };
        pins::check_source(config, pinned)?;
        let obtained = self.obtain(config, Some(pinned)).await?;
        pins::check_digest(config, pinned, obtained.digest)?;
        Ok(obtained)
    }

    /// The lock file's entry for a plugin that belongs there.
    pub fn pin_of(&self, config: &PluginConfig) -> Result<Option<&Pin>, Error> {
        Ok(self
            .lock()?
            .plugins
            .get(&config.name)
            .filter(|_| self.host.is_pinned(config)))
    }

    /// What an approval of the plugin would be given to now. A lock file comes with a clone, so its digest counts
    /// only if the source really gives those bytes.
    pub async fn approval_subject(&self, config: &PluginConfig) -> Result<String, Error> {
        if config.source.is_server() {
            return Ok(config.source.to_string());
        }
        let obtained = self.obtain_as_pinned(config, self.pin_of(config)?).await?;
        Ok(self.host.approval_subject(config, obtained.digest))
    }

    /// Whether `pin` is of a remote component that this machine holds, and had from the pin's source.
    pub fn has_fetched(&self, pin: &Pin) -> bool {
        let remote = Remote::parse(&Source::new(&pin.source)).ok().flatten();
        remote.is_some_and(|remote| remote.has_supplied(&self.host.home, &self.host.store, pin))
    }

    async fn obtain_allowed(
        &self,
        config: &PluginConfig,
        pinned: Option<&Pin>,
    ) -> Result<Obtained, Error> {
        let host = &self.host;
        let source = &config.source;
        let verifier = self
            .verifier(config)
            .map_err(|error| error.context("`verify-key`"))?;
        if !host.options.bytes.contains_key(source)
            && let Some(remote) = Remote::parse(source)?
        {
            return Box::pin(self.download(config, &remote, pinned, verifier.as_ref())).await;
        }
        let digest = self.store_local(source)?;
        if let Some(verifier) = verifier {
            verifier.check_file(
                &host.store,
                &host.location.absolute(&source.to_string()),
                digest,
            )?;
        }
        Ok(Obtained {
            digest,
            manifest: pinned.and_then(|pin| pin.manifest),
        })
    }

    fn verifier(&self, config: &PluginConfig) -> Result<Option<Verifier>, Error> {
        let Some(key_file) = &config.verify_key else {
            return Ok(None);
        };
        if config.source.is_builtin() || self.host.options.bytes.contains_key(&config.source) {
            return Err(Error::new(
                "this plugin is part of the program, and has no signature; remove the key",
            ));
        }
        Verifier::new(&self.host.home, &self.host.location.absolute(key_file)).map(Some)
    }

    fn store_local(&self, source: &Source) -> Result<Digest, Error> {
        let host = &self.host;
        let check = |bytes: &[u8]| check_plugin(bytes).map_err(|error| error.context(source));
        if let Some(bytes) = host.options.bytes.get(source) {
            return host.store.add_bytes(bytes, check);
        }
        if let Source::Builtin(name) = source {
            let Some(builtin) = BUILTINS.iter().find(|builtin| builtin.name == name) else {
                let names = BUILTINS.each_ref().map(|it| format!("builtin:{}", it.name));
                return Err(Error::new(format!(
                    "there is no {source}; the built-in plugins are {}",
                    names.join(", ")
                )));
            };
            return host.store.add_bytes(builtin.bytes, check);
        }
        let path = source.to_string();
        let file = host.location.absolute(&path);
        let looks_like_reference = path
            .split_once('/')
            .is_some_and(|(_, name)| name.contains(':'));
        if looks_like_reference && !file.exists() {
            return Err(Error::new(format!(
                "there is no file {path}; for a registry, write oci://{path}"
            )));
        }
        host.store.add_file(&file, check)
    }

    async fn download(
        &self,
        config: &PluginConfig,
        remote: &Remote,
        pinned: Option<&Pin>,
        verifier: Option<&Verifier>,
    ) -> Result<Obtained, Error> {
        if config.unpinned {
            return Err(Error::new(format!(
                "`pin = false` follows a local file, and {remote} is not one; remove it, and get new versions with `toolcell plugin:update`"
            )));
        }
        let host = &self.host;
        let display = Display {
            host,
            remote,
            has_begun: AtomicBool::new(false),
        };
        let progress = |received, total| {
            display.has_begun.store(true, Ordering::Relaxed);
            host.options.report(LoadEvent::Downloading {
                source: remote.to_string(),
                received,
                total,
            });
        };
        // The ceilings judge a redirect even for a pinned plugin, since whoever wrote the source
        // also wrote the lock file.
        let check_redirect = |to: &str| {
            self.check_source(&Source::new(to), config)
                .map_err(|error| error.context("it redirects"))
        };
        let fetch = Fetch {
            home: &host.home,
            store: &host.store,
            pinned,
            may_request: &|| self.check_may_fetch(config),
            is_vouched_for: pinned.is_some_and(|pin| self.has_version_1_approval(config, pin)),
            verifier,
            check: check_plugin,
            check_redirect: &check_redirect,
            progress: &progress,
        };
        let fetched = remote.fetch(fetch).await;
        fetched.map(|(digest, manifest)| Obtained { digest, manifest })
    }

    /// Refuses to send anything to the source of `plugin`, unless a person has typed or approved it.
    fn check_may_fetch(&self, plugin: &PluginConfig) -> Result<(), Error> {
        let was_typed = self.host.options.typed_source.as_ref() == Some(&plugin.source);
        let Some(stored) = self.binding_approvals()?.filter(|_| !was_typed) else {
            return Ok(());
        };
        if approvals::of_source(plugin)
            .is_some_and(|source| stored.project_grants.contains(&source))
        {
            return Ok(());
        }
        let command = self
            .host
            .location
            .remedy(&plugin.name)
            .fix(Cause::Untrusted, "", None)
            .unwrap_or_default();
        let message =
            format!("nobody has approved fetching it yet; to review that, run: {command}");
        Err(Error::of_kind(ProblemKind::Unapproved, message))
    }

    fn has_version_1_approval(&self, config: &PluginConfig, pin: &Pin) -> bool {
        let approved = self
            .approvals()
            .ok()
            .and_then(|stored| stored.plugins.get(&config.name));
        approved.is_some_and(|approved| approved.is_version_1_of(&pin.digest.to_string()))
    }
}
