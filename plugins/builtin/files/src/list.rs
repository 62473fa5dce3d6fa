//! The tools that tell what is there.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use common::is_for_program;
use common::show::{self, Attempt};
use toolcell_sdk::prelude::*;
use toolcell_sdk::{ByCaller, files};

use crate::disk::{Handle, Kind};
use crate::page::Page;
use crate::walk::{Filter, walk};

/// RFC 3339 has no later year than 9999.
const YEAR_10000: Duration = Duration::from_secs(253_402_300_800);

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Listed {
    /// A directory's name ends in a slash.
    Name(String),
    /// With `sizes`. Only a file has a size.
    Sized { name: String, size: Option<u64> },
}

#[derive(Serialize, JsonSchema)]
pub struct Info {
    path: String,
    /// file, directory or special
    r#type: &'static str,
    size: Option<u64>,
    modified: Option<String>,
    accessed: Option<String>,
    /// In octal
    mode: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Allowed {
    path: String,
    writable: bool,
}

/// A name as a program gets it, which it can pass on as a path.
fn with_slash(name: &str, kind: Kind) -> String {
    [name, if kind == Kind::Directory { "/" } else { "" }].concat()
}

fn marker(kind: Kind) -> &'static str {
    match kind {
        Kind::RegularFile => "",
        Kind::Directory => "/",
        Kind::SymbolicLink => " (link)",
        _ => " (special)",
    }
}

pub fn directory(path: &Path, sizes: bool, mut page: Page) -> Result<ByCaller<Vec<Listed>>> {
    let directory = Handle::open(path).attempt("list", path)?;
    let listing = directory.list().attempt("list", path)?;
    let gap = listing
        .gap()
        .inspect(|gap| page.note_gap(&show::prefix(path), gap));
    let mut items = Vec::new();
    for entry in listing.entries {
        let ControlFlow::Continue(shown) = page.admit(&[entry.name.as_bytes()]) else {
            break;
        };
        if shown {
            let is_sized = sizes && entry.type_ == Kind::RegularFile;
            let size = is_sized.then(|| directory.size_of(&entry.name));
            let note = size.as_ref().map(|size| match size {
                Ok(size) => format!(" ({size} bytes)"),
                Err(error) => format!(" ({})", show::reason(error)),
            });
            page.push_line(&[
                &show::one_line(&entry.name),
                marker(entry.type_),
                &note.unwrap_or_default(),
            ]);
            let (name, size) = (
                with_slash(&entry.name, entry.type_),
                size.and_then(Result::ok),
            );
            items.push(if sizes {
                Listed::Sized { name, size }
            } else {
                Listed::Name(name)
            });
        }
    }
    let if_none = if gap.is_some() {
        "No entries that can be named."
    } else {
        "No entries."
    };
    page.finish_list(items, if_none)
}

pub fn find(path: &Path, filter: &Filter, mut page: Page) -> Result<ByCaller<Vec<String>>> {
    let top = Handle::open(path).attempt("look in", path)?;
    let (prefix, mut paths) = (show::prefix(path), Vec::new());
    let walked = walk(&top, path, filter, &mut page, &mut |below, kind, page| {
        if page.admit(&[below.as_bytes()])? {
            let found = [&prefix, below].concat();
            page.push_line(&[&show::one_line(&found), marker(kind)]);
            paths.push(with_slash(&found, kind));
        }
        ControlFlow::Continue(())
    });
    page.finish_list(paths, &walked.attempt("look in", path)?.no_matches())
}

pub fn tree(path: &Path, filter: &Filter, mut page: Page) -> Result<ByCaller<Vec<String>>> {
    if filter.depth == 0 {
        bail!("depth must be at least 1");
    }
    let top = Handle::open(path).attempt("list", path)?;
    let (prefix, mut paths) = (show::prefix(path), Vec::new());
    let walked = walk(&top, path, filter, &mut page, &mut |below, kind, page| {
        if page.admit(&[below.as_bytes()])? {
            let depth = below.matches('/').count();
            // A later page begins with the directories that its first entry is in.
            let known = if paths.is_empty() { 0 } else { depth };
            paths.push(with_slash(&[&prefix, below].concat(), kind));
            for (level, name) in below.split('/').enumerate().skip(known) {
                let marker = marker(if level < depth { Kind::Directory } else { kind });
                page.push_line(&[&"  ".repeat(level), &show::one_line(name), marker]);
            }
        }
        ControlFlow::Continue(())
    });
    let passed = walked.attempt("list", path)?;
    if let Some(count) = show::counted(passed.unopened, "directory", "directories") {
        page.push_line(&[&format!(
            "[Did not open {count} at depth {}.]",
            filter.depth
        )]);
    }
    page.finish_list(
        paths,
        &passed.no_matches().replacen("matches", "entries", 1),
    )
}

pub fn info(path: &Path) -> Result<ByCaller<Info>> {
    let metadata = fs::metadata(path).attempt("inspect", path)?;
    let printable = SystemTime::UNIX_EPOCH..SystemTime::UNIX_EPOCH + YEAR_10000;
    let [modified, accessed] = [metadata.modified(), metadata.accessed()].map(|time| {
        let time = time.ok().filter(|time| printable.contains(time))?;
        Some(humantime::format_rfc3339_seconds(time).to_string())
    });
    let info = Info {
        path: show::path(path),
        r#type: match metadata.file_type() {
            kind if kind.is_dir() => "directory",
            kind if kind.is_file() => "file",
            _ => "special",
        },
        size: metadata.is_file().then_some(metadata.len()),
        modified,
        accessed,
        mode: files::permissions(path).ok().map(|it| format!("{it:03o}")),
    };
    if is_for_program() {
        return Ok(ByCaller::Program(info));
    }
    let mut text = format!("path: {}\ntype: {}", info.path, info.r#type);
    for (name, value) in [
        ("size", info.size.map(|size| format!("{size} bytes"))),
        ("modified", info.modified),
        ("accessed", info.accessed),
        ("mode", info.mode),
    ] {
        text.extend(value.map(|value| format!("\n{name}: {value}")));
    }
    Ok(ByCaller::Model(text))
}

pub fn allowed() -> ByCaller<Vec<Allowed>> {
    let reach = show::reach();
    let allowed = reach.read.iter().map(|path| Allowed {
        path: show::path(path),
        writable: reach.granted_write.contains(path),
    });
    if is_for_program() {
        return ByCaller::Program(allowed.collect());
    }
    let mut lines = vec![format!("project: {}", reach.root.display())];
    for Allowed { path, writable } in allowed {
        let access = if writable { "read and write" } else { "read" };
        lines.push(format!("{access}: {path}"));
    }
    if lines.len() == 1 {
        lines.push("No path is allowed. Only the user can grant one.".into());
    }
    ByCaller::Model(lines.join("\n"))
}
