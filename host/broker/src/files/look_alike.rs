//! Explains a failure by a path in the call's arguments that is missing: it only looks like another, or has no folder.

use std::path::{Path, PathBuf};

use toolcell_policy::{Access, Authority, appearance};

use super::disk::Disk;
use super::tree::{Kind, Tree};

/// How many missing paths of one call, and how many entries of one directory, are compared.
const MAX_PATHS: usize = 8;
const MAX_ENTRIES: usize = 100_000;

pub fn missing_path_hint(authority: &Authority) -> Option<String> {
    look_alike_hint(authority).or_else(|| missing_folder_hint(authority))
}

/// A guest's own error for this often names no path.
fn missing_folder_hint(authority: &Authority) -> Option<String> {
    let files = &authority.files;
    let paths = authority.bound_paths.iter().take(MAX_PATHS);
    let mut writable = paths.filter(|path| files.check(path, false, Access::Write).is_ok());
    let path = writable.find(|path| path.parent().is_some_and(|it| Disk.peek(it).is_err()))?;
    let shown = path.strip_prefix(&files.grant().root).unwrap_or(path);
    Some(format!("the folder of {} does not exist", shown.display()))
}

/// A hint that names a readable look-alike of one of the call's missing paths, if there is one.
fn look_alike_hint(authority: &Authority) -> Option<String> {
    let missing = (authority.bound_paths.iter()).filter(|path| Disk.peek(path).is_err());
    let meant = missing.take(MAX_PATHS).find_map(|path| {
        let (meant, kind) = look_alike(path)?;
        let grant = authority.files.grant();
        (grant.allows(&meant, kind == Kind::Directory, Access::Read)).then_some(meant)
    })?;
    let root = &authority.files.grant().root;
    let shown = meant.strip_prefix(root).unwrap_or(&meant).to_str()?;
    // These escapes show a difference that the eye cannot see.
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let quoted = serde_json::Value::from(shown).to_string();
    let quoted: String = quoted.encode_utf16().map(escape).collect();
    Some(format!(
        "a name that looks the same is there; in JSON it is {quoted}"
    ))
}

fn look_alike(path: &Path) -> Option<(PathBuf, Kind)> {
    let mut meant = PathBuf::new();
    for name in path {
        if Disk.peek(&meant.join(name)).is_ok() {
            meant.push(name);
            continue;
        }
        let wanted = appearance(name.as_ref());
        let entries = meant.read_dir().ok()?.take(MAX_ENTRIES).flatten();
        let mut names = entries.map(|entry| entry.file_name());
        meant.push(names.find(|name| appearance(name.as_ref()) == wanted)?);
    }
    // This follows no link on the way, so the path that policy is asked about is a real one.
    let kind = Disk.stat(&meant).ok()?.kind;
    Some((meant, kind))
}
