//! Collects what a page draws: its letters, and the straight lines that may rule a table.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::kurbo::{Affine, BezPath, PathSeg, Point, Rect, Shape};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
};
use unicode_normalization::UnicodeNormalization;

/// A font's own units, to the size of its letters.
const UNITS_PER_EM: f64 = 1000.0;
/// A filled shape that is thinner than this is a line, in points.
pub const THIN: f64 = 2.5;

pub struct Letter {
    pub text: String,
    /// Where it starts on its baseline, and where it ends. Turned text is measured along its own line.
    pub start: Point,
    pub right: f64,
    pub size: f64,
    /// Its middle.
    pub on_page: Point,
    /// Whether the instruction that drew the letter before drew this one too.
    pub is_in_same_string: bool,
}

#[derive(Default)]
pub struct Marks {
    pub letters: Vec<Letter>,
    /// The horizontal and vertical lines.
    pub rules: Vec<Rect>,
    pub has_image: bool,
    pub has_unknown_letters: bool,
}

impl Marks {
    fn add(&mut self, text: String, placed: Affine, advance: f64, is_in_same_string: bool) {
        let along = placed * Point::new(UNITS_PER_EM, 0.0) - placed * Point::ZERO;
        let size = (placed * Point::new(0.0, UNITS_PER_EM) - placed * Point::ZERO).length();
        let start = Affine::rotate(-along.angle()) * placed * Point::ZERO;
        // A letter that is drawn twice, to look bold, is one letter.
        if (self.letters.last())
            .is_some_and(|last| last.text == text && start.distance(last.start) < 0.05 * size)
        {
            return;
        }
        self.letters.push(Letter {
            text,
            start,
            right: start.x + along.length() * advance / UNITS_PER_EM,
            size,
            on_page: placed * Point::new(advance / 2.0, UNITS_PER_EM / 3.0),
            is_in_same_string,
        });
    }
}

impl Device<'_> for Marks {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, properties: DrawProps<'_>, _: &DrawMode) {
        for (position, glyph) in run.glyphs().iter().enumerate() {
            let text = match glyph.as_unicode() {
                // A ligature such as ﬁ becomes its letters, so that its word can be found.
                Some(BfString::Char(ligature @ '\u{fb00}'..='\u{fb06}')) => {
                    [ligature].into_iter().nfkc().collect()
                }
                Some(BfString::Char(letter)) => letter.into(),
                Some(BfString::String(letters)) => letters,
                None => {
                    self.has_unknown_letters = true;
                    char::REPLACEMENT_CHARACTER.into()
                }
            };
            let advance = match &**glyph {
                Glyph::Outline(outline) => outline.advance_width(),
                Glyph::Type3(drawn) => drawn.advance_width(),
            };
            let (placed, advance) = (
                properties.transform * glyph.transform(),
                advance.map_or(UNITS_PER_EM / 2.0, f64::from),
            );
            self.add(
                text.replace(char::is_control, " "),
                placed,
                advance,
                position > 0,
            );
        }
    }

    fn draw_path(&mut self, path: &BezPath, properties: DrawProps<'_>, mode: &DrawMode) {
        let is_rule =
            |area: &Rect| area.size().min_side() < THIN && area.size().max_side() > 2.0 * THIN;
        if matches!(mode, DrawMode::Fill(_)) {
            self.rules.extend(
                Some(
                    properties
                        .transform
                        .transform_rect_bbox(path.bounding_box()),
                )
                .filter(is_rule),
            );
            return;
        }
        let lines = path
            .segments()
            .filter(|segment| matches!(segment, PathSeg::Line(_)));
        self.rules.extend(
            lines
                .map(|line| Shape::bounding_box(&(properties.transform * line)))
                .filter(is_rule),
        );
    }

    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {
        self.has_image = true;
    }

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
