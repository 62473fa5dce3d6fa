//! Parses the keys that say how a WASI command is run.

use toolcell_core::Error;
use toolcell_policy::{CommandLine, Word};

use crate::reader::{Field, Table};
use crate::values;

pub(crate) fn word(word: &str) -> Result<String, Error> {
    if word.contains('\0') {
        return Err(Error::new("a word cannot hold a NUL character"));
    }
    Ok(word.to_owned())
}

/// The `args` and `stdin` of the tool's table at `field`, if it has any.
pub(crate) fn command_line(
    field: &Field<'_>,
    table: &Table<'_>,
) -> Result<Option<CommandLine>, Error> {
    let words = table.get("args", |args| args.list(|it| Word::parse(&word(it)?)))?;
    let stdin = table.get("stdin", |stdin| stdin.parsed(Word::parse))?;
    if words.is_none() && stdin.is_some() {
        return Err(field.error("`stdin` needs `args` beside it, if only `args = []`"));
    }
    Ok(words.map(|words| CommandLine { words, stdin }))
}

pub(crate) fn exit_codes(field: &Field<'_>) -> Result<Vec<i32>, Error> {
    let code = |value: &toml_edit::Value| value.as_integer()?.try_into().ok();
    let listed = field.item().as_array().filter(|codes| !codes.is_empty());
    (listed.and_then(|codes| codes.iter().map(code).collect())).ok_or_else(|| {
        field.error("expected a list of the statuses that are success, such as [0, 1]")
    })
}

/// One entry of `mounts`.
pub(crate) fn mount(place: &str, field: &Field<'_>) -> Result<(String, String), Error> {
    let names = place.strip_prefix('/').unwrap_or_default();
    let mut names = names.trim_end_matches('/').split('/');
    if names.clone().any(|name| matches!(name, "" | "." | "..")) {
        return Err(field.error("expected an absolute path below `/`, such as \"/share\""));
    }
    if names.next() == Some("tmp") {
        return Err(field.error("/tmp is the scratch directory; choose another place"));
    }
    Ok((place.to_owned(), field.parsed(values::granted_path)?))
}
