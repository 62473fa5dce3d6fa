//! Makes lines and tables out of a page's runs of text, in the order in which they were drawn.
//!
//! Programs draw a table cell by cell, and a page with columns column by column. So runs that stand side by side are a
//! row, and two rows or more whose cells line up are a table.

use super::runs::Run;
use crate::markdown;

/// A cell's lines are at most this far apart, and rows further, in sizes of the font.
const LINE_SPACING: f64 = 1.3;
/// A longer gap starts a paragraph.
const PARAGRAPH_SPACING: f64 = 1.6;
/// A longer gap ends a table.
const ROW_SPACING: f64 = 4.0;
/// A cell that is aligned at the bottom of its row may start this far above its neighbour.
const MAX_RISE: f64 = 4.0;
/// A taller block is a column of the page, and no cell.
const MAX_CELL_LINES: usize = 12;

/// Runs that stand directly below each other.
struct Block(Vec<Run>);

impl Block {
    fn left(&self) -> f64 {
        self.0.iter().map(|run| run.left).fold(f64::MAX, f64::min)
    }

    fn right(&self) -> f64 {
        self.0.iter().map(|run| run.right).fold(f64::MIN, f64::max)
    }

    fn text(&self) -> String {
        Vec::from_iter(self.0.iter().map(|run| run.text.trim())).join(" ")
    }
}

/// Blocks that stand side by side. Most rows are one line of ordinary text.
struct Row(Vec<Block>);

impl Row {
    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().flat_map(|block| &block.0)
    }

    fn top(&self) -> f64 {
        self.runs().map(|run| run.baseline).fold(f64::MAX, f64::min)
    }

    fn bottom(&self) -> f64 {
        self.runs().map(|run| run.baseline).fold(f64::MIN, f64::max)
    }

    fn size(&self) -> f64 {
        self.runs().map(|run| run.size).fold(0.0, f64::max)
    }

    /// Whether it could belong to a table. A list's marker and its text stand side by side too.
    fn has_cells(&self) -> bool {
        let is_marker = |text: String| {
            let label = text.trim_end_matches(['.', ')']);
            !text.contains(char::is_alphanumeric) || (label.len() <= 4 && label != text)
        };
        self.0.len() > 2 || (self.0.len() == 2 && !is_marker(self.0[0].text()))
    }
}

pub fn arrange(runs: Vec<Run>) -> String {
    let rows = rows(runs);
    let (mut text, mut rest) = (String::new(), &rows[..]);
    while let Some(first) = rest.first() {
        let (length, columns) = table_at(rest);
        let (taken, later) = rest.split_at(length.max(1));
        text += &match length {
            0 => Vec::from_iter(first.0.iter().map(Block::text)).join("\t") + "\n",
            _ => markdown::table(taken.iter().map(|row| cells(row, &columns)).collect()),
        };
        let gap = later
            .first()
            .map(|next| next.top() - taken[taken.len() - 1].bottom());
        if gap.is_some_and(|gap| {
            length > 0 || !(0.0..PARAGRAPH_SPACING * first.size()).contains(&gap)
        }) {
            text.push('\n');
        }
        rest = later;
    }
    text
}

