//! `plugin:new` and `plugin:build`, the commands for a plugin's author.

mod build;
mod language;
mod name;
mod new;
mod sections;
mod template;
mod toolchain;

pub use build::Build;
pub use language::Language;
pub use new::New;
