//! A new project's name, which has to suit Cargo, pip, npm and `toolcell.toml` alike.

use toolcell::Error;
use toolcell_core::text;

const MAX_LENGTH: usize = 64;

/// Rust's keywords and own crates, the SDK's packages and npm's directory, with `_` for `-`.
const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return \
    self static struct super trait true try type typeof unsafe unsized use virtual where while yield \
    alloc core proc_macro std test toolcell_sdk toolcell_sdk_macros node_modules";

pub fn check(name: &str) -> Result<(), Error> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    let problem = if name.len() > MAX_LENGTH {
        format!("use at most {MAX_LENGTH} characters")
    } else if name.contains('/') {
        "it is a path; run this in the parent directory, with only the last part".to_owned()
    } else if !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.split(['-', '_']).all(is_word)
    {
        "start with a letter, and use a-z and 0-9 with one `-` or `_` between words, as in word-count".into()
    } else if RESERVED
        .split(' ')
        .any(|reserved| reserved == name.replace('-', "_"))
    {
        format!("a toolchain reserves it; try {name}-tools")
    } else {
        return Ok(());
    };
    Err(Error::new(format!(
        "`{}` cannot name a plugin: {problem}",
        text::shorten(name, 2 * MAX_LENGTH)
    )))
}
