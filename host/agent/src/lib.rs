//! The agent loop, which lets a language model use tools, and a client for each model provider.
//!
//! Start with [`Agent::run`]. It sends a [`Conversation`] to a [`Model`], gathers the streamed
//! reply, runs the tools that the reply asks for, and sends their results back, until the model
//! answers or a limit is reached. It sees tools only as a [`Toolbox`](toolcell_core::Toolbox), so
//! it grants nothing: the toolbox judges every call.
//!
//! The loop keeps three promises. Every request for a tool gets exactly one result. Nothing is run
//! from a reply that was cut off. A conversation only grows, and can be continued after any
//! failure.
//!
//! The modules, in reading order:
//!
//! - `message`, `model`, `event` and `conversation` are the values that the rest passes around.
//! - `agent` is the loop. `reply` and `text_calls` read one reply, `turn` runs its requests, and
//!   `results` words each outcome for the model.
//! - `ask` gets each reply, and sends less when a history is refused or too long: `tokens` measures,
//!   `plan` chooses what goes, `summary` asks for a summary, and `reduction` applies the choice.
//! - `session_file` saves a conversation, by adding to the file.
//! - `providers` is [`ModelClient`], the one [`Model`] that toolcell supplies. It speaks four HTTP
//!   APIs, and decides where an API key may go.
//!
//! This crate is internal to toolcell. Embedders use it as `toolcell::agent`.
#![warn(missing_docs)]

mod agent;
mod ask;
mod conversation;
mod event;
mod message;
mod model;
mod own_flow;
mod plan;
mod providers;
mod reduction;
mod reply;
mod results;
mod session_file;
mod summary;
mod text_calls;
mod tokens;
mod turn;

pub use agent::Agent;
pub use conversation::Conversation;
pub use event::{Event, Stop};
pub use message::{Message, Part, Reasoning, Role, ToolRequest, ToolResult};
pub use model::{Finish, Model, ModelEvent, ModelStream, Usage};
pub use providers::ModelClient;
