//! The fixed sizes of the engine and of each instance. No setting changes them.

/// How many calls run at once.
pub const MAX_RUNNING: usize = 32;
/// How many instances of built servers are kept between calls.
pub const MAX_KEPT: usize = 16;
/// How many of the host's handles one call may hold.
pub const MAX_HANDLES: usize = 1024;
pub const MAX_MEMORIES: u32 = 8;
pub const MAX_TABLES: u32 = 32;
pub const MAX_CORE_INSTANCES: u32 = 200;
