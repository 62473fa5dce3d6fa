//! Tables, with each cell in its own column. The converter's own drop row headings and ignore spans.

use std::sync::atomic::{AtomicUsize, Ordering};

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

use crate::dom;
use crate::text::{block, one_line};

/// A cell is repeated in each place that it spans, so both are bounded.
const MAX_COLUMN_SPAN: usize = 50;
const MAX_REPEATED_BYTES: usize = 200;

struct Cell {
    text: String,
    is_heading: bool,
    columns: usize,
    rows: usize,
}

/// Converts the tables of one page.
#[derive(Default)]
pub struct Tables {
    /// How many cells have been moved below their tables, each with the next number.
    moved_cells: AtomicUsize,
}

impl Tables {
    pub fn convert(&self, handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
        if is_layout(table.node) || table.context.literal {
            return as_block(handlers, table);
        }
        let mut below = String::new();
        let grid = grid(handlers, table, &mut |content| {
            if !needs_its_lines(content) {
                return one_line(content).replace("\\|", "|").replace('|', "\\|");
            }
            let number = self.moved_cells.fetch_add(1, Ordering::Relaxed) + 1;
            below += &format!("\n[Cell {number}:]\n\n{}\n", content.trim());
            format!("[cell {number}, below]")
        });
        Some(block(&(grid + &below)).into())
    }
}

/// A cell has one line, which cannot hold a table or several lines of code.
fn needs_its_lines(content: &str) -> bool {
    let has = |start| {
        content
            .lines()
            .any(|line| line.trim_start_matches([' ', '>']).starts_with(start))
    };
    has("| --- |") || (has("```") && content.trim().lines().count() > 3)
}

/// Whether the table only lays a page out.
fn is_layout(table: &Node) -> bool {
    if matches!(table.attr("role").as_deref(), Some("presentation" | "none")) {
        return true;
    }
    if holds(table, &["th", "thead", "caption"]) {
        return false;
    }
    holds(table, &["h1", "h2", "h3", "pre", "ul", "ol"])
        || (holds(table, &["table"]) && !is_regular(table))
}

/// Whether the table has several rows, all with the same several columns.
fn is_regular(table: &Node) -> bool {
    let mut widths = Vec::new();
    for section in table.children().iter() {
        for row in section
            .children()
            .iter()
            .filter(|row| dom::is(row, &["tr"]))
        {
            widths.push(
                row.children()
                    .iter()
                    .filter(|cell| dom::is(cell, &["td"]))
                    .count(),
            );
        }
    }
    widths.len() > 1 && widths.iter().all(|width| *width > 1 && *width == widths[0])
}

/// The caption and the rows. `fit` makes one line of a cell's Markdown.
fn grid(handlers: &dyn Handlers, table: &Element, fit: &mut dyn FnMut(&str) -> String) -> String {
    let mut caption = String::new();
    let mut rows = Vec::new();
    let parts = table.node.children();
    let is_footer = |part: &Node| part.tag_name() == Some("tfoot");
    for part in parts
        .iter()
        .filter(|part| !is_footer(part))
        .chain(parts.iter().filter(is_footer))
    {
        if part.tag_name() == Some("caption") {
            caption += &one_line(&handlers.walk_children_content(&part, Context::BLOCK));
        }
        // The parser puts every row in a section, and no span leaves its section.
        let mut above = Vec::new();
        for row in part
            .children()
            .iter()
            .filter(|row| row.tag_name() == Some("tr"))
        {
            let cells = cells_of(handlers, &row, fit);
            let is_heading = part.tag_name() == Some("thead")
                || cells
                    .iter()
                    .all(|cell| cell.is_heading || cell.text.is_empty());
            rows.push((is_heading, place(cells, &mut above)));
        }
    }
    rows.retain(|(_, row)| row.iter().any(|text| !text.is_empty()));
    let width = rows.iter().map(|(_, row)| row.len()).max().unwrap_or(0);
    let mut heading = if matches!(rows.first(), Some((true, _))) {
        rows.remove(0).1
    } else {
        Vec::new()
    };
    heading.resize(width, String::new());
    let mut markdown = format!("\n\n{caption}\n\n");
    let all = [heading, vec!["---".into(); width]]
        .into_iter()
        .chain(rows.into_iter().map(|(_, row)| row));
    all.filter(|row| !row.is_empty())
        .for_each(|row| markdown += &format!("| {} |\n", row.join(" | ")));
    markdown
}

/// For a table that only lays a page out, and for its cells.
pub fn as_block(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(block(&handlers.walk_children_content(element.node, element.context)).into())
}

/// Leaves out what the tables within it hold.
fn holds(node: &Node, tags: &[&str]) -> bool {
    (node.children().iter()).any(|child| {
        child.tag_name().is_some_and(|tag| tags.contains(&tag))
            || (child.tag_name() != Some("table") && holds(&child, tags))
    })
}

fn cells_of(handlers: &dyn Handlers, row: &Node, fit: &mut dyn FnMut(&str) -> String) -> Vec<Cell> {
    let children = row.children();
    let cells = children
        .iter()
        .filter(|cell| matches!(cell.tag_name(), Some("td" | "th")));
    let cells = cells.map(|cell| {
        let span = |name| {
            cell.attr(name)
                .and_then(|span| {
                    span.trim()
                        .split(|c: char| !c.is_ascii_digit())
                        .next()?
                        .parse()
                        .ok()
                })
                .unwrap_or(1_usize)
        };
        Cell {
            text: fit(&handlers.walk_children_content(&cell, Context::BLOCK)),
            is_heading: cell.tag_name() == Some("th"),
            columns: span("colspan").clamp(1, MAX_COLUMN_SPAN),
            // 0 means all the rest.
            rows: span("rowspan").wrapping_sub(1).saturating_add(1),
        }
    });
    cells.collect()
}

/// One row's texts. `above` has, for each column, the rows that an earlier cell still spans, and its text.
fn place(cells: Vec<Cell>, above: &mut Vec<(usize, String)>) -> Vec<String> {
    let mut own = cells.into_iter().flat_map(|cell| {
        let repeat = if cell.text.len() <= MAX_REPEATED_BYTES {
            cell.text.clone()
        } else {
            "(same)".into()
        };
        let texts = [cell.text]
            .into_iter()
            .chain(vec![repeat.clone(); cell.columns - 1]);
        texts.map(move |text| (text, (cell.rows - 1, repeat.clone())))
    });
    let mut row = Vec::new();
    for (rows, text) in above.iter_mut() {
        if *rows > 0 {
            *rows -= 1;
            row.push(text.clone());
        } else {
            let (shown, (spanned_rows, spanned_text)) = own.next().unwrap_or_default();
            *rows = spanned_rows;
            *text = spanned_text;
            row.push(shown);
        }
    }
    for (shown, span) in own {
        row.push(shown);
        above.push(span);
    }
    above.truncate(
        above
            .iter()
            .rposition(|(rows, _)| *rows > 0)
            .map_or(0, |last| last + 1),
    );
    row
}
