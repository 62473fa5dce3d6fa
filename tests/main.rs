//! Black-box tests of the `toolcell` binary, one module for each feature. Run them with `tests/run`.

mod support;

mod agent;
mod arguments;
mod ask;
mod atomic;
mod audit;
mod authoring;
mod bad_plugins;
mod builtins;
mod cache;
mod commands;
mod config;
mod containment;
mod dev_tools;
mod dialects;
mod environment;
mod files;
mod http;
mod languages;
mod limits;
mod lock;
mod mcp;
mod mcp_clients;
mod narrowing;
mod needs;
mod protected_files;
mod providers;
mod reload;
mod sdk;
mod secrets;
mod soak;
mod state;
mod symlinks;
mod trust;
mod wit_types;
