//! HTML as Markdown. The converter does the common elements, and the handlers here do those whose meaning it
//! would lose.

use std::collections::BTreeSet;

use htmd::element_handler::{ElementHandler, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use toolcell_sdk::prelude::*;
use url::Url;

use crate::table::Tables;
use crate::text::one_line;
use crate::{code, controls, dom, layout, links, lists, math, table};

pub const NO_TEXT: &str = "[The page has no text. No script is run, so what one would add is missing; raw=true gives the HTML.]";
/// The converter merges neighbours that have the same name and attributes before any handler sees them, which would
/// make one word of two buttons. The parser reads this as a comment, and that keeps them apart.
const SEPARATOR: &str = "<?¦>";

pub fn convert(html: &str, url: &Url) -> Result<String> {
    let mut html = html.to_owned();
    for tag in ["span", "button", "code"] {
        html = html.replace(
            &format!("</{tag}><{tag}"),
            &format!("</{tag}>{SEPARATOR}<{tag}"),
        );
    }
    let tree = dom::parse(&html)?;
    drop(html);
    let root = tree.root();
    let head = root.find(|node| node.tag_name() == Some("head"));
    let in_head = |tag| head.as_ref()?.find(|node| node.tag_name() == Some(tag));
    let base = in_head("base")
        .and_then(|base| links::absolute(url, &base.attr("href")?))
        .unwrap_or_else(|| url.clone());

    let mut page = String::new();
    let refresh = dom::find_map(&root, |node| dom::http_equiv(node, "refresh"));
    page.extend(refresh.and_then(|refresh| links::refresh_note(&refresh, &base, url)));
    let title = in_head("title").map(|title| one_line(&dom::text(&title)));
    if let Some(title) = title.filter(|title| !title.is_empty()) {
        page += &format!("Title: {title}\n\n");
    }
    let body = converter(&root, base).convert(&tree)?;
    let body = body.trim();
    page += body;
    if body.is_empty() {
        page += NO_TEXT;
    } else if dom::contains(&root, &["script"]) && !has_text(&root) {
        page.extend(["\n\n", NO_TEXT]);
    }
    // In an attribute or a <textarea>, the separator was read as text.
    Ok(page.replace(SEPARATOR, ""))
}

/// What `<noscript>` holds does not count, since it mostly asks the reader to turn scripts on.
fn has_text(node: &Node) -> bool {
    if dom::is(
        node,
        &["head", "script", "style", "template", "noscript", "svg"],
    ) {
        return math::formula(node).is_some();
    }
    node.text().is_some_and(|text| !text.trim().is_empty())
        || node.children().iter().any(|child| has_text(&child))
}

fn converter(root: &Node, base: Url) -> HtmlToMarkdown {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let mut tags = BTreeSet::from(["html".to_owned()]);
    dom::for_each(root, |node| tags.extend(node.tag_name().map(String::from)));
    let page = Page {
        base,
        tables: Tables::default(),
    };
    HtmlToMarkdown::builder()
        .options(options)
        .add_handler(tags.iter().map(String::as_str).collect(), page)
        .build()
}

/// The one handler for every element of a page. Layers of handlers would each take their share of the stack at every
/// level of nesting.
struct Page {
    base: Url,
    tables: Tables,
}

impl ElementHandler for Page {
    fn handle(&self, handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
        if let Some(formula) = math::formula(element.node) {
            return Some(layout::in_its_sentence(element, formula).into());
        }
        if code::is_styled_as_block(element) {
            return Some(code::fence(handlers, element).into());
        }
        let result = match element.tag {
            "head" | "template" | "rp" | "datalist" => None,
            tag if layout::UNSEEN.contains(&tag) => layout::unseen(element),
            tag if links::TAGS.contains(&tag) => {
                Some(links::convert(handlers, element, &self.base).into())
            }
            tag if controls::TAGS.contains(&tag) => controls::convert(element),
            "svg" | "canvas" => layout::drawing(element),
            // The converter would drop the line breaks around the blocks in it.
            "span" => match layout::styled_as(element.node) {
                Some(tag) => marked(handlers, element, tag),
                None => Some(handlers.walk_children(element.node, element.context)),
            },
            // An empty list still ends a line.
            "ul" | "ol" => lists::relabelled(handlers, element)
                .map(Into::into)
                .or_else(|| handlers.fallback(element))
                .or_else(|| Some("\n\n".into())),
            "table" => self.tables.convert(handlers, element),
            "td" | "th" => table::as_block(handlers, element),
            "sup" | "sub" | "del" | "s" | "strike" | "q" | "rt" | "abbr" => {
                marked(handlers, element, element.tag)
            }
            "pre" => code::preformatted(handlers, element),
            "code" => code::inline(handlers, element),
            "b" | "strong" | "i" | "em" | "br" | "div" | "p" if element.context.literal => {
                code::unmarked(handlers, element)
            }
            _ => handlers.fallback(element),
        };
        let content = controls::annotate(element, result?.content);
        Some(layout::set_apart(element, content).into())
    }
}

/// Without its marks, `2<sup>10</sup>` would read as 210, and a price that was struck out as the price.
fn marked(handlers: &dyn Handlers, element: &Element, tag: &str) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let text = content.trim();
    if text.is_empty() || text.contains('\n') {
        return Some(content.into());
    }
    let marked = match tag {
        "sup" | "sub" => format!("<{tag}>{text}</{tag}>"),
        "q" => format!("“{text}”"),
        "rt" => format!("({text})"),
        "abbr" => match dom::attribute(element.node, &["title"]) {
            Some(title) if !element.context.literal => format!("{text} ({})", one_line(&title)),
            _ => text.into(),
        },
        _ => format!("~~{text}~~"),
    };
    Some(content.replacen(text, &marked, 1).into())
}
