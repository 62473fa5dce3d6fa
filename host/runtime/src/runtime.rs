//! Loads plugins: from the cache where it can, through the compiler where it must.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use toolcell_core::Error;
use toolcell_schema::{contract, wit};
use toolcell_store::files::cannot;
use toolcell_store::{Cache, Digest, PluginStore};
use wasmtime::component::{Component, InstancePre};

use crate::describe::{Description, describe};
use crate::engine::Engine;
use crate::http::Clients;
use crate::plugin::Plugin;
use crate::queue::Queue;
use crate::sandbox::Sandbox;
use crate::{Journals, compiler, lock};

/// Raised whenever a plugin's cached description would come out differently.
const DESCRIPTION_FORMAT: u32 = 3;

/// Told `true` when compiling starts and `false` when it ends.
pub type Progress = Arc<dyn Fn(bool) + Send + Sync>;

pub struct Runtime {
    store: PluginStore,
    cache: Arc<Cache>,
    compiler: Option<PathBuf>,
    engine: OnceLock<Result<Engine, Error>>,
    /// So that reading the configuration again links nothing again.
    loaded: Mutex<HashMap<Digest, Weak<Plugin>>>,
    pub journals: Arc<Journals>,
    pub(crate) queue: Queue,
    pub(crate) clients: Arc<Clients>,
}

impl Runtime {
    /// With no `compiler`, plugins are compiled in this process.
    pub fn new(
        store: PluginStore,
        cache: Arc<Cache>,
        journals: Journals,
        compiler: Option<PathBuf>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            cache,
            compiler,
            engine: OnceLock::new(),
            loaded: Mutex::default(),
            journals: Arc::new(journals),
            queue: Queue::new(),
            clients: Arc::default(),
        })
    }

    pub(crate) fn engine(&self) -> Result<&Engine, Error> {
        self.engine.get_or_init(Engine::new).as_ref().map_err(Clone::clone)
    }

    /// The stored plugin with this digest. Only one that has not been seen before is compiled now.
    pub async fn load(self: &Arc<Self>, digest: Digest, progress: Progress) -> Result<Arc<Plugin>, Error> {
        if let Some(plugin) = lock(&self.loaded).get(&digest).and_then(Weak::upgrade) {
            return Ok(plugin);
        }
        let plugin = self.load_anew(digest, progress).await?;
        let mut loaded = lock(&self.loaded);
        // Sweeping only when it is full keeps loading many plugins linear.
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, plugin| plugin.strong_count() > 0);
        }
        loaded.insert(digest, Arc::downgrade(&plugin));
        Ok(plugin)
    }

    async fn load_anew(self: &Arc<Self>, digest: Digest, progress: Progress) -> Result<Arc<Plugin>, Error> {
        let name =
            format!("descriptions/{}-{}-{DESCRIPTION_FORMAT}", digest.hex(), env!("CARGO_PKG_VERSION"));
        let cached = || serde_json::from_slice::<Description>(&self.cache.read(&name)?).ok();
        let plugin = |description| Arc::new(Plugin::new(self.clone(), digest, description, progress.clone()));
        if let Some(description) = cached() {
            return Ok(plugin(description));
        }
        let _lock = self.lock(&name).await?;
        if let Some(description) = cached() {
            return Ok(plugin(description));
        }
        let (component, code) = self.compile(digest, &progress).await?;
        contract::check_version(&component)?;
        let description = describe(self, &self.store.read(digest)?, component, &self.link(&code)?).await?;
        self.cache.write(
            &name,
            &serde_json::to_vec(&description).map_err(|error| Error::new(error.to_string()))?,
        )?;
        Ok(plugin(description))
    }

    pub(crate) async fn linked(
        &self,
        digest: Digest,
        progress: &Progress,
    ) -> Result<InstancePre<Sandbox>, Error> {
        let name = self.code_name(digest)?;
        if let Some(code) = self.cache.verified(&name) {
            return self.link(&code);
        }
        let _lock = self.lock(&name).await?;
        match self.cache.verified(&name) {
            Some(code) => self.link(&code),
            None => self.link(&self.compile(digest, progress).await?.1),
        }
    }

    fn code_name(&self, digest: Digest) -> Result<String, Error> {
        Ok(format!("code/{}-{:016x}", digest.hex(), self.engine()?.code_key()))
    }

    async fn lock(&self, name: &str) -> Result<std::fs::File, Error> {
        let (cache, name) = (self.cache.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || cache.lock(&name))
            .await
            .map_err(|error| Error::new(error.to_string()))?
    }

    async fn compile(&self, digest: Digest, progress: &Progress) -> Result<(wit::Component, PathBuf), Error> {
        struct Ended<'a>(&'a Progress);
        impl Drop for Ended<'_> {
            fn drop(&mut self) {
                (self.0)(false);
            }
        }
        progress(true);
        let _ended = Ended(progress);
        let (bytes, layout) = (self.store.read(digest)?, self.engine()?.layout);
        let compiled = match &self.compiler {
            Some(path) => compiler::in_child(path, bytes, layout).await?,
            None => compiler::in_process(bytes, layout).await?,
        };
        let name = self.code_name(digest)?;
        let mut draft = self.cache.draft(&name)?;
        draft.write_all(&compiled.code).map_err(cannot("write", draft.path()))?;
        Ok((compiled.component, self.cache.insert(&name, draft)?))
    }

    /// `code` must be an entry that the cache has just sealed or verified.
    fn link(&self, code: &Path) -> Result<InstancePre<Sandbox>, Error> {
        let engine = self.engine()?;
        // SAFETY: wasmtime runs this file as native code, and needs it unchanged while mapped. Its
        // seal shows that our compiler made it, no guest can reach the cache, and an entry is only
        // ever replaced by renaming.
        #[expect(unsafe_code)]
        let component = unsafe { Component::deserialize_file(&engine.wasmtime, code) }
            .map_err(|error| Error::new(format!("it cannot be loaded: {error:#}")))?;
        engine.linker.instantiate_pre(&component).map_err(|error| {
            Error::new(format!("{error}; toolcell provides WASI 0.2 and wasi:config, so compose any other import into the component first"))
        })
    }
}
