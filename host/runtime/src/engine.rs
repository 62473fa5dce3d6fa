//! The engine that all calls share. It runs each guest in a new store, within the call's limits of
//! time and memory.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use toolcell_broker::Broker;
use toolcell_core::{Error, ToolError};
use wasmtime::component::Linker;
use wasmtime::{InstanceAllocationStrategy, Store, Strategy};

use crate::layout::{Layout, code_config, pool};
use crate::queue::Queue;
use crate::sandbox::{Running, Sandbox, Start};
use crate::servers::Servers;
use crate::spare::{Blueprint, Spare};
use crate::ticker::Ticker;
use crate::turns::Turns;
use crate::{contract, contract_calls, contract_files, failure, preview1, wasi};

/// The least that a guest may hand over in one transfer, whatever its `output` limit.
const MIN_TRANSFER_BYTES: usize = 16 << 20;

/// wasmtime's engine, with what schedules guests on it. It is built on first use, since listing
/// tools needs none of it.
pub struct Engine {
    pub wasmtime: wasmtime::Engine,
    pub linker: Linker<Sandbox>,
    /// The engine of the baseline compiler, where there is one for this processor.
    pub baseline: Option<wasmtime::Engine>,
    pub layout: Layout,
    pub servers: Servers,
    spare: Spare,
    queue: Queue,
    ticker: Ticker,
    turns: Turns,
}

impl Engine {
    pub fn new() -> Result<Self, Error> {
        Self::with(Layout::Pooled)
            .or_else(|_| Self::with(Layout::Compact))
            .map_err(|error| Error::new(format!("cannot start the WebAssembly engine: {error:#}")))
    }

    fn with(layout: Layout) -> wasmtime::Result<Self> {
        let mut config = code_config(layout);
        if layout == Layout::Pooled {
            config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
        }
        let wasmtime = wasmtime::Engine::new(&config)?;
        let baseline = wasmtime::Engine::new(code_config(layout).strategy(Strategy::Winch)).ok();
        let engines = [wasmtime.clone()].into_iter().chain(baseline.clone());
        Ok(Self {
            linker: linker(&wasmtime)?,
            servers: Servers::new(),
            spare: Spare::default(),
            queue: Queue::new(),
            ticker: Ticker::start(engines.collect())?,
            turns: Turns::new(),
            wasmtime,
            baseline,
            layout,
        })
    }

    /// Runs `guest` on an instance of `code` that nothing has used. `weight` is how many bytes a byte of its result costs the host.
    pub async fn run<T: Send + 'static>(
        &self,
        code: &Arc<Blueprint>,
        broker: &Arc<Broker>,
        weight: usize,
        guest: impl FnOnce(&mut Store<Sandbox>, Start) -> BoxFuture<'_, wasmtime::Result<T>>
        + Send
        + 'static,
    ) -> Result<T, ToolError> {
        // Only a client whose pauses can be told leaves time to make a spare.
        let pause = broker.caller().and_then(|caller| caller.pause.as_ref());
        let made = || pause.and_then(|_| self.spare.take(code, broker));
        let retirement = pause.map(|pause| (self.spare.clone(), code.clone(), pause.clone()));
        let after = |store| {
            if let Some((spare, blueprint, pause)) = retirement {
                spare.retire(blueprint, store, &pause);
            }
        };
        let ran = self.run_in(code, made, after, broker, weight, guest).await;
        ran.map(|(value, ())| value)
    }

    /// Does the same on the instance that `made` gives, if it gives one. Gives what `after` makes of the store too.
    pub async fn run_in<T: Send + 'static, Rest: Send + 'static>(
        &self,
        code: &Blueprint,
        made: impl FnOnce() -> Option<Running>,
        after: impl FnOnce(Store<Sandbox>) -> Rest + Send + 'static,
        broker: &Arc<Broker>,
        weight: usize,
        guest: impl FnOnce(&mut Store<Sandbox>, Start) -> BoxFuture<'_, wasmtime::Result<T>>
        + Send
        + 'static,
    ) -> Result<(T, Rest), ToolError> {
        let limits = &broker.authority().limits;
        // A tool that calls others must not hold a slot that they wait for. The pool has room of its own for it.
        let _slot = match broker.authority().grant().calls.is_caller {
            true => None,
            false => Some(self.queue.admit(broker.caller(), limits.timeout).await?),
        };
        let _ticking = self.ticker.keep_ticking();
        let (mut store, start) = match made() {
            Some(Running {
                mut store,
                instance,
            }) => {
                store.data_mut().hand_to(broker);
                Sandbox::keep_pace(&mut store);
                (store, Start::Made(instance))
            }
            None => (
                Sandbox::new_store(code.pre.engine(), broker),
                Start::New(code.pre.clone()),
            ),
        };
        store.set_hostcall_fuel(
            (limits.output as usize)
                .saturating_mul(weight)
                .saturating_add(MIN_TRANSFER_BYTES),
        );
        let pace = store.data().pace.clone();
        let guest = Box::pin(async move {
            let returned = guest(&mut store, start).await;
            let lacked_memory = store.data().memory.was_refused();
            (returned, lacked_memory, after(store))
        });
        let client = broker.caller().and_then(|caller| caller.client.as_deref());
        let driven = self.turns.drive(client.unwrap_or_default(), &pace, guest);
        let failed = |error| failure::of_guest(&error, broker);
        let (returned, lacked_memory, rest) = broker.in_time(driven).await?.map_err(failed)?;
        let value = returned.map_err(|error| {
            if lacked_memory {
                failure::memory(limits)
            } else {
                failed(error)
            }
        })?;
        if lacked_memory {
            broker.ledger().note_shortage(failure::memory(limits));
        }
        Ok((value, rest))
    }

    /// A hash for naming cached code. It differs between engines that cannot share compiled code.
    pub fn code_key(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.wasmtime
            .precompile_compatibility_hash()
            .hash(&mut hasher);
        preview1::VERSION.hash(&mut hasher);
        hasher.finish()
    }
}

pub fn linker(engine: &wasmtime::Engine) -> wasmtime::Result<Linker<Sandbox>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    linker.allow_shadowing(true);
    wasi::files::link(&mut linker)?;
    wasi::seed::link(&mut linker)?;
    wasi::sockets::link(&mut linker)?;
    wasi::config::link(&mut linker)?;
    wasi::logging::link(&mut linker)?;
    preview1::link(&mut linker)?;
    contract::link(&mut linker)?;
    contract_calls::link(&mut linker)?;
    contract_files::link(&mut linker)?;
    Ok(linker)
}
