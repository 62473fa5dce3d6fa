//! What several built-in plugins share: pages of results, and quick access to files.

mod digest;
pub mod disk;
mod pages;
pub mod show;

pub use self::digest::Digest;
pub use self::pages::{PAGE_BYTES, Pager, TextPage};
