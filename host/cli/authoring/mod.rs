//! `plugin:new` and `plugin:build`, the commands for a plugin's author.

mod build;
mod embedded;
mod kit;
mod language;
mod name;
mod new;
mod one_file;
mod openapi;
mod program;
mod sections;
mod target;
mod template;
mod toolchain;
mod unchanged;

pub use build::Build;
pub use language::Language;
pub use new::New;
