//! Files. No operation reaches a path that the call's authority does not allow, by any spelling or
//! link.
//!
//! Each operation of [`Files`] first has `locate` find where the tool's path really leads, and
//! check that against the authority. It then acts on the real path through a `Tree`. A tree follows
//! no link, so a link that appears between the check and the act makes the operation fail. The tree
//! is either the `disk` itself or, for a call whose writes are `held` back, an overlay of drafts.

mod directories;
mod disk;
mod error;
mod file;
mod folders;
mod held;
mod locate;
mod look_alike;
mod losses;
mod meaning;
mod operations;
mod own_changes;
mod permissions;
mod questions;
mod quota;
mod resolve;
mod scratch_directory;
mod shared;
mod shown;
mod tree;
mod turns;
mod view;

pub use error::FileError;
pub use file::{MAX_CHUNK_BYTES, OpenFile};
pub use folders::Removed;
pub(crate) use held::{CommitTerms, HeldWrites, Patience, StateCommit, Step};
pub use held::{Journals, changes_in_history, check_journal, check_log};
pub use locate::Base;
pub(crate) use look_alike::missing_path_hint;
pub use operations::{Descriptor, Files, Listing};
pub(crate) use resolve::locate_in;
pub use resolve::{Resolved, locate_on_disk, looks_like_pattern, resolve_on_disk};
pub(crate) use shared::SharedDrafts;
pub use tree::{Kind, OpenOptions, Stat, Times};
pub use turns::{FileTurn, FileTurns};
