//! Tidies text for the places where Markdown allows only one line, such as a title or a table's
//! cell.

/// `text` with each run of whitespace turned into one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
