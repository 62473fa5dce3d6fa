//! Tidies text for its place in a note or in Markdown.

pub const MAX_NOTED_URL_BYTES: usize = 2000;

/// `text` with each run of whitespace turned into one space, for where Markdown allows only one line.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An attribute's text, made fit to stand between square brackets.
pub fn label(text: &str) -> String {
    let text = one_line(text).replace('\\', "\\\\");
    text.replace('[', "\\[").replace(']', "\\]")
}

/// `content` as a paragraph of its own.
pub fn block(content: &str) -> String {
    format!("\n\n{}\n\n", content.trim())
}

/// `markdown`, with the gaps that `content` had at its edges. Around whole blocks it stays a block, and among words
/// it keeps its spaces.
pub fn with_edges_of(content: &str, markdown: &str) -> String {
    let edge = |character: Option<char>| match character {
        Some('\n') => "\n\n",
        Some(character) if character.is_whitespace() => " ",
        _ => "",
    };
    let (start, end) = (content.chars().next(), content.chars().next_back());
    format!("{}{markdown}{}", edge(start), edge(end))
}

/// A URL for a note, which must not crowd out the page.
pub fn shortened(url: &str) -> String {
    if url.len() <= MAX_NOTED_URL_BYTES {
        return url.into();
    }
    let start = &url[..url.floor_char_boundary(MAX_NOTED_URL_BYTES)];
    format!("{start}… (cut short)")
}
