//! A source as it was typed: what the file calls it, and what its plugin is called.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::internal::flags;
use crate::plugins::BUILTIN;
use crate::project::Project;

pub fn is_remote(source: &str) -> bool {
    source.contains("://")
}

pub fn is_path(source: &str) -> bool {
    !is_remote(source) && !source.starts_with(BUILTIN)
}

/// The file's or the repository's own name.
pub fn default_name(source: &str) -> String {
    let last = match source.split_once("://") {
        None => source,
        Some((_, rest)) => {
            let path = rest.split(['?', '#']).next().unwrap_or(rest).trim_end_matches('/');
            let last = path.rsplit('/').next().unwrap_or(path);
            last.split([':', '@']).next().unwrap_or(last)
        }
    };
    match flags::plugin_name(last).trim_start_matches('-') {
        "" => "plugin".to_owned(),
        name => name.to_owned(),
    }
}

/// A file that was named from the current directory, as seen from the project. Only one that lies outside and
/// was not typed as a relative path is stored as an absolute one.
pub fn stored_path(project: &Project, typed: &str) -> Result<String, Error> {
    let named = PathBuf::from(flags::from_here(typed)?);
    // The last name stays as it is, since a link there may be meant to move.
    let path = match (named.parent(), named.file_name()) {
        (Some(parent), Some(name)) => project.resolve(&parent.display().to_string()).real.join(name),
        _ => named,
    };
    if !path.starts_with(&project.root) && typed.starts_with(['/', '~']) {
        return Ok(path.display().to_string());
    }
    let mut above = project.root.ancestors().enumerate();
    let (steps, rest) =
        above.find_map(|(steps, base)| Some((steps, path.strip_prefix(base).ok()?))).unwrap_or((0, &path));
    let relative = format!("{}{}", "../".repeat(steps), rest.display());
    let is_misread = relative.is_empty() || Path::new(&relative).starts_with("~") || !is_path(&relative);
    Ok(if is_misread { format!("./{relative}") } else { relative })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_named_after_its_file_or_repository() {
        for source in [
            "vendor/tracker.wasm",
            "builtin:tracker",
            "https://example.com/v1/tracker.wasm?from=a/b#c",
            "oci://localhost:5000/acme/tracker:1.4",
            "oci://example.com/tracker@sha256:0123",
        ] {
            assert_eq!(default_name(source), "tracker", "{source}");
        }
        assert_eq!(default_name("-my tool.wasm"), "my_tool");
        assert_eq!(default_name(".."), "plugin");
    }
}
