//! Gets a plugin's machine code from the cache, or compiles it if the cache has none.
//!
//! Only an entry whose seal the cache has checked is ever loaded, so no machine code runs that our
//! own compiler did not make.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use toolcell_core::Error;
use toolcell_schema::wit;
use toolcell_store::files::cannot;
use toolcell_store::{Cache, Digest, PluginStore};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use crate::compiler;
use crate::engine::Engine;
use crate::sandbox::Sandbox;

/// A callback that is told `true` when compiling starts and `false` when it ends.
pub type Progress = Arc<dyn Fn(bool) + Send + Sync>;

pub struct Code {
    pub store: PluginStore,
    pub cache: Arc<Cache>,
    /// The binary that compiles in a child process, or None to compile in this one.
    compiler: Option<PathBuf>,
    engine: OnceLock<Result<Engine, Error>>,
}

pub fn export_index(
    pre: &InstancePre<Sandbox>,
    interface: Option<&str>,
    export: &str,
) -> Result<ComponentExportIndex, Error> {
    let interface = interface.and_then(|name| pre.component().get_export_index(None, name));
    let index = pre.component().get_export_index(interface.as_ref(), export);
    index.ok_or_else(|| Error::new(format!("the plugin does not export `{export}`")))
}

impl Code {
    pub fn new(store: PluginStore, cache: Arc<Cache>, compiler: Option<PathBuf>) -> Self {
        Self {
            store,
            cache,
            compiler,
            engine: OnceLock::new(),
        }
    }

    pub fn engine(&self) -> Result<&Engine, Error> {
        self.engine
            .get_or_init(Engine::new)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The plugin's code, ready to be instantiated. It is compiled first if the cache lacks it.
    pub async fn linked(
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
        Ok(format!(
            "code/{}-{:016x}",
            digest.hex(),
            self.engine()?.code_key()
        ))
    }

    /// Locks the cache's entry `name`, so that only one process does the work of making it.
    pub async fn lock(&self, name: &str) -> Result<std::fs::File, Error> {
        let (cache, name) = (self.cache.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || cache.lock(&name))
            .await
            .map_err(|error| Error::new(error.to_string()))?
    }

    /// Compiles the plugin into the cache. Gives what the component declares, and the path of its
    /// code.
    pub async fn compile(
        &self,
        digest: Digest,
        progress: &Progress,
    ) -> Result<(wit::Component, PathBuf), Error> {
        struct Ended<'a>(&'a Progress);
        impl Drop for Ended<'_> {
            fn drop(&mut self) {
                (self.0)(false);
            }
        }
        progress(true);
        let _ended = Ended(progress);
        let bytes = self.store.read(digest)?;
        let layout = self.engine()?.layout;
        let compiled = match &self.compiler {
            Some(path) => compiler::in_child(path, bytes, layout).await?,
            None => compiler::in_process(bytes, layout).await?,
        };
        let name = self.code_name(digest)?;
        let mut draft = self.cache.draft(&name)?;
        draft
            .write_all(&compiled.code)
            .map_err(cannot("write", draft.path()))?;
        Ok((compiled.component, self.cache.insert(&name, draft)?))
    }

    /// Loads machine code and resolves its imports. `code` must be an entry that the cache has just
    /// sealed or verified.
    pub fn link(&self, code: &Path) -> Result<InstancePre<Sandbox>, Error> {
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
