//! Parses HTML within bounds, and answers questions about its nodes.

use htmd::HtmlToMarkdown;
use htmd::node::{Node, Tree};
use toolcell_sdk::prelude::*;

/// The deepest nesting that is parsed. The converter recurses, and has to stay within the stack.
const MAX_DEPTH: usize = 200;
/// Elements that are slow to nest: for each one that it meets, the parser looks through all the
/// open elements.
const BLOCKS: [&str; 8] = [
    "div",
    "section",
    "article",
    "blockquote",
    "ul",
    "ol",
    "dl",
    "center",
];
const MAX_UNCLOSED_BLOCKS: usize = 2000;
/// Each child asks about its parent's style, so a longer one is passed over.
const MAX_STYLE_BYTES: usize = 4096;
const TOO_DEEP: &str =
    "the page's HTML is nested too deeply to convert; pass raw=true to read it as it is";

pub fn parse(html: &str) -> Result<Tree> {
    if has_runaway_nesting(html) {
        bail!("{TOO_DEEP}");
    }
    // With scripting off, what <noscript> holds is read as HTML.
    let parser = HtmlToMarkdown::builder().scripting_enabled(false).build();
    let tree = parser.html_to_tree(html)?;
    if is_too_deep(&tree.root(), 0) {
        bail!("{TOO_DEEP}");
    }
    Ok(tree)
}

/// A rough count, which refuses at once what would take the parser minutes.
fn has_runaway_nesting(html: &str) -> bool {
    let mut unclosed = [0_usize; BLOCKS.len()];
    html.split('<').skip(1).any(|tag| {
        let name = tag
            .trim_start_matches('/')
            .split(|c: char| !c.is_ascii_alphanumeric())
            .next()
            .unwrap_or("");
        BLOCKS
            .iter()
            .position(|block| block.eq_ignore_ascii_case(name))
            .is_some_and(|block| {
                unclosed[block] = unclosed[block].saturating_add_signed(if tag.starts_with('/') {
                    -1
                } else {
                    1
                });
                unclosed[block] > MAX_UNCLOSED_BLOCKS
            })
    })
}

fn is_too_deep(node: &Node, depth: usize) -> bool {
    depth > MAX_DEPTH
        || node
            .children()
            .iter()
            .any(|child| is_too_deep(&child, depth + 1))
}

pub fn is(node: &Node, tags: &[&str]) -> bool {
    node.tag_name().is_some_and(|tag| tags.contains(&tag))
}

/// Whether anything below `node` is one of `tags`.
pub fn contains(node: &Node, tags: &[&str]) -> bool {
    node.find(|inner| inner != node && is(inner, tags))
        .is_some()
}

/// The first answer that `pick` gives for `node` or anything below it.
pub fn find_map<T>(node: &Node, mut pick: impl FnMut(&Node) -> Option<T>) -> Option<T> {
    let mut found = None;
    node.find(|node| {
        found = pick(node);
        found.is_some()
    });
    found
}

/// Visits `node` and everything below it, in the document's order.
pub fn for_each(node: &Node, mut visit: impl FnMut(&Node)) {
    node.find(|node| {
        visit(node);
        false
    });
}

/// All the text below `node`, as the source has it.
pub fn text(node: &Node) -> String {
    let mut all = String::new();
    for_each(node, |node| all.extend(node.text().as_deref()));
    all
}

/// The first of these attributes that is not blank.
pub fn attribute(node: &Node, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| {
        let value = node.attr(name)?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    })
}

pub fn has_class(node: &Node, is_wanted: impl Fn(&str) -> bool) -> bool {
    let classes = node.attr("class");
    classes.is_some_and(|classes| classes.split_ascii_whitespace().any(is_wanted))
}

/// The first word of a property in the element's own `style`, in lower case.
pub fn style(node: &Node, property: &str) -> Option<String> {
    let style = node
        .attr("style")
        .filter(|style| style.len() <= MAX_STYLE_BYTES)?;
    let mut declarations = style
        .rsplit(';')
        .filter_map(|declaration| declaration.split_once(':'));
    let (_, value) = declarations.find(|(name, _)| name.trim().eq_ignore_ascii_case(property))?;
    Some(value.trim().split([' ', '!']).next()?.to_ascii_lowercase())
}

/// The value, if `node` is a `<meta>` element that stands for this header.
pub fn http_equiv(node: &Node, header: &str) -> Option<String> {
    let is_wanted =
        is(node, &["meta"]) && node.attr("http-equiv")?.trim().eq_ignore_ascii_case(header);
    is_wanted.then(|| attribute(node, &["content"]))?
}
