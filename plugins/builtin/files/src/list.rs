//! The tools that tell what is there.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use common::show::{self, Attempt};
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::disk::{Handle, Kind};
use crate::page::Page;
use crate::walk::{Filter, walk};

/// RFC 3339 has no later year than 9999.
const YEAR_10000: Duration = Duration::from_secs(253_402_300_800);

fn marker(kind: Kind) -> &'static str {
    match kind {
        Kind::RegularFile => "",
        Kind::Directory => "/",
        Kind::SymbolicLink => " (link)",
        _ => " (special)",
    }
}

pub fn directory(path: &Path, sizes: bool, mut page: Page) -> Result<String> {
    let directory = Handle::open(path).attempt("list", path)?;
    let listing = directory.list().attempt("list", path)?;
    let gap = listing
        .gap()
        .inspect(|gap| page.note_gap(&show::prefix(path), gap));
    for entry in listing.entries {
        let ControlFlow::Continue(shown) = page.admit(&[entry.name.as_bytes()]) else {
            break;
        };
        if shown {
            let size = (sizes && entry.type_ == Kind::RegularFile).then(|| {
                match directory.size_of(&entry.name) {
                    Ok(size) => format!(" ({size} bytes)"),
                    Err(error) => format!(" ({})", show::reason(&error)),
                }
            });
            page.push_line(&[
                &show::one_line(&entry.name),
                marker(entry.type_),
                &size.unwrap_or_default(),
            ]);
        }
    }
    page.finish(if gap.is_some() {
        "No entries that can be named."
    } else {
        "No entries."
    })
}

pub fn find(path: &Path, filter: &Filter, mut page: Page) -> Result<String> {
    let top = Handle::open(path).attempt("look in", path)?;
    let prefix = show::prefix(path);
    let walked = walk(&top, path, filter, &mut page, &mut |below, kind, page| {
        if page.admit(&[below.as_bytes()])? {
            page.push_line(&[&show::one_line(&[&prefix, below].concat()), marker(kind)]);
        }
        ControlFlow::Continue(())
    });
    page.finish(&walked.attempt("look in", path)?.no_matches())
}

pub fn tree(path: &Path, filter: &Filter, mut page: Page) -> Result<String> {
    if filter.depth == 0 {
        bail!("depth must be at least 1");
    }
    let top = Handle::open(path).attempt("list", path)?;
    let mut is_first = true;
    let walked = walk(&top, path, filter, &mut page, &mut |below, kind, page| {
        if page.admit(&[below.as_bytes()])? {
            let depth = below.matches('/').count();
            // A later page begins with the directories that its first entry is in.
            let known = if std::mem::take(&mut is_first) {
                0
            } else {
                depth
            };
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
    page.finish(&passed.no_matches().replacen("matches", "entries", 1))
}

pub fn info(path: &Path) -> Result<String> {
    let metadata = fs::metadata(path).attempt("inspect", path)?;
    let kind = match metadata.file_type() {
        kind if kind.is_dir() => "directory".into(),
        kind if kind.is_file() => format!("file\nsize: {} bytes", metadata.len()),
        _ => "special".into(),
    };
    let mut text = format!("path: {}\ntype: {kind}", show::path(path));
    let printable = SystemTime::UNIX_EPOCH..SystemTime::UNIX_EPOCH + YEAR_10000;
    for (name, time) in [
        ("modified", metadata.modified()),
        ("accessed", metadata.accessed()),
    ] {
        if let Some(time) = time.ok().filter(|time| printable.contains(time)) {
            text += &format!("\n{name}: {}", humantime::format_rfc3339_seconds(time));
        }
    }
    if let Ok(mode) = files::permissions(path) {
        text += &format!("\nmode: {mode:03o}");
    }
    Ok(text)
}

pub fn allowed() -> String {
    let reach = show::reach();
    let mut lines = vec![format!("project: {}", reach.root.display())];
    for path in &reach.read {
        let is_writable = reach.granted_write.contains(path);
        let access = if is_writable {
            "read and write"
        } else {
            "read"
        };
        lines.push(format!("{access}: {}", show::path(path)));
    }
    if lines.len() == 1 {
        lines.push("No path is allowed. Only the user can grant one.".into());
    }
    lines.join("\n")
}
