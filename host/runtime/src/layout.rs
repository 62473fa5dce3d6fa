//! The engine's settings: those that shape compiled code, and the pool that instances come from.

use wasmtime::{Config, Enabled, PoolingAllocationConfig};

use crate::capacity::{
    MAX_CALLING, MAX_CORE_INSTANCES, MAX_IDLE, MAX_KEPT, MAX_MEMORIES, MAX_RUNNING, MAX_TABLES,
    RESIDENT_BYTES,
};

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
        // An interpreter has to reach its own limit on recursion first, which it reports as an exception.
        .max_wasm_stack(2 << 20)
        .async_stack_size(4 << 20)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false)
        // Keeps the sparse snapshots of JavaScript and Python guests copy-on-write.
        .memory_guaranteed_dense_image_size(64 << 20);
    if layout == Layout::Compact {
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(16 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

/// The pool of instances. It has room for every running call and kept server to use its full share, so no plugin
/// can drain it.
pub fn pool() -> PoolingAllocationConfig {
    let calls = (MAX_RUNNING + MAX_CALLING + MAX_KEPT + MAX_IDLE) as u32;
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
        .max_unused_warm_slots((MAX_RUNNING + MAX_KEPT) as u32)
        .linear_memory_keep_resident(if PoolingAllocationConfig::is_pagemap_scan_available() {
            RESIDENT_BYTES as usize
        } else {
            0
        })
        .table_keep_resident(1 << 20)
        .pagemap_scan(Enabled::Auto);
    pool
}
