//! A PDF's text, page by page. A PDF only says where each letter is drawn, so this gathers the letters into runs.

use common::TextPage;
use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect};
use hayro_interpret::{
    BlendMode, ClipPath, Context as Drawing, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, SoftMask, TransformExt, interpret_page,
};
use toolcell_sdk::prelude::{Result, bail};
use unicode_normalization::UnicodeNormalization;

use crate::pdf_layout::{self, Run};

/// A font's own units, to the size of its letters.
const UNITS_PER_EM: f64 = 1000.0;
/// The least gap that is a space, and the least that parts two runs, in sizes of the font.
const SPACE: f64 = 0.15;
const WIDE_GAP: f64 = 0.9;

pub fn write(bytes: Vec<u8>, skipped: usize, text: &mut TextPage) -> Result<()> {
    let is_whole = bytes[bytes.len().saturating_sub(2048)..]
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
        let mut letters = Letters::default();
        interpret_page(page, &mut drawing, &mut letters);
        letters.runs.retain(|run| !run.text.trim().is_empty());
        text.push_line(format!("[Page {number} of {count}]"))?;
        if letters.has_unknown {
            text.push_line("[A font on this page does not say what some of its letters are. They show as \u{fffd}.]")?;
        }
        text.push_line(match letters.runs.is_empty() {
            true if letters.has_image => {
                "[This page has no text, only an image. It may be a scan.]\n".into()
            }
            true if page.page_stream().is_none() && page.raw().contains_key(b"Contents") => {
                "[This page is damaged.]\n".into()
            }
            true => "[This page has no text.]\n".into(),
            false => pdf_layout::arrange(letters.runs),
        })?;
        if text.is_full() {
            break;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Letters {
    runs: Vec<Run>,
    /// The last letter and where it was drawn.
    last: Option<(String, Point)>,
    has_image: bool,
    has_unknown: bool,
}

impl Letters {
    fn add(&mut self, letter: String, placed: Affine, advance: f64) {
        let along = placed * Point::new(UNITS_PER_EM, 0.0) - placed * Point::ZERO;
        let size = (placed * Point::new(0.0, UNITS_PER_EM) - placed * Point::ZERO).length();
        // Turned text is measured along its own line.
        let at @ Point { x, y } = Affine::rotate(-along.angle()) * placed * Point::ZERO;
        let right = x + along.length() * advance / UNITS_PER_EM;
        // A letter that is filled and then outlined, or drawn twice to look bold, is one letter.
        let earlier = self.last.replace((letter.clone(), at));
        if earlier.is_some_and(|(other, there)| other == letter && at.distance(there) < 0.05 * size)
        {
            return;
        }
        let is_space = letter.trim().is_empty();
        let goes_on = |run: &&mut Run| {
            let gap = (x - run.right) / size.max(run.size);
            (y - run.baseline).abs() < 0.5 * size.max(run.size) && (-0.8..WIDE_GAP).contains(&gap)
        };
        match self.runs.last_mut().filter(goes_on) {
            Some(run) => {
                let needs_space = is_space || x - run.right > SPACE * size;
                run.text += if needs_space && !run.text.ends_with(' ') {
                    " "
                } else {
                    ""
                };
                run.text += letter.trim();
                run.right = right;
            }
            None if is_space => {}
            None => self.runs.push(Run {
                text: letter,
                left: x,
                right,
                baseline: y,
                size,
            }),
        }
    }
}

impl Device<'_> for Letters {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, properties: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let letter = match glyph.as_unicode() {
                // A ligature such as ﬁ becomes its letters, so that its word can be found.
                Some(BfString::Char(ligature @ '\u{fb00}'..='\u{fb06}')) => {
                    [ligature].into_iter().nfkc().collect()
                }
                Some(BfString::Char(letter)) => letter.into(),
                Some(BfString::String(letters)) => letters,
                None => {
                    self.has_unknown = true;
                    char::REPLACEMENT_CHARACTER.into()
                }
            };
            let advance = match &**glyph {
                Glyph::Outline(outline) => outline.advance_width(),
                Glyph::Type3(drawn) => drawn.advance_width(),
            };
            let letter = letter.replace(char::is_control, " ");
            self.add(
                letter,
                properties.transform * glyph.transform(),
                advance.map_or(UNITS_PER_EM / 2.0, f64::from),
            );
        }
    }

    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {
        self.has_image = true;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_transparency_group(&mut self) {}
}
