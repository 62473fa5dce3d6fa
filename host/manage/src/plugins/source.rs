//! A source as it was typed: what the file calls it, and what its plugin is called.

use std::path::{Path, PathBuf};

use toolcell_core::Error;
use toolcell_policy::Source;
use toolcell_project::Location;

use crate::flags;

/// The file's or the repository's own name.
pub fn default_name(source: &Source) -> String {
    let (Source::Web(rest) | Source::Registry(rest)) = source else {
        return legal_name(source);
    };
    let path = rest
        .split(['?', '#'])
        .next()
        .unwrap_or(rest)
        .trim_end_matches('/');
    let last = path.rsplit('/').next().unwrap_or(path);
    legal_name(&Source::File(
        last.split([':', '@']).next().unwrap_or(last).to_owned(),
    ))
}

fn legal_name(source: &Source) -> String {
    match flags::plugin_name(source).trim_start_matches('-') {
        "" => "plugin".to_owned(),
        name => name.to_owned(),
    }
}

/// A file that was named from the current directory, as seen from the project. Only one that lies outside and
/// was not typed as a relative path is stored as an absolute one.
pub fn stored_path(location: &Location, typed: &str) -> Result<String, Error> {
    let named = PathBuf::from(flags::from_here(typed)?);
    // The last name stays as it is, since a link there may be meant to move.
    let path = match (named.parent(), named.file_name()) {
        (Some(parent), Some(name)) => location
            .resolve(&parent.display().to_string())
            .real
            .join(name),
        _ => named,
    };
    if !path.starts_with(&location.root) && typed.starts_with(['/', '~']) {
        return Ok(path.display().to_string());
    }
    let mut above = location.root.ancestors().enumerate();
    let (steps, rest) = above
        .find_map(|(steps, base)| Some((steps, path.strip_prefix(base).ok()?)))
        .unwrap_or((0, &path));
    let relative = format!("{}{}", "../".repeat(steps), rest.display());
    let is_misread = relative.is_empty()
        || Path::new(&relative).starts_with("~")
        || Source::new(&relative).file().is_none();
    Ok(if is_misread {
        format!("./{relative}")
    } else {
        relative
    })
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
            assert_eq!(default_name(&Source::new(source)), "tracker", "{source}");
        }
        assert_eq!(default_name(&Source::new("-my tool.wasm")), "my_tool");
        assert_eq!(default_name(&Source::new("..")), "plugin");
    }
}
