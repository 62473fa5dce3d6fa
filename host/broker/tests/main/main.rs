//! Drives a `Broker` through its public API, as a runner and the stages of a call do. No engine is involved.

mod files;
mod harness;
mod held_writes;
mod questions;
mod requests;
mod shown;
mod state;
mod stopped_runs;
