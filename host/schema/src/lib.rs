//! Everything that toolcell does with schemas: deriving them, checking values against them, and
//! rewriting them for clients.
//!
//! A tool describes its arguments and its result in JSON Schema. The schemas come from a plugin and
//! the arguments from a model, so this crate trusts neither. It bounds the size and depth of what
//! it accepts, follows no reference outside a schema, does no I/O and runs no guest code.
//!
//! The modules, in the order in which a tool meets them:
//!
//! - [`wit`] finds the tools of a plain component, and converts between WIT values and JSON.
//!   [`contract`] reads the tools of a plugin that describes itself, and [`command`] makes those of a WASI
//!   command, which [`module`] tells from other core modules. [`names`] names them, and [`description`] holds them.
//! - [`mcp`] and [`dialect`] rewrite a schema into what an MCP client or a model provider takes.
//!   The rewritten schema may allow more than the original.
//! - [`strict`] parses a call's arguments, and [`validate`] checks arguments and results, always
//!   against the original schema.
//!
//! This crate is internal to toolcell. Embedders use the `toolcell` crate.

pub mod command;
pub mod contract;
pub mod description;
pub mod dialect;
mod keywords;
pub mod mcp;
mod mismatch;
pub mod module;
pub mod names;
pub mod strict;
pub mod validate;
pub mod wit;

pub use keywords::TYPES;
