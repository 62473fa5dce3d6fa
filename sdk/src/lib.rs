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

#![warn(missing_docs)]

mod bound;
mod content;
mod context;
mod executor;
mod failure;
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
pub use self::context::{Level, Reach, log, progress, reach};
pub use self::failure::{Context, Error, Result};

/// What most plugins use.
pub mod prelude {
    // The `JsonSchema` derive finds its crate by this name, so a plugin need not depend on it.
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    // `Context` goes by its name, so that an import of anyhow's takes its place.
    pub use crate::{
        Content, Context, Error, FetchUrl, Image, ReadPath, Result, WritePath, agent_tools, bail, debug,
        error, http, info, join_all, progress, reach, requires, warn,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/writing-plugins.md")]
struct Guide;
