//! Form controls and icons, whose state or meaning only an attribute gives.

use htmd::Element;
use htmd::element_handler::HandlerResult;
use htmd::node::Node;

use crate::dom;
use crate::text::label;

pub const TAGS: [&str; 4] = ["input", "select", "progress", "meter"];
/// The attributes that give a control that is built from other elements its state.
const ARIA_STATES: [(&str, &str); 4] = [
    ("aria-checked", "checked"),
    ("aria-selected", "selected"),
    ("aria-pressed", "pressed"),
    ("aria-disabled", "disabled"),
];

pub fn convert(element: &Element) -> Option<HandlerResult> {
    let node = element.node;
    let shown = match element.tag {
        "input" => input(node)?,
        "select" => options(node).join(" | "),
        _ => {
            let most = dom::attribute(node, &["max"]).unwrap_or_else(|| "1".into());
            match dom::attribute(node, &["value"]) {
                Some(value) => label(&format!("{value} of {most}")),
                None => label(&dom::text(node)),
            }
        }
    };
    Some(format!(" [{shown}] ").into())
}

fn input(node: &Node) -> Option<String> {
    let kind = dom::attribute(node, &["type"]).unwrap_or_default();
    match kind.to_ascii_lowercase().as_str() {
        "hidden" => None,
        "checkbox" | "radio" if node.attr("checked").is_some() => Some("x".into()),
        "checkbox" | "radio" => Some(" ".into()),
        // A browser does not show this value either.
        "password" => Some("password".into()),
        _ => {
            let value = dom::attribute(node, &["value", "alt"]);
            let hint = || {
                Some(format!(
                    "empty: {}",
                    dom::attribute(node, &["placeholder", "aria-label"])?
                ))
            };
            Some(label(
                &value.or_else(hint).unwrap_or_else(|| "empty".into()),
            ))
        }
    }
}

fn options(select: &Node) -> Vec<String> {
    let mut options = Vec::new();
    dom::for_each(select, |node| {
        if !dom::is(node, &["option"]) {
            return;
        }
        let mut text = dom::attribute(node, &["label"]).unwrap_or_else(|| dom::text(node));
        let group = node
            .parent()
            .filter(|parent| dom::is(parent, &["optgroup"]));
        if let Some(group) = group.and_then(|group| dom::attribute(&group, &["label"])) {
            text = format!("{group:.100}: {text}");
        }
        for state in ["selected", "disabled"] {
            if node.attr(state).is_some() {
                text += &format!(" ({state})");
            }
        }
        options.push(label(&text));
    });
    options
}

/// An element's `content` with its state, or its label if it has no content, as an icon has none.
pub fn annotate(element: &Element, mut content: String) -> String {
    let node = element.node;
    if element.context.literal || node.attrs().is_empty() {
        return content;
    }
    if content.trim().is_empty()
        && element.tag != "a"
        && let Some(name) = dom::attribute(node, &["aria-label", "datetime"])
    {
        content = format!(" {} ", label(&name));
    }
    let is_disabled =
        dom::is(node, &["button", "input", "select"]) && node.attr("disabled").is_some();
    let states: Vec<_> = ARIA_STATES
        .into_iter()
        .filter(|(name, state)| {
            node.attr(name).as_deref() == Some("true") || (is_disabled && *state == "disabled")
        })
        .map(|(_, state)| state)
        .collect();
    if !states.is_empty() && !content.trim().is_empty() {
        content.insert_str(
            content.trim_end().len(),
            &format!(" ({})", states.join(", ")),
        );
    }
    content
}
