//! All-or-nothing writes.
//!
//! A call works on an [`Overlay`], which keeps its drafts in a `scratch` directory among toolcell's
//! data. When the call succeeds, its changes become a `plan`, which `preview` shows. To apply it,
//! `prepare` writes the new files and works out the `moves`, and `commit` makes those under the
//! project's `locks`. If there is more than one, the `journal` is stored before the first, in a `log` that
//! the process's commits share. So is each step of its `progress`, so that `recovery` can finish or
//! undo the commit of a process that died.
//!
//! The history gets the commit's `steps` first, and the old files are `kept` there once it stands. A `reversal` drafts
//! the opposite of those steps in a new overlay, so an undo is a commit like any other.
//!
//! The calls of a transaction share one overlay, and each that writes has a `savepoint` in it.
//!
//! Two terms recur. A file's *origin* is the path that it has on the disk, wherever the call has
//! moved it. A *holding name* is a temporary name in the project, which a file has during a commit
//! before it takes its place or after it has left it.

mod backups;
mod claimed;
mod commit;
mod failure;
mod fingerprint;
mod footprint;
mod journal;
mod kept;
mod locks;
mod log;
mod log_format;
mod masks;
mod moves;
mod overlay;
mod plan;
mod prepare;
mod preview;
mod progress;
mod recovery;
mod reversal;
mod savepoint;
mod scratch;
mod steps;
mod succession;
mod undoable;
mod writers;
mod writes;

pub use commit::{CommitTerms, StateCommit};
pub use journal::check_journal;
pub use locks::Patience;
pub use log_format::check_log;
pub use overlay::Overlay;
pub use recovery::Journals;
pub use steps::{Step, changes_in_history};
pub use writes::HeldWrites;
