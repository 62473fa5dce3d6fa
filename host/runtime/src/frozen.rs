//! Clocks and random numbers that are the same in every run.

use std::time::Duration;

use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtxBuilder};

/// The seed of a frozen guest's hash tables.
pub const SEED: (u64, u64) = (1, 0);

/// Stops the clocks and fixes the random numbers, so that a plugin describes itself the same way to everyone.
pub fn freeze(wasi: &mut WasiCtxBuilder) {
    wasi.wall_clock(Stopped)
        .monotonic_clock(Stopped)
        .secure_random(Deterministic::new((1..=255).collect()))
        .insecure_random(Deterministic::new((1..=255).collect()));
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}
