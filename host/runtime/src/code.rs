//! Gets a plugin's machine code from the cache, or compiles it if the cache has none.
//!
//! Only an entry whose seal the cache has checked is ever loaded, so no machine code runs that our
//! own compiler did not make.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;
use toolcell_core::Error;
use toolcell_schema::wit;
use toolcell_store::files::cannot;
use toolcell_store::{CODE, Cache, Digest, PluginStore, Sealed};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use crate::compiler;
use crate::engine::Engine;
use crate::sandbox::Sandbox;
use crate::spare::Blueprint;
use crate::stopgap::{Haste, Stopgaps};

/// Code up to this size is copied into memory, where nothing that happens to its file can reach it. Larger code is
/// mapped, since copying an interpreter would slow its first call and cost each process tens of megabytes.
const MAX_COPIED_BYTES: u64 = 8 << 20;
/// How many plugins one process compiles at a time. Each compiler can use every core, and gigabytes.
const MAX_COMPILERS: usize = 4;

/// A callback that is told `true` when compiling starts and `false` when it ends.
pub type Progress = Arc<dyn Fn(bool) + Send + Sync>;

pub struct Code {
    pub store: PluginStore,
    pub cache: Arc<Cache>,
    /// The binary that compiles in a child process, or None to compile in this one.
    compiler: Option<PathBuf>,
    compilers: Semaphore,
    stopgaps: Stopgaps,
    engine: OnceLock<Engine>,
    /// Held while the engine is built, since two at once might not fit in the address space.
    starting: Mutex<()>,
}

/// A plugin's code, ready to be instantiated.
pub struct LinkedCode {
    pub blueprint: Arc<Blueprint>,
    origin: Origin,
}

enum Origin {
    Copied,
    /// It is mapped from this entry of the cache.
    Mapped(Sealed),
    /// It serves until this flag says that the cache has faster code.
    Stopgap(Arc<AtomicBool>),
}

impl LinkedCode {
    fn new(pre: InstancePre<Sandbox>, origin: Origin) -> Self {
        // Only a call checks that mapped code is intact, and dropping an instance may read from it.
        let may_idle = !matches!(origin, Origin::Mapped(_));
        let blueprint = Blueprint::new(pre, may_idle);
        Self { blueprint, origin }
    }

    /// Whether the code should still be run. Running it from a file that was cut short would kill the process.
    pub fn is_current(&self) -> bool {
        match &self.origin {
            Origin::Copied => true,
            Origin::Mapped(entry) => entry.is_intact(),
            Origin::Stopgap(is_replaced) => !is_replaced.load(Ordering::Relaxed),
        }
    }
}

