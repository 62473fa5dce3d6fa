//! Tools, errors, configuration and every policy decision, with no I/O.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod call;
mod error;
pub mod json;
mod outcome;
pub mod text;
mod tool;

pub use call::{Call, CallEvent, Observer};
pub use error::{Error, ErrorKind, ToolError};
pub use outcome::{Capability, Cause, Content, Denial, Outcome, Output};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Tool, Toolbox};
