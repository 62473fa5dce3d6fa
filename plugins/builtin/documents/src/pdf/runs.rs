//! Joins letters into runs: text on one line, with no wide gap in it.

use super::marks::Letter;

/// The least gap that is a space, and the least that parts two runs, in sizes of the font.
const SPACE: f64 = 0.15;
const WIDE_GAP: f64 = 0.9;

/// `baseline` grows down the page.
pub struct Run {
    pub text: String,
    pub left: f64,
    pub right: f64,
    pub baseline: f64,
    pub size: f64,
}

impl Run {
    fn goes_on_with(&self, letter: &Letter) -> bool {
        let size = self.size.max(letter.size);
        let gap = (letter.start.x - self.right) / size;
        // A justified line has wide gaps too, but each follows a space within one string.
        let is_stretched = letter.is_in_same_string && self.text.ends_with(' ');
        (letter.start.y - self.baseline).abs() < 0.7 * size
            && gap > -0.8
            && (gap < WIDE_GAP || is_stretched)
    }

    /// A small letter that is raised or lowered is marked, since 10<sup>6</sup> is not 106.
    fn push(&mut self, letter: &Letter) {
        let text = letter.text.trim();
        if (text.is_empty() || letter.start.x - self.right > SPACE * self.size)
            && !self.text.ends_with(' ')
        {
            self.text.push(' ');
        }
        let rise = (self.baseline - letter.start.y) / self.size;
        if !text.is_empty() && letter.size < 0.9 * self.size && rise.abs() > 0.1 {
            let tag = if rise > 0.0 { "sup" } else { "sub" };
            let end = format!("</{tag}>");
            match self.text.strip_suffix(&end) {
                Some(open) => self.text.truncate(open.len()),
                None => self.text += &format!("<{tag}>"),
            }
            self.text += &format!("{text}{end}");
        } else {
            self.text += text;
        }
        if letter.size > self.size {
            (self.size, self.baseline) = (letter.size, letter.start.y);
        }
        self.right = letter.right;
    }
}

pub fn join<'a>(letters: impl IntoIterator<Item = &'a Letter>) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    for letter in letters {
        match runs.last_mut().filter(|run| run.goes_on_with(letter)) {
            Some(run) => run.push(letter),
            None if letter.text.trim().is_empty() => {}
            None => runs.push(Run {
                text: letter.text.clone(),
                left: letter.start.x,
                right: letter.right,
                baseline: letter.start.y,
                size: letter.size,
            }),
        }
    }
    runs
}