pub fn export_index(
    Blueprint { pre, .. }: &Blueprint,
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
            compilers: Semaphore::new(MAX_COMPILERS),
            stopgaps: Stopgaps::default(),
            engine: OnceLock::new(),
            starting: Mutex::default(),
        }
    }

    pub fn engine(&self) -> Result<&Engine, Error> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let _starting = self.starting.lock();
        match self.engine.get() {
            Some(engine) => Ok(engine),
            None => Engine::new().map(|engine| self.engine.get_or_init(|| engine)),
        }
    }

    /// The cache's entry for the plugin's code, which is compiled first if there is none.
    pub async fn cached(&self, digest: Digest, progress: &Progress) -> Result<Sealed, Error> {
        let name = self.code_name(digest)?;
        if let Some(code) = self.cache.open(&name) {
            return Ok(code);
        }
        let _lock = self.lock(&name).await;
        match self.cache.open(&name) {
            Some(code) => Ok(code),
            None => Ok(self.compile(digest, progress).await?.1),
        }
    }

    /// The plugin's code from the cache or, if that has none and there is `haste`, a stopgap.
    pub async fn linked(
        self: &Arc<Self>,
        digest: Digest,
        haste: Haste,
        progress: &Progress,
    ) -> Result<LinkedCode, Error> {
        if let Some(code) = self.cache.open(&self.code_name(digest)?) {
            return self.link(code);
        }
        match self.stopgap(digest, haste).await {
            Some(stopgap) => Ok(stopgap),
            None => self.link(self.cached(digest, progress).await?),
        }
    }

    /// Code that serves while the plugin is compiled in the background. None if the caller can wait, or need not.
    pub async fn stopgap(self: &Arc<Self>, digest: Digest, haste: Haste) -> Option<LinkedCode> {
        if haste == Haste::None || self.cache.open(&self.code_name(digest).ok()?).is_some() {
            return None;
        }
        let code = self.clone();
        let replace = async move { code.cached(digest, &(Arc::new(drop) as Progress)).await };
        let engine = self.engine().ok()?;
        let made = self.stopgaps.of(digest, &self.store, engine, replace);
        let (pre, is_replaced) = made.await?;
        Some(LinkedCode::new(pre, Origin::Stopgap(is_replaced)))
    }

    fn code_name(&self, digest: Digest) -> Result<String, Error> {
        Ok(format!(
            "{CODE}/{}-{:016x}",
            digest.hex(),
            self.engine()?.code_key()
        ))
    }

    /// Locks the cache's entry `name` if that is soon possible, so that only one process does the work of making it.
    pub async fn lock(&self, name: &str) -> Option<std::fs::File> {
        let (cache, name) = (self.cache.clone(), name.to_owned());
        let locked = tokio::task::spawn_blocking(move || cache.lock(&name));
        locked.await.ok()?
    }

    /// Compiles the plugin into the cache. Gives what the component declares, and its code.
    pub async fn compile(
        &self,
        digest: Digest,
        progress: &Progress,
    ) -> Result<(wit::Component, Sealed), Error> {
        struct Ended<'a>(&'a Progress);
        impl Drop for Ended<'_> {
            fn drop(&mut self) {
                (self.0)(false);
            }
        }
        progress(true);
        let _ended = Ended(progress);
        let _turn = self.compilers.acquire().await;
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

    /// Loads machine code and resolves its imports.
    pub fn link(&self, code: Sealed) -> Result<LinkedCode, Error> {
        let engine = self.engine()?;
        let (component, origin) = match map(engine, &code) {
            Some(component) => (component, Origin::Mapped(code)),
            None => (copy(engine, &code)?, Origin::Copied),
        };
        let pre = engine.linker.instantiate_pre(&component).map_err(|error| {
            Error::new(format!("{error}; toolcell provides WASI 0.2, wasi:config and wasi:logging, so compose any other import into the component first"))
        })?;
        Ok(LinkedCode::new(pre, origin))
    }
}

/// Maps large code. Gives None for small code, and where mapping is refused, as on a `noexec` file system.
fn map(engine: &Engine, code: &Sealed) -> Option<Component> {
    // wasmtime keeps a copy's memory image in a file of its own, which `ulimit -f` counts too.
    let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if code.size() <= MAX_COPIED_BYTES.min(largest_file) {
        return None;
    }
    // wasmtime takes only a path. This one names the very file that was checked.
    let path = format!("/dev/fd/{}", code.file().as_raw_fd());
    // SAFETY: wasmtime runs this file as native code, and needs it unchanged while mapped. Its seal shows that our
    // compiler made it, no guest can reach the cache, and toolcell only ever replaces an entry by renaming. Each call
    // first checks that no other program has written to it.
    #[expect(unsafe_code)]
    let mapped = unsafe { Component::deserialize_file(&engine.wasmtime, path) };
    mapped.ok()
}

fn copy(engine: &Engine, code: &Sealed) -> Result<Component, Error> {
    let bytes = code.read()?;
    // SAFETY: wasmtime runs these bytes as native code. Their seal shows that our compiler made them.
    #[expect(unsafe_code)]
    let copied = unsafe { Component::deserialize(&engine.wasmtime, bytes) };
    copied.map_err(|error| Error::new(format!("it cannot be loaded: {error:#}")))
}
