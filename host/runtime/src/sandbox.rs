//! One call's store: what it holds, what is linked into it, and how long it lives.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use toolcell_core::ToolError;
use toolcell_core::policy::Authority;
use wasmtime::Store;
use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::fs::Files;
use crate::http::Gate;
use crate::memory::MemoryBudget;
use crate::printed::GuestStream;
use crate::turns::Pace;
use crate::{Record, Runtime, contract, env, failure, fs, sockets};

pub const MAX_HANDLES: usize = 1024;
const MAX_GUEST_HANDLES: usize = 4096;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// The least that a guest may hand over in one transfer, whatever its `output` limit.
const MIN_TRANSFER_BYTES: usize = 16 << 20;

pub struct Sandbox {
    pub authority: Arc<Authority>,
    pub record: Arc<Record>,
    /// Dropped before `table`, so that no upload takes the end of the call for the end of its body.
    gate: Gate,
    pub table: ResourceTable,
    pub files: Files,
    /// Whether its clocks and random numbers are fixed.
    pub frozen: bool,
    /// Built when the guest first needs it, which a pure function never does.
    wasi: Option<WasiCtx>,
    http: WasiHttpCtx,
    memory: MemoryBudget,
    pace: Arc<Pace>,
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            if self.frozen {
                contract::freeze(&mut wasi);
            }
            wasi.envs(&self.authority.env)
                .stdout(GuestStream::stdout(self.record.clone()))
                .stderr(GuestStream::stderr(self.record.clone()))
                .max_random_size(MAX_RANDOM_BYTES)
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .build()
        });
        WasiCtxView { ctx, table: &mut self.table }
    }
}

impl WasiHttpView for Sandbox {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.gate }
    }
}

pub fn linker(engine: &wasmtime::Engine) -> wasmtime::Result<Linker<Sandbox>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    linker.allow_shadowing(true);
    fs::link(&mut linker)?;
    sockets::link(&mut linker)?;
    env::link(&mut linker)?;
    contract::link(&mut linker)?;
    Ok(linker)
}

fn new_store(
    runtime: &Runtime,
    engine: &wasmtime::Engine,
    authority: Arc<Authority>,
    record: Arc<Record>,
) -> Store<Sandbox> {
    let mut sandbox = Sandbox {
        table: ResourceTable::new(),
        files: Files::new(authority.clone(), record.clone(), &runtime.journals),
        frozen: false,
        wasi: None,
        http: WasiHttpCtx::new(),
        gate: Gate::new(runtime.clients.clone(), authority.clone(), record.clone()),
        memory: MemoryBudget::new(authority.limits.memory),
        pace: Arc::default(),
        authority,
        record,
    };
    sandbox.table.set_max_capacity(MAX_HANDLES);
    sandbox.http.set_field_size_limit(MAX_HEADER_BYTES);
    let mut store = Store::new(engine, sandbox);
    store.limiter(|sandbox| &mut sandbox.memory);
    store.set_max_component_handles(MAX_GUEST_HANDLES);
    // Yielding lets other calls run, and lets the timeout and cancellation drop this one.
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| Ok(store.data().pace.on_tick()));
    store
}

/// Runs `guest` in a new store, within the call's limits. `weight` is what a byte of the result costs the host.
pub async fn run<T: Send + 'static>(
    runtime: &Runtime,
    authority: Arc<Authority>,
    record: Arc<Record>,
    weight: usize,
    guest: impl FnOnce(&mut Store<Sandbox>) -> BoxFuture<'_, wasmtime::Result<T>> + Send + 'static,
) -> Result<T, ToolError> {
    let (engine, limits) = (runtime.engine()?, authority.limits);
    let _slot = runtime.queue.admit().await?;
    let _ticking = engine.ticker.keep_ticking();
    let mut store = new_store(runtime, &engine.wasmtime, authority, record.clone());
    store.set_hostcall_fuel(
        (limits.output as usize).saturating_mul(weight).saturating_add(MIN_TRANSFER_BYTES),
    );
    let pace = store.data().pace.clone();
    let guest = Box::pin(async move {
        let returned = guest(&mut store).await;
        let Sandbox { memory, files, .. } = store.into_data();
        (returned, memory.was_refused(), files.into_held())
    });
    let ended = tokio::time::timeout(limits.timeout, engine.turns.drive(&pace, guest)).await;
    if let Some(passed) = record.passed_limit() {
        return Err(passed);
    }
    let failed = |error| failure::of_guest(&error, &limits, &record);
    let (returned, lacked_memory, held) = ended.map_err(|_| limits.timed_out())?.map_err(failed)?;
    let value =
        returned.map_err(|error| if lacked_memory { failure::memory(&limits) } else { failed(error) })?;
    if lacked_memory {
        record.note_shortage(failure::memory(&limits));
    }
    if let Some(writes) = held {
        record.hold(writes);
    }
    Ok(value)
}
