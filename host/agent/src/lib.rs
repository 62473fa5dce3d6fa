//! Conversations, the agent loop over any [`Toolbox`](toolcell_core::Toolbox), and a client for each provider.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.
#![warn(missing_docs)]

mod agent;
mod conversation;
mod event;
mod message;
mod model;
mod providers;
mod reply;
mod results;
mod text_calls;
mod turn;

pub use agent::Agent;
pub use conversation::Conversation;
pub use event::{Event, Stop};
pub use message::{Message, Part, Reasoning, Role, ToolRequest, ToolResult};
pub use model::{Finish, Model, ModelEvent, ModelStream, Usage};
pub use providers::ModelClient;
