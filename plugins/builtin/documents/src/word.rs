//! A Word file as Markdown: its headings, lists, tables and links, and then its notes, comments, headers and footers.
//!
//! Tracked changes read as if they had been accepted.

use std::collections::{HashMap, HashSet};

use common::TextPage;
use roxmltree::Node;
use toolcell_sdk::prelude::*;

use crate::archive::{Archive, Relation, attribute, child, parse, property};
use crate::markdown;
use crate::word_lists::Lists;

const MAX_DEPTH: usize = 200;
/// Word's own limit.
const MAX_COLUMNS: usize = 63;

#[derive(Default)]
struct Style {
    heading_level: Option<usize>,
    list: Option<(String, usize)>,
    /// A style such as `List Number 2` is a list of its own, which is only indented further.
    indent: usize,
}

#[derive(Default)]
struct Writer {
    styles: HashMap<String, Style>,
    lists: Lists,
    /// The URLs of the links in the part that is being written, by their ids.
    links: HashMap<String, String>,
    depth: usize,
}

pub fn write(archive: &mut Archive, main: &str, page: &mut TextPage) -> Result<()> {
    let relations = archive.relations(main)?;
    let parts = |kind: &'static str| {
        relations
            .iter()
            .filter(move |it| it.kind == kind)
            .map(|it| &*it.target)
    };
    let mut writer = Writer::default();
    if let Some(xml) = parts("styles")
        .next()
        .map(|name| archive.part(name))
        .transpose()?
        .flatten()
    {
        writer.styles = styles(parse(&xml)?.root_element());
    }
    if let Some(xml) = parts("numbering")
        .next()
        .map(|name| archive.part(name))
        .transpose()?
        .flatten()
    {
        writer.lists = Lists::read(parse(&xml)?.root_element());
    }
    page.push(&writer.part(archive, main)?)?;
    for name in ["footnotes", "endnotes", "comments"]
        .into_iter()
        .flat_map(parts)
    {
        page.push(&writer.part(archive, name)?)?;
    }
    let mut written = HashSet::new();
    for (label, kind) in [("Header", "header"), ("Footer", "footer")] {
        for name in parts(kind) {
            let text = writer.part(archive, name)?;
            if !text.is_empty() && written.insert(text.clone()) {
                page.push(&format!("[{label}] {text}"))?;
            }
        }
    }
    Ok(())
}

fn list_of(node: Node<'_, '_>) -> Option<(String, usize)> {
    let depth = property(node, &["pPr", "numPr", "ilvl"]).and_then(|depth| depth.parse().ok());
    Some((
        property(node, &["pPr", "numPr", "numId"])?.into(),
        depth.unwrap_or(0),
    ))
}

fn styles(all: Node<'_, '_>) -> HashMap<String, Style> {
    let style = |node| {
        // A style's id is in its author's language, and its name is in English.
        let name = property(node, &["name"])
            .unwrap_or_default()
            .to_ascii_lowercase();
        let level = name
            .strip_prefix("heading ")
            .and_then(|level| level.parse().ok());
        let last_word = name
            .strip_prefix("list ")
            .and_then(|rest| rest.rsplit(' ').next());
        let indent = last_word
            .and_then(|word| word.parse::<u8>().ok())
            .map_or(0, |level| level.saturating_sub(1).into());
        let heading_level = level.or((name == "title").then_some(1));
        Some((
            attribute(node, "styleId")?.to_owned(),
            Style {
                heading_level,
                list: list_of(node),
                indent,
            },
        ))
    };
    all.children().filter_map(style).collect()
}

impl Writer {
    fn part(&mut self, archive: &mut Archive, name: &str) -> Result<String> {
        let links = archive
            .relations(name)?
            .into_iter()
            .filter(|it| it.kind == "hyperlink");
        self.links = links
            .map(|Relation { id, target, .. }| (id, target))
            .collect();
        let xml = archive
            .part(name)?
            .with_context(|| format!("it is damaged: its part {name} is missing"))?;
        self.contents(parse(&xml)?.root_element())
    }

