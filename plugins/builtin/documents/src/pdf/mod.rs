//! A PDF's text, page by page.
//!
//! A PDF only says where each letter and line is drawn. `marks` collects those, `runs` joins the letters, `grid` finds the
//! tables that are ruled, and `layout` makes lines and tables of the rest.

mod grid;
mod layout;
mod marks;
mod runs;

use common::TextPage;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::Rect;
use hayro_interpret::{
    Context as Drawing, InterpreterCache, InterpreterSettings, TransformExt, interpret_page,
};
use toolcell_sdk::prelude::*;

use self::marks::Marks;

/// How far from a file's end its mark of the end may be.
const END_BYTES: usize = 2048;

pub fn write(bytes: Vec<u8>, skipped: usize, text: &mut TextPage) -> Result<()> {
    let is_whole = bytes[bytes.len().saturating_sub(END_BYTES)..]
        .windows(5)
        .any(|end| end == b"%%EOF");
    let pdf = match Pdf::new(bytes) {
        Ok(pdf) if !pdf.pages().is_empty() => pdf,
        Err(LoadPdfError::Decryption(why)) => bail!("the PDF is encrypted: {why}"),
        _ => bail!("the PDF is damaged"),
    };
    // Its pages would seem blank or short.
    if !is_whole {
        bail!("the PDF is damaged: its end is missing");
    }
    let (count, cache) = (pdf.pages().len(), InterpreterCache::new());
    if skipped >= count {
        bail!("it has only {count} pages");
    }
    for (number, page) in (1..).zip(pdf.pages().iter()).skip(skipped) {
        let (width, height) = page.render_dimensions();
        let (upright, area) = (
            page.initial_transform(true).to_kurbo(),
            Rect::new(0.0, 0.0, width.into(), height.into()),
        );
        let mut drawing = Drawing::new(
            upright,
            area,
            &cache,
            pdf.xref(),
            InterpreterSettings::default(),
        );
        let mut marks = Marks::default();
        interpret_page(page, &mut drawing, &mut marks);
        text.push_line(format!("[Page {number} of {count}]"))?;
        if marks.has_unknown_letters {
            text.push_line("[A font on this page does not say what some of its letters are. They show as \u{fffd}.]")?;
        }
        text.push_line(match text_of(&marks) {
            found if !found.is_empty() => found,
            _ if marks.has_image => {
                "[This page has no text, only an image. It may be a scan.]\n".into()
            }
            _ if page.page_stream().is_none() && page.raw().contains_key(b"Contents") => {
                "[This page is damaged.]\n".into()
            }
            _ => "[This page has no text.]\n".into(),
        })?;
        if text.is_full() {
            break;
        }
    }
    Ok(())
}

/// A ruled table stands where its first letter was drawn.
fn text_of(marks: &Marks) -> String {
    let grids = grid::find(&marks.rules, &marks.letters);
    let grid_of = |at| grids.iter().position(|grid| grid.area.contains(at));
    let mut unwritten = Vec::from_iter(grids.iter().map(Some));
    let mut parts = Vec::new();
    for letters in marks
        .letters
        .chunk_by(|one, next| grid_of(one.on_page) == grid_of(next.on_page))
    {
        parts.extend(match grid_of(letters[0].on_page) {
            Some(at) => unwritten[at].take().map(|grid| grid.table(&marks.letters)),
            None => Some(layout::arrange(runs::join(letters))),
        });
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
