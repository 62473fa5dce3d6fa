//! The data in one call's store. A guest reaches nothing of the host through it but the call's
//! broker.

use std::sync::Arc;

use toolcell_broker::{Broker, Stream};
use toolcell_policy::SCRATCH_DIRECTORY;
use wasmtime::component::{Instance, InstancePre, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::capacity::MAX_HANDLES;
use crate::frozen;
use crate::memory::MemoryBudget;
use crate::turns::Pace;
use crate::wasi::http::Requests;
use crate::wasi::stdio::{Console, GuestStream};

const MAX_GUEST_HANDLES: usize = 4096;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const MAX_HEADER_BYTES: usize = 32 << 10;

pub struct Sandbox {
    pub broker: Arc<Broker>,
    /// Tells the broker when the guest has stopped. It is declared before `table` so that it is
    /// dropped first. Otherwise an upload whose body is dropped with the table would look complete.
    requests: Requests,
    pub table: ResourceTable,
    /// Whether the guest's clocks and random numbers are fixed.
    pub is_frozen: bool,
    /// None unless the guest is a WASI command.
    pub console: Option<Arc<Console>>,
    /// The WASI context. It is built when the guest first needs it, which a pure function never
    /// does.
    wasi: Option<WasiCtx>,
    http: WasiHttpCtx,
    pub memory: MemoryBudget,
    pub pace: Arc<Pace>,
}

/// An instance, with the store that it lives in.
pub struct Running {
    pub store: Store<Sandbox>,
    pub instance: Instance,
}

/// How a run comes by its instance.
pub enum Start {
    New(InstancePre<Sandbox>),
    Made(Instance),
}

impl Start {
    pub async fn instance(self, store: &mut Store<Sandbox>) -> wasmtime::Result<Instance> {
        match self {
            Self::New(pre) => pre.instantiate_async(store).await,
            Self::Made(instance) => Ok(instance),
        }
    }
}

impl Sandbox {
    fn new(broker: &Arc<Broker>) -> Self {
        let mut sandbox = Self {
            broker: broker.clone(),
            requests: Requests(broker.clone()),
            table: ResourceTable::new(),
            is_frozen: false,
            console: None,
            wasi: None,
            http: WasiHttpCtx::new(),
            memory: MemoryBudget::new(broker.authority().limits.memory),
            pace: Arc::default(),
        };
        sandbox.table.set_max_capacity(MAX_HANDLES);
        sandbox.http.set_field_size_limit(MAX_HEADER_BYTES);
        sandbox
    }

    /// Gives an instance to another broker. Every handle that it had is closed, so none carries authority along.
    pub fn hand_to(&mut self, broker: &Arc<Broker>) {
        let earlier = std::mem::replace(self, Self::new(broker));
        self.memory.carry_over(&earlier.memory);
    }

    /// Takes all authority from an instance that outlasts its call. Gives the broker that it has now.
    pub fn hand_to_nobody(&mut self) -> Arc<Broker> {
        let limits = self.broker.authority().limits;
        let nobody = Broker::with_no_authority(self.broker.services().clone(), limits);
        self.hand_to(&nobody);
        nobody
    }

    pub fn new_store(engine: &Engine, broker: &Arc<Broker>) -> Store<Self> {
        let mut store = Store::new(engine, Self::new(broker));
        store.limiter(|sandbox| &mut sandbox.memory);
        store.set_max_component_handles(MAX_GUEST_HANDLES);
        Self::keep_pace(&mut store);
        store
    }

    /// Makes a guest that keeps computing yield. That lets other calls run, and lets the timeout and cancellation drop this one.
    pub fn keep_pace(store: &mut Store<Self>) {
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| Ok(store.data().pace.on_tick()));
    }
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            if self.is_frozen {
                frozen::freeze(&mut wasi);
            }
            let authority = self.broker.authority();
            let grant = authority.grant();
            if grant.files.has_scratch && authority.env.iter().all(|(name, _)| name != "TMPDIR") {
                wasi.env("TMPDIR", SCRATCH_DIRECTORY);
            }
            if let Some(console) = &self.console {
                wasi.args(&console.words)
                    .stdin(MemoryInputPipe::new(console.stdin.clone()));
            } else if !grant.args.is_empty() {
                wasi.arg(&grant.plugin).args(&grant.args);
            }
            let output = |stream| GuestStream {
                broker: self.broker.clone(),
                console: self.console.clone(),
                stream,
            };
            wasi.envs(&authority.env)
                .stdout(output(Stream::Stdout))
                .stderr(output(Stream::Stderr))
                .max_random_size(MAX_RANDOM_BYTES)
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .build()
        });
        WasiCtxView {
            ctx,
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for Sandbox {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            ctx: &mut self.http,
            table: &mut self.table,
            hooks: &mut self.requests,
        }
    }
}
