//! Starts a plugin before its real code has been compiled.
//!
//! wasmtime's baseline compiler takes a tenth of the time, and makes slower code. So that code is never cached, and serves
//! only until the real code is there.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use toolcell_core::Error;
use toolcell_store::{Digest, PluginStore, Sealed};
use wasmtime::component::{Component, InstancePre};

use crate::engine::{Engine, linker};
use crate::sandbox::Sandbox;

/// The real compiler takes every core, so it leaves this time to a client's first requests.
const HEAD_START: Duration = Duration::from_secs(1);

/// Whether a plugin may start on a stopgap.
#[derive(Clone, Copy, PartialEq)]
pub enum Haste {
    None,
    /// The plugin is part of toolcell. Only such bytes are compiled in this process, with no limit of time or memory.
    Builtin,
}

/// The code, and whether the real code has come.
type Stopgap = (InstancePre<Sandbox>, Arc<AtomicBool>);

#[derive(Default)]
pub struct Stopgaps(Arc<Mutex<HashMap<Digest, Stopgap>>>);

impl Stopgaps {
    /// The plugin's stopgap, or None if the baseline compiler cannot make one here. With a new one, `replace` is started.
    pub async fn of(
        &self,
        digest: Digest,
        store: &PluginStore,
        engine: &Engine,
        replace: impl Future<Output = Result<Sealed, Error>> + Send + 'static,
    ) -> Option<Stopgap> {
        if let Some(made) = self.0.lock().get(&digest) {
            return Some(made.clone());
        }
        let (baseline, bytes) = (engine.baseline.clone()?, store.read(digest).ok()?);
        let compile =
            move || linker(&baseline)?.instantiate_pre(&Component::new(&baseline, bytes)?);
        let pre = tokio::task::spawn_blocking(compile).await.ok()?.ok()?;
        let is_replaced = Arc::new(AtomicBool::new(false));
        let stopgap = (pre, is_replaced.clone());
        self.0.lock().insert(digest, stopgap.clone());

        let all = self.0.clone();
        tokio::spawn(async move {
            tokio::time::sleep(HEAD_START).await;
            // After a failure the stopgap stays, and the next start tries again.
            if replace.await.is_ok() {
                all.lock().remove(&digest);
                is_replaced.store(true, Ordering::Relaxed);
            }
        });
        Some(stopgap)
    }
}