    fn contents(&mut self, node: Node<'_, '_>) -> Result<String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            bail!("its parts are nested more than {MAX_DEPTH} deep");
        }
        let text = node.children().map(|child| self.element(child)).collect();
        self.depth -= 1;
        text
    }

    fn element(&mut self, node: Node<'_, '_>) -> Result<String> {
        let id = || attribute(node, "id").unwrap_or_default();
        Ok(match node.tag_name().name() {
            "t" => node.text().unwrap_or_default().into(),
            "tab" | "ptab" => "\t".into(),
            "br" | "cr" => "\n".into(),
            "noBreakHyphen" => "-".into(),
            "p" => self.paragraph(node)?,
            "tbl" => self.table(node)?,
            "hyperlink" => match (self.contents(node)?, self.links.get(id())) {
                (text, Some(url)) if text != *url => format!("[{text}]({url})"),
                (text, _) => text,
            },
            "pic" => "[Image]".into(),
            "txbxContent" => format!("\n{}", self.contents(node)?),
            // A fraction or a power would otherwise read as one number.
            "num" => format!("({})/", self.contents(node)?),
            "den" => format!("({})", self.contents(node)?),
            "sup" => format!("^({})", self.contents(node)?),
            "r" => formatted(node, self.contents(node)?),
            "sym" => symbol(node).unwrap_or(char::REPLACEMENT_CHARACTER).into(),
            name @ ("footnoteReference" | "endnoteReference" | "commentReference") => {
                format!("[^{}{}]", name.trim_end_matches("Reference"), id())
            }
            // A note with a type is only the line that is drawn above the notes.
            name @ ("footnote" | "endnote" | "comment") if attribute(node, "type").is_none() => {
                let author = attribute(node, "author").map(|author| format!("{author}: "));
                format!(
                    "[^{name}{}]: {}{}",
                    id(),
                    author.unwrap_or_default(),
                    self.contents(node)?
                )
            }
            // `Fallback` repeats its neighbour for older programs.
            "del" | "moveFrom" | "Fallback" | "footnote" | "endnote" | "pPr" | "rPr" => {
                String::new()
            }
            _ => self.contents(node)?,
        })
    }

    fn paragraph(&mut self, node: Node<'_, '_>) -> Result<String> {
        let text = self.contents(node)?;
        let text = text.trim();
        let style = property(node, &["pPr", "pStyle"]).and_then(|id| self.styles.get(id));
        let indent = style.map_or(0, |style| style.indent);
        let heading_level = style.and_then(|style| style.heading_level);
        let list = list_of(node).or_else(|| style?.list.clone());
        let is_deleted = ["pPr", "rPr", "del"]
            .into_iter()
            .try_fold(node, child)
            .is_some();
        let item = list
            .filter(|_| !is_deleted)
            .and_then(|(list, depth)| Some((self.lists.next_marker(&list, depth)? + " ", depth)));
        Ok(match (heading_level, item) {
            _ if text.is_empty() => String::new(),
            (Some(level), item) => format!(
                "{} {}{text}\n\n",
                "#".repeat(level.clamp(1, 6)),
                item.unwrap_or_default().0
            ),
            (None, Some((marker, depth))) => {
                format!("{}{marker}{text}\n\n", "   ".repeat(depth.max(indent)))
            }
            (None, None) => format!("{text}\n\n"),
        })
    }

    fn table(&mut self, node: Node<'_, '_>) -> Result<String> {
        let number = |node, names: &[&str]| {
            property(node, names)
                .and_then(|it| it.parse::<usize>().ok())
                .map(|it| it.min(MAX_COLUMNS))
        };
        let mut rows = Vec::new();
        for row in parts_named(node, "tr") {
            if child(row, "trPr").and_then(|it| child(it, "del")).is_some() {
                continue;
            }
            let mut cells = vec![String::new(); number(row, &["trPr", "gridBefore"]).unwrap_or(0)];
            for cell in parts_named(row, "tc") {
                cells.push(self.contents(cell)?.trim().replace("\n\n", "\n"));
                // A cell that spans columns is followed by empty ones, so that the rest stay in theirs.
                cells.extend(
                    (1..number(cell, &["tcPr", "gridSpan"]).unwrap_or(1)).map(|_| String::new()),
                );
            }
            rows.push(cells);
        }
        Ok(markdown::table(rows) + "\n")
    }
}

/// A run's `text`, with the formatting that changes what it means.
fn formatted(run: Node<'_, '_>, text: String) -> String {
    let is_on = |name| {
        let switch = child(run, "rPr").and_then(|properties| child(properties, name));
        switch.is_some_and(|it| !matches!(attribute(it, "val"), Some("0" | "false" | "off")))
    };
    match property(run, &["rPr", "vertAlign"]) {
        _ if is_on("vanish") => String::new(),
        _ if child(run, "t").is_none() => text,
        _ if is_on("strike") || is_on("dstrike") => format!("<del>{text}</del>"),
        Some("superscript") => format!("<sup>{text}</sup>"),
        Some("subscript") => format!("<sub>{text}</sub>"),
        _ => text,
    }
}

/// A character of the font Symbol, which has Greek letters and signs in the places of Latin ones.
fn symbol(node: Node<'_, '_>) -> Option<char> {
    const PLACES: &str = "abcdefghiklmnopqrstuwxyzDFGLPQSW£³°±´¹»·®";
    const MEANINGS: &str = "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩ≤≥°±×≠≈•→";
    let code = u32::from_str_radix(attribute(node, "char")?, 16).ok()? & 0xff;
    let mut pairs = PLACES.chars().zip(MEANINGS.chars());
    let found = pairs.find(|(place, _)| u32::from(*place) == code);
    found
        .filter(|_| attribute(node, "font") == Some("Symbol"))
        .map(|(_, meaning)| meaning)
}

/// A table's rows or a row's cells, of which some may be wrapped in a form's control.
fn parts_named<'a, 'b>(
    node: Node<'a, 'b>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'b>> {
    let unwrapped = node.children().flat_map(|part| {
        let inside = child(part, "sdtContent")
            .into_iter()
            .flat_map(|content| content.children());
        [part].into_iter().chain(inside)
    });
    unwrapped.filter(move |part| part.tag_name().name() == name)
}
