//! Runs the `load` of the JavaScript engine or the OpenAPI client, and makes a component that starts from the memory which that leaves.
//!
//! The code that is loaded may be a stranger's, so it runs in a sandbox with no authority, as a description does.

use std::sync::Arc;
use std::time::Duration;

use toolcell_broker::{Broker, Services};
use toolcell_core::{Error, Limits};
use wasmtime::component::{Instance, Lift, WasmList};
use wasmtime::error::Context;
use wasmtime::{Store, format_err};
use wasmtime_wizer::{ComponentInstanceState, Wizer};

use crate::code::{Code, Progress};
use crate::sandbox::Sandbox;

const LOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn after_loading(
    code: &Code,
    services: &Arc<Services>,
    engine: &'static [u8],
    bundle: String,
) -> Result<Vec<u8>, Error> {
    let wizer = Wizer::new();
    let instrumented = wizer.instrument_component(engine);
    let (layout, instrumented) = instrumented.map_err(|error| Error::new(error.to_string()))?;
    let digest = code.store.add_bytes(&instrumented, |_| Ok(()))?;
    let quietly: Progress = Arc::new(|_| {});
    let linked = code.link(code.cached(digest, &quietly).await?)?;
    let limits = Limits::default();
    let limits = Limits {
        timeout: LOAD_TIMEOUT,
        // The whole memory is handed over.
        output: limits.memory,
        ..limits
    };
    let broker = Broker::with_no_authority(services.clone(), limits);
    let saved = code
        .engine()?
        .run(&linked.blueprint, &broker, 1, move |store, start| {
            Box::pin(async move {
                let instance = start.instance(store).await?;
                let load = instance
                    .get_typed_func::<(String,), (Result<(), String>,)>(&mut *store, "load")?;
                if let Err(failure) = load.call_async(&mut *store, (bundle,)).await?.0 {
                    return Ok(Err(failure));
                }
                let mut reader = Reader {
                    store,
                    instance,
                    failure: None,
                };
                let saved = wizer.snapshot_component(&layout, &mut reader).await;
                reader.failure.map_or(saved.map(Ok), Err)
            })
        });
    (saved.await.map_err(|error| error.message).flatten()).map_err(Error::new)
}

/// Reads an instance's memory and globals, through the functions that Wizer has added to it.
struct Reader<'a> {
    store: &'a mut Store<Sandbox>,
    instance: Instance,
    /// Wizer's trait has no way to fail, so this is kept for afterwards.
    failure: Option<wasmtime::Error>,
}

impl Reader<'_> {
    async fn read<T: Lift + 'static>(&mut self, interface: &str, name: &str) -> Option<T> {
        let (store, instance) = (&mut *self.store, self.instance);
        let read = async {
            let interface = instance.get_export_index(&mut *store, None, interface);
            let export = instance.get_export_index(&mut *store, interface.as_ref(), name);
            let export = export.ok_or_else(|| format_err!("{name} is not exported"))?;
            let function = instance.get_typed_func::<(), (T,)>(&mut *store, &export)?;
            function.call_async(store, ()).await.map(|(value,)| value)
        };
        let read = read.await.context("its memory cannot be saved");
        read.map_err(|error| self.failure = Some(error)).ok()
    }
}

impl ComponentInstanceState for Reader<'_> {
    async fn call_func_ret_list_u8(
        &mut self,
        interface: &str,
        name: &str,
        contents: impl FnOnce(&[u8]) + Send,
    ) {
        let list = self.read::<WasmList<u8>>(interface, name).await;
        contents(list.map_or(&[], |list| list.as_le_slice(&*self.store)));
    }

    async fn call_func_ret_s32(&mut self, interface: &str, name: &str) -> i32 {
        self.read(interface, name).await.unwrap_or_default()
    }

    async fn call_func_ret_s64(&mut self, interface: &str, name: &str) -> i64 {
        self.read(interface, name).await.unwrap_or_default()
    }

    async fn call_func_ret_f32(&mut self, interface: &str, name: &str) -> u32 {
        self.read(interface, name).await.map_or(0, f32::to_bits)
    }

    async fn call_func_ret_f64(&mut self, interface: &str, name: &str) -> u64 {
        self.read(interface, name).await.map_or(0, f64::to_bits)
    }
}
