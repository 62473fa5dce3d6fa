//! Tables, with each cell in its own column. The converter's own drop row headings and ignore spans.

use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

use crate::text::one_line;

/// A cell is repeated in each place that it spans, so both are bounded.
const MAX_COLUMN_SPAN: usize = 50;
const MAX_REPEATED_BYTES: usize = 200;

struct Cell {
    text: String,
    is_heading: bool,
    columns: usize,
    rows: usize,
}

pub fn convert(handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
    let is_layout = !holds(table.node, &["th"])
        && holds(table.node, &["table", "h1", "h2", "h3", "pre", "ul", "ol"]);
    if is_layout || table.context.literal {
        return as_block(handlers, table);
    }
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
            caption += &inline(handlers, &part);
        }
        // The parser puts every row in a section, and no span leaves its section.
        let mut above = Vec::new();
        for row in part
            .children()
            .iter()
            .filter(|row| row.tag_name() == Some("tr"))
        {
            let cells = cells_of(handlers, &row);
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
    Some(format!("\n\n{}\n\n", markdown.trim()).into())
}

/// For a table that only lays a page out, and for its cells.
pub fn as_block(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(
        format!(
            "\n\n{}\n\n",
            handlers
                .walk_children_content(element.node, element.context)
                .trim()
        )
        .into(),
    )
}

/// Leaves out what the tables within it hold.
fn holds(node: &Node, tags: &[&str]) -> bool {
    (node.children().iter()).any(|child| {
        child.tag_name().is_some_and(|tag| tags.contains(&tag))
            || (child.tag_name() != Some("table") && holds(&child, tags))
    })
}

fn inline(handlers: &dyn Handlers, node: &Node) -> String {
    one_line(&handlers.walk_children_content(node, Context::BLOCK))
}

fn cells_of(handlers: &dyn Handlers, row: &Node) -> Vec<Cell> {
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
            text: inline(handlers, &cell)
                .replace("\\|", "|")
                .replace('|', "\\|"),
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
