//! What several built-in plugins share: pages of results, and quick access to files.

mod digest;
pub mod disk;
mod pages;
pub mod show;

pub use self::digest::Digest;
pub use self::pages::{PAGE_BYTES, Pager, TextPage};

/// The largest image that still fits the default `output` limit once it is in base64.
pub const MAX_IMAGE_BYTES: usize = 3_000_000;
