//! Loads plugins. One that has been seen before is listed from its cached description, with no engine started.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use toolcell_broker::Services;
use toolcell_core::{Error, ProblemKind};
use toolcell_schema::{contract, wit};
use toolcell_store::{Cache, DESCRIPTIONS, Digest, PluginStore};

use crate::code::{Code, Progress};
use crate::describe::{Known, describe};
use crate::plugin::Plugin;
use crate::saved_memory;
use crate::stopgap::Haste;

/// Part of a cached description's name. Raise it whenever a description would come out differently.
const DESCRIPTION_FORMAT: u32 = 7;

pub struct Runtime {
    code: Arc<Code>,
    /// What is needed to make the broker, with no authority, under which a plugin describes itself.
    services: Arc<Services>,
    /// The plugins that are in use, so that reading the configuration again links nothing again.
    loaded: Mutex<HashMap<Digest, Weak<Plugin>>>,
}

impl Runtime {
    /// `compiler` is the binary that compiles plugins in a child process. With None they are
    /// compiled in this one.
    pub fn new(
        store: PluginStore,
        cache: Arc<Cache>,
        services: Arc<Services>,
        compiler: Option<PathBuf>,
    ) -> Self {
        Self {
            code: Arc::new(Code::new(store, cache, compiler)),
            services,
            loaded: Mutex::default(),
        }
    }

    /// The stored plugin with this digest. Only one that has not been seen before is compiled now.
    pub async fn load(
        &self,
        digest: Digest,
        progress: Progress,
        haste: Haste,
    ) -> Result<Arc<Plugin>, Error> {
        if let Some(plugin) = self.loaded.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(plugin);
        }
        let known = self
            .description(digest, &progress, haste)
            .await
            .map_err(|error| error.or_kind(ProblemKind::Plugin))?;
        let plugin = Arc::new(Plugin::new(
            self.code.clone(),
            digest,
            known,
            progress,
            haste,
        ));
        let mut loaded = self.loaded.lock();
        // Sweeping only when it is full keeps loading many plugins linear.
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, plugin| plugin.strong_count() > 0);
        }
        loaded.insert(digest, Arc::downgrade(&plugin));
        Ok(plugin)
    }

    /// Makes a plugin out of the JavaScript `engine`, with `bundle` loaded.
    pub async fn load_bundle(
        &self,
        engine: &'static [u8],
        bundle: String,
    ) -> Result<Vec<u8>, Error> {
        saved_memory::after_loading(&self.code, &self.services, engine, bundle).await
    }

    async fn description(
        &self,
        digest: Digest,
        progress: &Progress,
        haste: Haste,
    ) -> Result<Known, Error> {
        let code = &self.code;
        let name = format!(
            "{DESCRIPTIONS}/{}-{}-{DESCRIPTION_FORMAT}",
            digest.hex(),
            env!("CARGO_PKG_VERSION")
        );
        let cached = || serde_json::from_slice::<Known>(&code.cache.read(&name)?).ok();
        if let Some(description) = cached() {
            return Ok(description);
        }
        // Another process may be working it out, and have finished once the lock is free.
        let _lock = code.lock(&name).await;
        if let Some(description) = cached() {
            return Ok(description);
        }
        let bytes = code.store.read(digest)?;
        let (component, linked) = match code.stopgap(digest, haste).await {
            Some(stopgap) => (wit::inspect(&bytes)?, stopgap),
            None => {
                let (component, compiled) = code.compile(digest, progress).await?;
                contract::check_version(&component)?;
                (component, code.link(compiled)?)
            }
        };
        let description = describe(
            code.engine()?,
            &self.services,
            &bytes,
            component,
            &linked.blueprint,
        )
        .await?;
        let json =
            serde_json::to_vec(&description).map_err(|error| Error::new(error.to_string()))?;
        code.cache.write(&name, &json)?;
        Ok(description)
    }
}
