//! Keeps apart the texts that a browser shows apart. Only an element's own `style` is read, and no style sheet.

use std::iter::successors;

use htmd::Element;
use htmd::element_handler::HandlerResult;
use htmd::node::{Node, NodeType};

use crate::text::{block, label};
use crate::{dom, math};

/// Elements that take up no room.
pub const UNSEEN: [&str; 3] = ["script", "style", "link"];
/// How many unseen elements in a row are looked past, for the text before them.
const MAX_UNSEEN_RUN: usize = 20;

/// The converter takes an unseen element for a block, and drops the space before it. This puts that back.
pub fn unseen(element: &Element) -> Option<HandlerResult> {
    if element.context.literal || dom::is(&element.node.parent()?, &["ol", "ul"]) {
        return None;
    }
    follows_a_space(element.node).then(|| " ".into())
}

/// The converter drops the spaces around a formula that a `<script>` holds. This puts them back.
pub fn in_its_sentence(element: &Element, mut formula: String) -> String {
    if element.tag != "script" || formula.starts_with('\n') {
        return formula;
    }
    if follows_a_space(element.node) {
        formula.insert(0, ' ');
    }
    let next = element.node.next_sibling();
    if next.is_some_and(|next| {
        next.text()
            .is_some_and(|text| text.starts_with(char::is_whitespace))
    }) {
        formula.push(' ');
    }
    formula
}

fn follows_a_space(node: &Node) -> bool {
    let is_unseen = |node: &Node| {
        dom::is(node, &UNSEEN) || node.node_type() == NodeType::Comment || math::is_copy(node)
    };
    let before = successors(node.prev_sibling(), Node::prev_sibling)
        .take(MAX_UNSEEN_RUN)
        .find(|node| !is_unseen(node));
    let last = successors(before, Node::last_child).last();
    last.is_some_and(|last| {
        last.text()
            .is_some_and(|text| text.ends_with(char::is_whitespace))
    })
}

/// The tag that has the same meaning as the element's style, if one has.
pub fn styled_as(node: &Node) -> Option<&'static str> {
    let decoration =
        dom::style(node, "text-decoration").or_else(|| dom::style(node, "text-decoration-line"));
    match dom::style(node, "vertical-align").as_deref() {
        Some("super") => Some("sup"),
        Some("sub") => Some("sub"),
        _ => (decoration.as_deref() == Some("line-through")).then_some("del"),
    }
}

/// A drawing leaves its title and its texts, or else a gap.
pub fn drawing(element: &Element) -> Option<HandlerResult> {
    if element.context.literal {
        return None;
    }
    let children = element.node.children();
    let title = children.iter().find(|child| dom::is(child, &["title"]));
    let mut texts = Vec::from_iter(title.map(|title| dom::text(&title)));
    dom::for_each(element.node, |node| {
        texts.extend(dom::is(node, &["text"]).then(|| dom::text(node)))
    });
    Some(if texts.is_empty() {
        " ".into()
    } else {
        format!(" {} ", label(&texts.join(" "))).into()
    })
}

/// An element's `content`, with the gaps that its style or its parent's puts around it.
pub fn set_apart(element: &Element, content: String) -> String {
    let display = dom::style(element.node, "display");
    let is_block = matches!(
        display.as_deref(),
        Some("block" | "flex" | "grid" | "list-item" | "table" | "table-row")
    );
    if element.context.literal {
        // A highlighter may make each line a block, and write the line break after it as well.
        let next = element.node.next_sibling();
        let has_break = content.ends_with('\n')
            || next.is_some_and(|next| next.text().is_some_and(|text| text.starts_with('\n')));
        return content + if is_block && !has_break { "\n" } else { "" };
    }
    if content.starts_with('\n') && content.ends_with('\n') || dom::is(element.node, &["li", "br"])
    {
        return content;
    }
    if is_block {
        return block(&content);
    }
    let outer = element
        .node
        .parent()
        .and_then(|parent| dom::style(&parent, "display"));
    let is_box = matches!(display.as_deref(), Some("table-cell" | "none"))
        || matches!(
            outer.as_deref(),
            Some("flex" | "inline-flex" | "grid" | "inline-grid")
        )
        || dom::is(element.node, &["button"]);
    if is_box {
        return format!(" {} ", content.trim_matches(' '));
    }
    content
}
