//! Files. No operation reaches a path that the call's authority does not allow, by any spelling or link.
//!
//! An operation in [`Files`] first has `locate` find where the tool's path really leads and hold that against the
//! authority. It then acts on the real path through a `Tree`, which follows no link, so a link that is planted
//! in between makes it fail. The tree is the `disk` itself or, for a call whose writes are `held` back, drafts laid
//! over it.

mod directories;
mod disk;
mod error;
mod file;
mod held;
mod locate;
mod operations;
mod quota;
mod reading;
mod resolve;
mod tree;
mod view;

pub use error::FileError;
pub use file::{MAX_CHUNK_BYTES, OpenFile};
pub(crate) use held::HeldWrites;
pub use held::Journals;
pub use locate::Base;
pub use operations::{Descriptor, Files, Listing};
pub use resolve::{Resolved, locate_on_disk, looks_like_pattern, resolve_on_disk};
pub use tree::{Kind, OpenOptions, Stat, Times};
