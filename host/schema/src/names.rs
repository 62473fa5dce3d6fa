//! Tool names, which are the same in the CLI, over MCP and for every provider.

use heck::ToSnakeCase;
use sha2::{Digest, Sha256};

/// The longest name that every provider takes.
pub const MAX_NAME_BYTES: usize = 64;
const HASH_BYTES: usize = 4;

/// Whether `name` matches `^[a-z_][a-z0-9_]{0,63}$`.
pub fn is_valid(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// `name` behind its plugin's prefix. A name that is too long is cut, and ends in a hash of the whole.
pub fn tool_name(prefix: Option<&str>, name: &str) -> String {
    let whole = prefix.map_or_else(|| name.to_owned(), |prefix| format!("{prefix}_{name}"));
    if whole.len() <= MAX_NAME_BYTES {
        return whole;
    }
    let kept = whole.floor_char_boundary(MAX_NAME_BYTES - 1 - 2 * HASH_BYTES);
    format!(
        "{}_{}",
        &whole[..kept],
        hex::encode(&Sha256::digest(&whole)[..HASH_BYTES])
    )
}

/// A name from elsewhere, such as `getIssue` or `2fa.check`, in snake_case and with no digit first. It may be too long.
pub fn in_our_style(name: &str) -> String {
    let spaced = name.replace(|c: char| !c.is_ascii_alphanumeric(), " ");
    match spaced.to_snake_case() {
        name if name.starts_with(|c: char| c.is_ascii_lowercase()) => name,
        name => format!("_{name}"),
    }
}

/// The name of a tool that a remote server, or the operator, calls `name`. A valid name stays as it is.
pub fn made_valid(name: &str) -> String {
    if is_valid(name) {
        return name.to_owned();
    }
    tool_name(None, &in_our_style(name))
}

/// A WIT name as a JSON key or a tool's name.
pub(crate) fn snake_case(wit_name: &str) -> String {
    wit_name
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '_'
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_names_are_short_and_lowercase() {
        for name in ["a", "_", "read_file2", &"a".repeat(64)] {
            assert!(is_valid(name), "{name}");
        }
        for name in ["", "2a", "Read", "a-b", "a.b", "é", "a\n", &"a".repeat(65)] {
            assert!(!is_valid(name), "{name}");
        }
    }

    #[test]
    fn a_long_name_is_cut_and_ends_in_a_stable_hash() {
        assert_eq!(tool_name(Some("git"), "log"), "git_log");
        assert_eq!(tool_name(None, &"a".repeat(64)), "a".repeat(64));
        assert_eq!(
            tool_name(None, &"a".repeat(65)),
            format!("{}_635361c4", "a".repeat(55))
        );
        assert_ne!(
            tool_name(None, &"a".repeat(65)),
            tool_name(None, &"a".repeat(66))
        );
    }

    #[test]
    fn snake_case_keeps_the_words_of_a_wit_name() {
        assert_eq!(snake_case("get-URL-sha256"), "get_url_sha256");
    }
}
