//! HTTP. Every request of a tool passes one [`Gate`], which sends just the URL that it checked.
//!
//! The gate follows no redirect, dials only addresses that the `client` has checked, adds `secrets` only for
//! their own origin, and masks them in the answer.

mod client;
mod error;
mod gate;
mod headers;
mod secrets;
mod upload;

pub use client::Clients;
pub use error::RequestError;
pub use gate::{Admitted, Body, Gate, SANDBOX_HEADER, Timeouts};
