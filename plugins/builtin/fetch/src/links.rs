//! Links, images and embedded content, with URLs that can be fetched as they stand.

use htmd::Element;
use htmd::element_handler::Handlers;
use htmd::node::Node;
use url::{Position, Url};

use crate::dom;
use crate::text::{label, one_line, shortened, with_edges_of};

pub const TAGS: [&str; 8] = [
    "a", "img", "iframe", "frame", "embed", "object", "video", "audio",
];
/// Where lazy loaders keep a URL comes before `src`, which then holds a placeholder.
const SOURCES: [&str; 6] = [
    "data-src",
    "data-lazy-src",
    "data-original",
    "data-lazy",
    "src",
    "data",
];
const SOURCE_SETS: [&str; 3] = ["data-srcset", "data-lazy-srcset", "srcset"];

/// Resolves a link, or gives None for inline data and scripts, which are long and lead nowhere.
pub fn absolute(base: &Url, reference: &str) -> Option<Url> {
    let url = base.join(reference).ok();
    url.filter(|url| !matches!(url.scheme(), "data" | "javascript" | "about" | "blob"))
}

/// The note for a `Refresh` value such as `0; url=new`, unless it only reloads `page`. The call may reach only its
/// own URL and HTTP's redirects, so it cannot follow this one.
pub fn refresh_note(refresh: &str, base: &Url, page: &Url) -> Option<String> {
    let target = refresh
        .trim()
        .trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let target = target.trim_start_matches([';', ',', ' ']);
    let target = match target.split_once('=') {
        Some((key, value)) if key.trim().eq_ignore_ascii_case("url") => value.trim(),
        _ => target,
    };
    let target = Some(target.trim_matches(['"', '\''])).filter(|target| !target.is_empty())?;
    let target = absolute(base, target)?;
    let is_elsewhere = target[..Position::AfterQuery] != page[..Position::AfterQuery];
    is_elsewhere.then(|| {
        format!(
            "[The page sends a browser on to {}]\n",
            shortened(target.as_str())
        )
    })
}

pub fn convert(handlers: &dyn Handlers, element: &Element, base: &Url) -> String {
    let node = element.node;
    let described = |names| dom::attribute(node, names).map(|text| label(&text));
    if element.tag == "a" {
        let content = handlers.walk_children_content(node, element.context);
        let text = Some(one_line(&content)).filter(|text| !text.is_empty());
        // An icon that leads within the page, such as the one beside a heading, says nothing.
        let leads_away = node.attr("href").is_some_and(|to| !to.starts_with('#'));
        let text = text.or_else(|| described(&["aria-label", "title"]).filter(|_| leads_away));
        let url = node.attr("href").and_then(|to| absolute(base, &to));
        return match text.zip(url).filter(|_| !element.context.literal) {
            Some((text, url)) => with_edges_of(&content, &link(&text, &url)),
            None => content,
        };
    }
    let text = described(&["alt", "aria-label", "title"]);
    if element.context.literal {
        return text.unwrap_or_default();
    }
    match (element.tag, source(node, base)) {
        ("img", Some(url)) => format!("!{}", link(&text.unwrap_or_default(), &url)),
        ("img", None) => text.map(|text| format!(" {text} ")).unwrap_or_default(),
        (tag, Some(url)) => {
            let text = text.map_or(tag.into(), |text| format!("{tag}: {text}"));
            format!(" {} {}", link(&text, &url), stand_in(handlers, element))
        }
        (_, None) => format!(" {}", stand_in(handlers, element)),
    }
}

/// What embedded content offers to a reader that cannot show it. In a frame, that is unparsed HTML.
fn stand_in(handlers: &dyn Handlers, element: &Element) -> String {
    if element.tag == "iframe" {
        return String::new();
    }
    match handlers
        .walk_children_content(element.node, element.context)
        .trim()
    {
        "" => String::new(),
        text => format!("{text} "),
    }
}

/// The element's own URL, or else that of a `<source>` that goes with it.
fn source(node: &Node, base: &Url) -> Option<Url> {
    let own = |node: &Node| {
        let single = |name: &&str| absolute(base, &dom::attribute(node, &[name])?);
        let first_of_set = |name: &&str| {
            let set = dom::attribute(node, &[name])?;
            absolute(base, set.split_whitespace().next()?.trim_end_matches(','))
        };
        SOURCES
            .iter()
            .find_map(single)
            .or_else(|| SOURCE_SETS.iter().find_map(first_of_set))
    };
    own(node).or_else(|| {
        let picture = node.parent().filter(|parent| dom::is(parent, &["picture"]));
        let first = picture
            .as_ref()
            .unwrap_or(node)
            .find(|node| dom::is(node, &["source"]))?;
        own(&first)
    })
}

fn link(text: &str, url: &Url) -> String {
    let url = url
        .as_str()
        .replace(' ', "%20")
        .replace('(', "%28")
        .replace(')', "%29");
    format!("[{text}]({url})")
}
