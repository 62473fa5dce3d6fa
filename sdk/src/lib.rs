//! Write toolcell plugins as ordinary Rust methods.
//!
//! ```
//! use toolcell_sdk::prelude::*;
//!
//! struct Words;
//!
//! #[agent_tools]
//! impl Words {
//!     /// Count the words in a file.
//!     fn count_words(path: ReadPath) -> Result<usize> {
//!         Ok(std::fs::read_to_string(path)?.split_whitespace().count())
//!     }
//! }
//! ```
//!
//! Build the crate as a `cdylib` for `wasm32-wasip2`. On any other target its tools run against
//! the stand-in host in `testing`.
//!
//! Each method of an [`agent_tools`] block is a tool. Its doc comment is what a model reads, and
//! its types give the schemas. The struct's fields, if it has any, are state that is kept between
//! calls.
//!
//! A tool gets nothing that it does not declare. A parameter of type [`ReadPath`], [`WritePath`] or
//! [`FetchUrl`] declares a need for just what that argument names, and [`requires`] declares any
//! other need. The host grants a call only what the operator has also allowed, and checks every
//! operation itself, so nothing in this crate has to be trusted.
//!
//! Files and environment variables are used through `std`, the network through [`http`], and other
//! tools through [`calls`].

#![warn(missing_docs)]

mod bound;
pub mod calls;
mod content;
mod context;
mod executor;
mod failure;
pub mod files;
mod finite;
#[doc(hidden)]
pub mod glue;
mod host;
pub mod http;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

pub use futures_util::future::join_all;
pub use toolcell_sdk_macros::{agent_tools, published_types, requires};
pub use {schemars, serde_json};

pub use self::bound::{FetchUrl, ReadPath, WritePath};
pub use self::content::{Content, Image};
pub use self::context::{ByCaller, caller, log, progress, reach, result_too_large};
pub use self::failure::{Context, Error, Result};
pub use self::host::{Caller, Level, Reach};

/// What most plugins use.
pub mod prelude {
    // The `JsonSchema` derive finds its crate by this name, so a plugin need not depend on it.
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    // `Context` goes by its name, so that an import of anyhow's takes its place.
    pub use crate::{
        Content, Context, Error, FetchUrl, Image, ReadPath, Result, WritePath, agent_tools, bail,
        debug, error, http, info, join_all, progress, reach, requires, warn,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../tests/writing-plugins.md")]
struct Guide;
