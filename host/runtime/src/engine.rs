use std::hash::{DefaultHasher, Hash, Hasher};

use toolcell_core::Error;
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::queue::MAX_RUNNING;
use crate::sandbox::{self, Sandbox};
use crate::ticker::Ticker;
use crate::turns::Turns;

pub const MAX_MEMORIES: u32 = 8;
pub const MAX_TABLES: u32 = 32;
pub const MAX_CORE_INSTANCES: u32 = 200;

/// How guests' memories are laid out. Compiled code suits only one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Reusable slots of 4 GiB of address space each.
    Pooled,
    /// Mapped on demand and bounds-checked, for a process with little address space.
    Compact,
}

/// The settings that shape compiled code, which the compiler's process must share.
pub fn code_config(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .wasm_memory64(false)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false)
        // Keeps the sparse snapshots of JavaScript and Python guests copy-on-write.
        .memory_guaranteed_dense_image_size(64 << 20);
    if layout == Layout::Compact {
        config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
    }
    config
}

/// Every total is a full share for each running call, so that no plugin can drain the pool.
fn pool() -> PoolingAllocationConfig {
    let calls = MAX_RUNNING as u32;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(calls)
        .total_stacks(calls)
        .total_memories(calls * MAX_MEMORIES)
        .total_tables(calls * MAX_TABLES)
        .total_core_instances(calls * MAX_CORE_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .table_elements(100_000)
        .max_core_instance_size(10 << 20)
        .max_component_instance_size(20 << 20)
        .max_unused_warm_slots(calls)
        .linear_memory_keep_resident(if PoolingAllocationConfig::is_pagemap_scan_available() {
            8 << 20
        } else {
            0
        })
        .table_keep_resident(1 << 20)
        .pagemap_scan(Enabled::Auto);
    pool
}

/// What all calls share. It is built on first use, since listing tools needs none of it.
pub struct Engine {
    pub wasmtime: wasmtime::Engine,
    pub linker: Linker<Sandbox>,
    pub layout: Layout,
    pub ticker: Ticker,
    pub turns: Turns,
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
        Ok(Self {
            linker: sandbox::linker(&wasmtime)?,
            ticker: Ticker::start(wasmtime.clone())?,
            turns: Turns::new(),
            wasmtime,
            layout,
        })
    }

    /// Differs between engines that cannot share compiled code.
    pub fn code_key(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.wasmtime.precompile_compatibility_hash().hash(&mut hasher);
        hasher.finish()
    }
}
