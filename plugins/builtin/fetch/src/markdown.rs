//! HTML as Markdown.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use toolcell_sdk::prelude::*;
use url::Url;

use crate::text::one_line;

/// The deepest nesting that is converted. The converter recurses, and has to stay within the stack.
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
const DROPPED: [&str; 7] = [
    "head", "script", "style", "template", "svg", "iframe", "canvas",
];
const TOO_DEEP: &str =
    "the page's HTML is nested too deeply to convert; pass raw=true to read it as it is";

pub fn convert(html: &str, url: &Url) -> Result<String> {
    if has_runaway_nesting(html) {
        bail!("{TOO_DEEP}");
    }
    // With scripting off, what <noscript> holds is read as HTML.
    let builder = || HtmlToMarkdown::builder().scripting_enabled(false);
    let tree = builder().build().html_to_tree(html)?;
    if is_too_deep(&tree.root(), 0) {
        bail!("{TOO_DEEP}");
    }
    let head = tree.root().find(|node| node.tag_name() == Some("head"));
    let in_head = |tag| head.as_ref()?.find(|node| node.tag_name() == Some(tag));
    let base = in_head("base")
        .and_then(|base| absolute(url, &base.attr("href")?))
        .unwrap_or_else(|| url.clone());
    let title = in_head("title").and_then(|title| Some(one_line(&title.first_child()?.text()?)));

    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let body = builder()
        .options(options)
        .skip_tags(DROPPED.into())
        .add_handler(
            vec!["a", "img"],
            move |handlers: &dyn Handlers, element: &Element| Some(link(handlers, element, &base)),
        )
        .add_handler(vec!["table"], crate::table::convert)
        .add_handler(vec!["td", "th"], crate::table::as_block)
        .add_handler(vec!["sup", "sub", "del", "s", "strike"], marked)
        .add_handler(vec!["pre"], preformatted)
        .add_handler(
            vec!["b", "strong", "i", "em", "br", "div", "p"],
            unmarked_in_code,
        )
        .build()
        .convert(&tree)?;
    Ok(match title.filter(|title| !title.is_empty()) {
        Some(title) => format!("Title: {title}\n\n{body}"),
        None => body,
    })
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

/// Resolves a link, or gives None for inline data and scripts, which are long and lead nowhere.
fn absolute(base: &Url, reference: &str) -> Option<Url> {
    base.join(reference)
        .ok()
        .filter(|url| !matches!(url.scheme(), "data" | "javascript"))
}

/// A link or an image, with a URL that can be fetched as it stands.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> HandlerResult {
    let (mark, attribute, content) = if element.tag == "img" {
        let description = element
            .node
            .attr("alt")
            .map(|alt| alt.replace('[', "\\[").replace(']', "\\]"));
        ("!", "src", description.unwrap_or_default())
    } else {
        (
            "",
            "href",
            handlers.walk_children_content(element.node, element.context),
        )
    };
    let text = one_line(&content);
    let url = element
        .node
        .attr(attribute)
        .and_then(|to| absolute(base, &to));
    let Some(url) =
        url.filter(|_| !element.context.literal && (element.tag == "img" || !text.is_empty()))
    else {
        return content.into();
    };
    let url = url
        .as_str()
        .replace(' ', "%20")
        .replace('(', "%28")
        .replace(')', "%29");
    // A link around whole blocks stays a block, and one among words keeps its spaces.
    let edge = |character: Option<char>| match character {
        Some('\n') => "\n\n",
        Some(' ') => " ",
        _ => "",
    };
    format!(
        "{}{mark}[{text}]({url}){}",
        edge(content.chars().next()),
        edge(content.chars().last())
    )
    .into()
}

/// Without its marks, `2<sup>10</sup>` would read as 210, and a price that was struck out as the price.
fn marked(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let text = content.trim();
    if text.is_empty() || text.contains('\n') {
        return Some(content.into());
    }
    let marked = match element.tag {
        "sup" | "sub" => format!("<{0}>{text}</{0}>", element.tag),
        _ => format!("~~{text}~~"),
    };
    Some(content.replacen(text, &marked, 1).into())
}

/// The converter would write Markdown into code.
fn unmarked_in_code(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if !element.context.literal {
        return handlers.fallback(element);
    }
    let content = handlers.walk_children_content(element.node, element.context);
    let ends_a_line = matches!(element.tag, "br" | "div" | "p") && !content.ends_with('\n');
    Some((content + if ends_a_line { "\n" } else { "" }).into())
}

/// The converter fences only a `<code>` within it.
fn preformatted(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let block = handlers.fallback(element)?;
    if element.context.literal
        || element
            .node
            .children()
            .iter()
            .any(|child| child.tag_name() == Some("code"))
    {
        return Some(block);
    }
    let code = block.content.trim_matches('\n');
    let fence = "`".repeat(code.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    Some(format!("\n\n{fence}\n{code}\n{fence}\n\n").into())
}
