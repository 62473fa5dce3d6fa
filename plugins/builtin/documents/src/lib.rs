//! `builtin:documents`. A call reaches only the file that it names. What a file is, is told by its bytes.

mod archive;
mod markdown;
mod pdf;
mod picture;
mod spreadsheet;
mod word;
mod word_lists;

use std::path::Path;

use common::TextPage;
use common::disk::OpenFile;
use common::show::{self, Attempt};
use toolcell_sdk::prelude::*;

use crate::archive::Archive;

const MAX_FILE_BYTES: usize = 128 << 20;
/// A PDF's header may follow other bytes, within this many.
const SNIFFED_BYTES: usize = 1024;

struct Documents;

#[agent_tools]
impl Documents {
    /// Read a PDF, a Word file (.docx) or a spreadsheet (.xlsx) as Markdown, or view an image of any size. A long result
    /// ends with the arguments for its next page.
    fn read_document(
        path: ReadPath,
        /// The page of a PDF, or the sheet, to start at, from 1
        start: Option<u32>,
        /// Lines to skip
        offset: Option<u32>,
        digest: Option<String>,
    ) -> Result<Content> {
        let file = OpenFile::open(&path).attempt("read", &path)?;
        let skipped = start.unwrap_or(1).saturating_sub(1) as usize;
        let content = read(&path, &file, skipped, TextPage::new(offset, None, digest)?);
        content.with_context(|| format!("cannot read {}", show::path(&path)))
    }
}

fn read(path: &Path, file: &OpenFile, skipped: usize, mut page: TextPage) -> Result<Content> {
    let start = file.read_at(0, SNIFFED_BYTES)?;
    if start.starts_with(b"PK") {
        let mut archive = Archive::open(path)?;
        match archive.main_part()? {
            part if part.starts_with("word/") && skipped > 0 => {
                bail!("a Word file has no fixed pages, so leave `start` out")
            }
            part if part.starts_with("word/") => word::write(&mut archive, &part, &mut page)?,
            part if part.starts_with("xl/") && part.ends_with(".xml") => {
                spreadsheet::write(path, skipped, &mut page)?
            }
            _ => bail!(
                "it is neither a .docx nor an .xlsx file; save it as one of those, or as a PDF"
            ),
        }
    } else if image::guess_format(&start).is_ok_and(|format| format.reading_enabled()) {
        return picture::read(file.read_all(MAX_FILE_BYTES)?);
    } else if start.windows(5).any(|bytes| bytes == b"%PDF-") {
        pdf::write(file.read_all(MAX_FILE_BYTES)?, skipped, &mut page)?;
    } else if start.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!(
            "it is in Office's old format, or has a password; save it as .docx or .xlsx, with no password"
        );
    } else {
        bail!(
            "it is not a PDF, a .docx or .xlsx file, or a PNG, JPEG, GIF or WebP image; read_file reads text"
        );
    }
    Ok(page.finish("The document has no text.")?.into())
}
