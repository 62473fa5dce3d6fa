//! Code, and other text whose lines and indentation matter.

use std::iter::successors;

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

use crate::dom;
use crate::text::with_edges_of;

/// What a fence cannot show. An element that holds one of these is prose, whatever its style.
const RICH: [&str; 13] = [
    "a", "img", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "table", "pre", "math",
];
const CONTAINERS: [&str; 6] = ["body", "main", "article", "section", "figure", "div"];

/// Whether a browser shows this element, which is not in a `<pre>`, as several lines that keep their whitespace.
pub fn is_styled_as_block(element: &Element) -> bool {
    let node = element.node;
    if element.context.literal || element.tag == "pre" {
        return false;
    }
    let has_lines = || dom::text(node).trim().contains('\n');
    if !dom::is(node, &["code", "samp", "tt", "kbd"]) {
        let is_kept =
            keeps_whitespace(node).unwrap_or(dom::is(node, &["textarea", "xmp", "listing"]));
        // Editors copy code as one <div> for each line.
        let is_listing = || {
            dom::style(node, "white-space").as_deref() == Some("pre")
                && dom::contains(node, &["div", "br"])
        };
        return is_kept && !dom::contains(node, &RICH) && (has_lines() || is_listing());
    }
    if dom::contains(node, &["br", "div", "p", "pre"]) {
        return true;
    }
    has_lines()
        && successors(Some(node.clone()), Node::parent)
            .find_map(|node| keeps_whitespace(&node))
            .unwrap_or_else(|| stands_alone(node))
}

/// None if the element itself does not say.
fn keeps_whitespace(node: &Node) -> Option<bool> {
    if let Some(value) = dom::style(node, "white-space") {
        return Some(value.starts_with("pre") || value == "break-spaces");
    }
    dom::has_class(node, |class| class.starts_with("whitespace-pre")).then_some(true)
}

/// Code that is all of its container is a listing, whose style is in a style sheet. Among words, a line break is
/// only where the source was wrapped.
fn stands_alone(node: &Node) -> bool {
    let is_blank = |node: Node| node.text().is_some_and(|text| text.trim().is_empty());
    node.parent()
        .is_some_and(|parent| dom::is(&parent, &CONTAINERS))
        && successors(node.prev_sibling(), Node::prev_sibling).all(is_blank)
        && successors(node.next_sibling(), Node::next_sibling).all(is_blank)
}

fn literal(handlers: &dyn Handlers, element: &Element) -> String {
    let context = Context {
        literal: true,
        ..element.context
    };
    handlers.walk_children_content(element.node, context)
}

/// The element's text as a fenced block.
pub fn fence(handlers: &dyn Handlers, element: &Element) -> String {
    let code = literal(handlers, element);
    let code = code.trim_matches('\n');
    let fence = "`".repeat(code.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    format!("\n\n{fence}\n{code}\n{fence}\n\n")
}

/// The converter fences only a `<code>` that is a child of the `<pre>`.
pub fn preformatted(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let children = element.node.children();
    if element.context.literal || children.iter().any(|child| dom::is(&child, &["code"])) {
        return handlers.fallback(element);
    }
    Some(fence(handlers, element).into())
}

/// The converter would drop the spaces at the edges of `<code>`, and make one line of it deep in a `<pre>`.
pub fn inline(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if dom::is(&element.node.parent()?, &["pre"]) {
        return handlers.fallback(element);
    }
    if element.context.literal {
        return Some(literal(handlers, element).into());
    }
    let text = dom::text(element.node).replace('\n', " ");
    if text.trim().is_empty() && !text.is_empty() {
        return Some(" ".into());
    }
    Some(with_edges_of(&text, &handlers.fallback(element)?.content).into())
}

/// The converter would write Markdown into code.
pub fn unmarked(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let ends_a_line = matches!(element.tag, "br" | "div" | "p") && !content.ends_with('\n');
    Some((content + if ends_a_line { "\n" } else { "" }).into())
}
