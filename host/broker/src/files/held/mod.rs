//! All-or-nothing writes.
//!
//! A call works on an [`Overlay`], which keeps drafts among toolcell's data. When it succeeds, its changes become
//! a plan of renames that a journal can undo.

mod commit;
mod journal;
mod masks;
mod overlay;
mod plan;
mod preview;
mod writers;
mod writes;

pub use journal::Journals;
pub use overlay::Overlay;
pub use writes::HeldWrites;
