//! The fixed sizes of the engine and of each instance. No setting changes them.

use toolcell_core::{MAX_CALL_DEPTH, MAX_TRANSACTIONS};

/// How many calls run at once, apart from those of tools that call others.
pub const MAX_RUNNING: usize = 32;
/// How many of those there can be. The path of a call keeps to this.
pub const MAX_CALLING: usize = MAX_TRANSACTIONS * MAX_CALL_DEPTH;
/// How many instances of built servers are kept between calls.
pub const MAX_KEPT: usize = 16;
/// How many instances belong to no call: the spare, and one that waits to be dropped.
pub const MAX_IDLE: usize = 2;
/// How much of an instance's memory the pool keeps for the next one, instead of giving it back to the system.
pub const RESIDENT_BYTES: u64 = 8 << 20;
/// How many of the host's handles one call may hold.
pub const MAX_HANDLES: usize = 1024;
pub const MAX_MEMORIES: u32 = 8;
pub const MAX_TABLES: u32 = 32;
pub const MAX_CORE_INSTANCES: u32 = 200;
