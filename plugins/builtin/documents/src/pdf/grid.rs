//! Finds the tables whose cells are ruled on every side. Their lines say which cell a letter is in, however it is aligned.

use std::collections::BTreeMap;

use hayro_interpret::kurbo::{Point, Rect};

use super::marks::{Letter, THIN};
use super::runs;
use crate::markdown;

/// A page with more lines is a drawing.
const MAX_RULES: usize = 5_000;
/// A frame with a line or two across it is no table, if a cell would then have more lines than this.
const MAX_LINES_WITH_FEW_ROWS: usize = 4;

pub struct Grid {
    pub area: Rect,
    /// The lines that part its columns and its rows, each list with one entry for each position.
    columns: Vec<Edge>,
    rows: Vec<Edge>,
}

/// A line between cells. It has gaps where a cell spans it.
struct Edge {
    position: f64,
    stretches: Vec<(f64, f64)>,
}

fn edges(mut lines: Vec<(f64, (f64, f64))>) -> Vec<Edge> {
    lines.sort_by(|one, other| one.0.total_cmp(&other.0));
    let groups = lines.chunk_by(|one, next| next.0 - one.0 < THIN);
    Vec::from_iter(groups.map(|group| Edge {
        position: group[0].0,
        stretches: group.iter().map(|(_, stretch)| *stretch).collect(),
    }))
}

/// The last edge before `position` that is really drawn at `along`.
fn edge_before(edges: &[Edge], position: f64, along: f64) -> usize {
    let is_drawn = |edge: &Edge| {
        edge.stretches
            .iter()
            .any(|(from, to)| (from - THIN..to + THIN).contains(&along))
    };
    let before = &edges[..edges.partition_point(|edge| edge.position < position)];
    before.iter().rposition(is_drawn).unwrap_or(0)
}

pub fn find(rules: &[Rect], letters: &[Letter]) -> Vec<Grid> {
    let rules = if rules.len() > MAX_RULES { &[] } else { rules };
    // The lines that touch each other, with the area that they cover.
    let mut groups = Vec::<(Rect, Vec<Rect>)>::new();
    for rule in rules {
        let mut group = (*rule, vec![*rule]);
        while let Some(at) = groups
            .iter()
            .position(|(area, _)| area.overlaps(group.0.inflate(THIN, THIN)))
        {
            let (area, mut lines) = groups.swap_remove(at);
            lines.append(&mut group.1);
            group = (area.union(group.0), lines);
        }
        groups.push(group);
    }
    let grids = groups.into_iter().map(|(area, lines)| {
        let (across, down): (Vec<Rect>, Vec<Rect>) =
            lines.iter().partition(|line| line.width() > line.height());
        Grid {
            area,
            columns: edges(
                down.iter()
                    .map(|line| (line.center().x, (line.y0, line.y1)))
                    .collect(),
            ),
            rows: edges(
                across
                    .iter()
                    .map(|line| (line.center().y, (line.x0, line.x1)))
                    .collect(),
            ),
        }
    });
    grids.filter(|grid| grid.is_table(letters)).collect()
}

impl Grid {
    fn is_table(&self, letters: &[Letter]) -> bool {
        let is_closed = |edges: &[Edge], from: f64, to: f64| matches!(edges, [first, _, .., last] if first.position - from < 2.0 * THIN && to - last.position < 2.0 * THIN);
        let area = self.area;
        if !is_closed(&self.columns, area.x0, area.x1) || !is_closed(&self.rows, area.y0, area.y1) {
            return false;
        }
        let cells = self.cells(letters);
        let is_short =
            |lines: &Vec<String>| self.rows.len() > 4 || lines.len() <= MAX_LINES_WITH_FEW_ROWS;
        cells.len() > 2 && cells.values().all(is_short)
    }

    /// The lines of each cell that has any, by its row and its column.
    fn cells(&self, letters: &[Letter]) -> BTreeMap<(usize, usize), Vec<String>> {
        let mut cells = BTreeMap::<_, Vec<_>>::new();
        for letter in letters
            .iter()
            .filter(|letter| self.area.contains(letter.on_page))
        {
            let Point { x, y } = letter.on_page;
            let cell = (
                edge_before(&self.rows, y, x),
                edge_before(&self.columns, x, y),
            );
            cells.entry(cell).or_default().push(letter);
        }
        let lines = |letters| {
            Vec::from_iter(
                runs::join(letters)
                    .iter()
                    .map(|run| run.text.trim().to_owned()),
            )
        };
        let cells = cells
            .into_iter()
            .map(|(cell, letters)| (cell, lines(letters)));
        cells.filter(|(_, lines)| !lines.is_empty()).collect()
    }

    pub fn table(&self, letters: &[Letter]) -> String {
        let mut rows = BTreeMap::new();
        for ((row, column), lines) in self.cells(letters) {
            let cells = rows
                .entry(row)
                .or_insert_with(|| vec![String::new(); self.columns.len() - 1]);
            cells[column.min(self.columns.len() - 2)] += &lines.join(" ");
        }
        markdown::table(rows.into_values().collect())
    }
}
