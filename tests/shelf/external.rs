//! These need the real git, or LibreOffice.

mod documents;
mod git;