fn rows(runs: Vec<Run>) -> Vec<Row> {
    let mut rows = Vec::<Row>::new();
    for run in runs {
        if let Some(row) = rows.last_mut().filter(|row| row.0.len() > 1) {
            let is_level = (row.top() - MAX_RISE * run.size..row.bottom() + 0.5 * run.size)
                .contains(&run.baseline);
            if let [.., before, last] = &mut row.0[..] {
                let below = last
                    .0
                    .last()
                    .map_or(0.0, |line| (run.baseline - line.baseline) / run.size);
                if is_level && run.left > last.right() && below < 0.5 {
                    row.0.push(Block(vec![run]));
                    continue;
                }
                let is_within = run.left > before.right() && run.left < last.right();
                if is_within
                    && (0.5..LINE_SPACING).contains(&below)
                    && last.0.len() < MAX_CELL_LINES
                {
                    last.0.push(run);
                    continue;
                }
            }
        }
        // The lines that this run stands beside were the first cell of its row.
        let is_beside = |row: &&Row| matches!(&row.0[..], [block] if block.right() < run.left && row.top() > run.baseline - run.size);
        let beside = rows
            .iter()
            .rev()
            .take(MAX_CELL_LINES + 1)
            .take_while(is_beside)
            .count();
        let start = rows.len() - beside;
        if (1..=MAX_CELL_LINES).contains(&beside)
            && rows[start].top() < run.baseline + MAX_RISE * run.size
        {
            let first = rows
                .drain(start..)
                .flat_map(|row| row.0)
                .flat_map(|block| block.0);
            let first = Block(first.collect());
            rows.push(Row(vec![first, Block(vec![run])]));
        } else {
            rows.push(Row(vec![Block(vec![run])]));
        }
    }
    rows
}

/// The stretch from a column's left edge to its right one.
type Column = (f64, f64);

fn columns_under(columns: &[Column], block: &Block) -> std::ops::Range<usize> {
    let (left, right) = (block.left(), block.right());
    let first = columns.partition_point(|column| column.1 < left);
    first..first + columns[first..].partition_point(|column| column.0 <= right)
}

/// How many of the first `rows` are a table, if they are one, and its columns from the left.
fn table_at(rows: &[Row]) -> (usize, Vec<Column>) {
    let mut length = 0;
    for (at, row) in rows.iter().enumerate() {
        let gap = rows[..at]
            .last()
            .map(|above| (row.top() - above.bottom()) / row.size());
        // A row with one cell belongs to the table only if it keeps to a column, and a full row follows.
        let is_in_column = |block| {
            at == length && at > 0 && columns_under(&columns(&rows[at - 1..at]), block).len() <= 1
        };
        let fits = row.has_cells() || matches!(&row.0[..], [block] if is_in_column(block));
        if !fits || gap.is_some_and(|gap| !(0.0..ROW_SPACING).contains(&gap)) {
            break;
        }
        if row.has_cells() {
            length = at + 1;
        }
    }
    let length = if length > 1 { length } else { 0 };
    (length, columns(&rows[..length]))
}

fn columns(rows: &[Row]) -> Vec<Column> {
    let widen = |column: &mut Column, block: &Block| {
        *column = (column.0.min(block.left()), column.1.max(block.right()))
    };
    // In the rows that have every cell, the nth cell is the nth column, however a heading and its values are aligned.
    let most = rows.iter().map(|row| row.0.len()).max().unwrap_or_default();
    let mut columns = vec![(f64::MAX, f64::MIN); most];
    for row in rows.iter().filter(|row| row.0.len() == most) {
        (columns.iter_mut().zip(&row.0)).for_each(|(column, block)| widen(column, block));
    }
    // If those overlap, then each of the rows lacked a different cell.
    if !columns.is_sorted_by(|one, next| one.1 < next.0) {
        columns.clear();
    }
    for block in rows.iter().flat_map(|row| &row.0) {
        let under = columns_under(&columns, block);
        match &mut columns[under.clone()] {
            [] => columns.insert(under.start, (block.left(), block.right())),
            [column] => widen(column, block),
            // A cell that spans columns widens none.
            _ => {}
        }
    }
    columns
}

fn cells(row: &Row, columns: &[Column]) -> Vec<String> {
    let mut cells = vec![String::new(); columns.len()];
    let mut next = 0;
    for block in &row.0 {
        // Two cells below one wide heading still get a column each.
        let at = columns_under(columns, block).start.max(next);
        cells.resize(cells.len().max(at + 1), String::new());
        (cells[at], next) = (block.text(), at + 1);
    }
    cells
}
