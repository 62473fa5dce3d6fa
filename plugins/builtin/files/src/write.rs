//! `write_file`. A replaced file keeps the form in which it was saved, or the result says what has changed.

use std::io;
use std::path::Path;

use common::show::{self, Attempt};
use encoding_rs::UTF_8;
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::change::{make_parents, size_if_there};
use crate::disk::{self, Handle};
use crate::form::{BOM, Form, Named};
use crate::read::require_text;

/// How a file's lines end.
#[derive(Clone, Copy, PartialEq)]
enum Endings {
    All(&'static str),
    Mixed,
}

impl Endings {
    /// None for a text of one line.
    fn of(text: &[u8]) -> Option<Self> {
        let mut endings = crate::lines::ends(text).map(|end| match text[..end] {
            [.., b'\r', b'\n'] => "\r\n",
            [.., b'\r'] => "\r",
            _ => "\n",
        });
        let first = endings.next()?;
        let is_uniform = endings.all(|ending| ending == first);
        Some(if is_uniform {
            Self::All(first)
        } else {
            Self::Mixed
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::All("\n") => "LF",
            Self::All("\r") => "CR",
            Self::All(_) => "CRLF",
            Self::Mixed => "mixed",
        }
    }
}

/// What the start of a file says about how it was saved.
struct Saved {
    form: Form,
    is_valid: bool,
    endings: Option<Endings>,
}

impl Saved {
    fn of(file: &Handle, named: Named) -> io::Result<Self> {
        let mut reader = file.text(named)?;
        let form = reader.form;
        let start = reader.start()?;
        require_text(start)?;
        // The start may end within a character, or within a CRLF.
        let is_valid = str::from_utf8(start).map_or_else(|it| it.error_len().is_none(), |_| true);
        let endings = Endings::of(start.strip_suffix(b"\r").unwrap_or(start));
        Ok(Self {
            form,
            is_valid,
            endings,
        })
    }

    /// What is different about a file that is now saved in `form`, with `text`.
    fn changes(&self, form: Form, text: &str) -> String {
        let mut notes = String::new();
        if !self.is_valid || self.form.encoding != form.encoding {
            let name = form.encoding.name();
            notes += &format!(" It was not {name}, and now is.");
        } else if self.form.has_mark && !form.has_mark && !text.starts_with(BOM) {
            notes += " Its byte order mark is gone.";
        }
        if let (Some(old), Some(new)) = (self.endings, Endings::of(text.as_bytes()))
            && old != new
        {
            let [old, new] = [old, new].map(Endings::name);
            notes += &format!(" Its line endings were {old}, and are now {new}.");
        }
        notes
    }
}

pub fn write(path: &Path, content: &str, named: Named) -> Result<String> {
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        bail!("the path ends in a slash; name a file, or use create_directory");
    }
    let old = Handle::open(path).ok();
    let old_size = match &old {
        Some(old) => old.size().map(Some),
        None => size_if_there(path),
    };
    let old_size = old_size.attempt("write", path)?;
    if old_size.is_none() {
        make_parents(path)?;
    }
    files::begin_replacing(path).attempt("write", path)?;
    // A file that is binary, or may not be read, has no form to keep.
    let saved = old.and_then(|old| Saved::of(&old, named).ok());
    let kept = saved.as_ref().filter(|_| named.is_none());
    let form = kept.map_or(Form::new(named.unwrap_or(UTF_8)), |kept| kept.form);
    let mut text = content
        .strip_prefix(BOM)
        .filter(|_| form.has_mark)
        .unwrap_or(content)
        .to_owned();
    if let Some(Endings::All(ending)) = kept.and_then(|kept| kept.endings)
        && ending != "\n"
        && !text.contains('\r')
    {
        text = text.replace('\n', ending);
    }
    let bytes = form.encode(&text).attempt("write", path)?;
    disk::write(path, &bytes).attempt("write", path)?;
    let (shown, size) = (show::path(path), show::bytes(bytes.len() as u64));
    Ok(match old_size {
        None => format!("Created {shown} ({size})."),
        Some(old) => {
            let notes = saved.map(|saved| saved.changes(form, &text));
            format!(
                "Replaced {shown} ({size}; it had {old}).{}",
                notes.unwrap_or_default()
            )
        }
    })
}
