//! WIT types as JSON Schema, validation, and the forms in which clients want schemas.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

pub mod contract;
pub mod dialect;
mod keywords;
pub mod mcp;
mod mismatch;
pub mod names;
pub mod strict;
pub mod validate;
pub mod wit;
