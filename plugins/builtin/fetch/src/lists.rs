//! Numbered lists that do not simply count up. The converter would number them anew, and text that refers to an item
//! would then point at another.

use htmd::Element;
use htmd::element_handler::Handlers;
use htmd::node::Node;

use crate::dom;

const ROMAN: [(i64, &str); 13] = [
    (1000, "m"),
    (900, "cm"),
    (500, "d"),
    (400, "cd"),
    (100, "c"),
    (90, "xc"),
    (50, "l"),
    (40, "xl"),
    (10, "x"),
    (9, "ix"),
    (5, "v"),
    (4, "iv"),
    (1, "i"),
];

fn number(node: &Node, attribute: &str) -> Option<i64> {
    node.attr(attribute)?
        .trim()
        .parse::<i32>()
        .ok()
        .map(i64::from)
}

/// The `<ol>` with a browser's labels. None for one that the converter numbers rightly, or that holds more than items.
pub fn relabelled(handlers: &dyn Handlers, element: &Element) -> Option<String> {
    let list = element.node;
    let children = list.children();
    let is_blank = |node: &Node| node.tag_name().is_none() && dom::text(node).trim().is_empty();
    let items = Vec::from_iter(children.iter().filter(|child| !is_blank(child)));
    let kind = dom::attribute(list, &["type"]).filter(|kind| kind != "1");
    let (start, is_reversed) = (number(list, "start"), list.attr("reversed").is_some());
    let is_unusual = is_reversed
        || kind.is_some()
        || start.is_some_and(|start| start < 1)
        || items.iter().any(|item| number(item, "value").is_some());
    if element.tag != "ol" || !is_unusual || !items.iter().all(|item| dom::is(item, &["li"])) {
        return None;
    }
    let mut next = start.unwrap_or(if is_reversed { items.len() as i64 } else { 1 });
    let mut text = String::from("\n\n");
    for item in &items {
        let current = number(item, "value").unwrap_or(next);
        next = current + if is_reversed { -1 } else { 1 };
        let content = handlers.walk_children_content(item, element.context);
        let label = label(current, kind.as_deref().unwrap_or("1"));
        text += &format!("{label}. {}\n", content.trim().replace('\n', "\n   "));
    }
    Some(text + "\n")
}

fn label(mut number: i64, kind: &str) -> String {
    let mut label = String::new();
    match kind {
        "a" | "A" if number > 0 => {
            while number > 0 {
                label.insert(0, char::from(b'a' + ((number - 1) % 26) as u8));
                number = (number - 1) / 26;
            }
        }
        "i" | "I" if (1..4000).contains(&number) => {
            for (value, letters) in ROMAN {
                label += &letters.repeat((number / value) as usize);
                number %= value;
            }
        }
        _ => return number.to_string(),
    }
    if matches!(kind, "A" | "I") {
        label.to_uppercase()
    } else {
        label
    }
}
