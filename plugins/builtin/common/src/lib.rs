//! What several built-in plugins share: pages of results, ranking, and quick access to files.

mod digest;
pub mod disk;
mod pages;
pub mod ranking;
pub mod show;

pub use self::digest::Digest;
pub use self::pages::{
    ListPage, PAGE_BYTES, Pager, TextPage, is_for_program, limit_or, result_bytes,
};

/// The largest image that still fits the default `output` limit once it is in base64.
pub const MAX_IMAGE_BYTES: usize = 3_000_000;
