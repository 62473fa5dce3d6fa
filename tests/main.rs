//! Black-box tests of the `toolcell` binary, one module for each feature. Run them with `tests/run`.
//!
//! A test that needs a program beyond Rust, bash and coreutils goes in a module named `external`, at any
//! depth. `tests/run` leaves those to `tests/run --all`, which installs what they need.

mod support;

mod agent;
mod architecture;
mod arguments;
mod ask;
mod atomic;
mod audit;
mod audit_show;
mod authoring;
mod bad_plugins;
mod builtins;
mod cache;
mod ceiling;
mod client_roots;
mod client_setup;
mod commands;
mod company;
mod compat;
mod config;
mod config_check;
mod conformance;
mod containment;
mod deploy;
mod dev_tools;
mod dialects;
mod differential;
mod embedding;
mod environment;
mod external;
mod failing;
mod files;
mod flow;
mod history;
mod http;
mod limits;
mod loading;
mod lock;
mod manage;
mod manual;
mod masking;
mod mcp;
mod narrowing;
mod needs;
mod openapi;
mod origins;
mod page;
mod policy;
#[cfg(target_os = "linux")]
mod pressure;
mod protected_files;
mod providers;
mod proxy;
mod published;
mod reference;
mod reload;
mod remote;
mod runners;
mod scripts;
mod sdk;
mod secrets;
mod shelf;
mod soak;
mod sources;
mod state;
mod stored;
mod symlinks;
mod team;
mod traces;
mod trust;
mod wasi_commands;
mod wit_types;
mod wrong_names;
