//! A spreadsheet as one table for each sheet, with its columns' letters and its rows' numbers.
//!
//! Only the rows and columns that hold something are written, so a cell in a far corner costs no more than a near one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use common::TextPage;
use toolcell_sdk::prelude::*;

use crate::markdown;

type Workbook = Xlsx<BufReader<File>>;

/// How many cells are read ahead, to learn which columns a table has. A sheet with more may start a wider one later.
const CELLS_AHEAD: usize = 20_000;

pub fn write(path: &Path, skipped: usize, page: &mut TextPage) -> Result<()> {
    let mut workbook: Workbook = calamine::open_workbook(path).context("it is damaged")?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if skipped >= sheets.len() {
        bail!("it has only {} sheets", sheets.len());
    }
    if sheets.len() > 1 {
        let names = sheets
            .iter()
            .zip(1..)
            .map(|(sheet, number)| format!("{number}. {:?}", sheet.name));
        page.push_line(format!("[Sheets: {}]\n", Vec::from_iter(names).join(", ")))?;
    }
    for sheet in &sheets[skipped..] {
        let hidden = if sheet.visible == SheetVisible::Visible {
            ""
        } else {
            " (hidden)"
        };
        page.push_line(format!(
            "## {}{hidden}",
            sheet.name.replace(char::is_control, " ")
        ))?;
        write_sheet(&mut workbook, &sheet.name, page)?;
        page.push_line("")?;
        if page.is_full() {
            break;
        }
    }
    Ok(())
}

fn write_sheet(workbook: &mut Workbook, name: &str, page: &mut TextPage) -> Result<()> {
    let mut reader = workbook
        .worksheet_cells_reader(name)
        .context("it is damaged")?;
    let mut table = Table::default();
    while let Some(cell) = reader.next_cell_with_formula().context("it is damaged")? {
        let text = match (shown(cell.value.into()), cell.formula) {
            // A program that wrote the formula may not have worked it out.
            (value, Some(formula)) if value.is_empty() && !formula.is_empty() => {
                format!("={formula}")
            }
            (value, _) if value.is_empty() => continue,
            (value, _) => value,
        };
        let (row, column) = cell.pos;
        if table.cells >= CELLS_AHEAD && !table.rows.contains_key(&row) {
            table.write(page)?;
            if page.is_full() {
                return Ok(());
            }
        }
        table.cells += 1;
        table.rows.entry(row).or_default().insert(column, text);
    }
    table.write(page)?;
    page.push(if table.columns.is_empty() {
        "[The sheet is empty.]\n"
    } else {
        ""
    })
}

#[derive(Default)]
struct Table {
    /// The columns of the last heading that was written.
    columns: BTreeSet<u32>,
    /// The rows that have yet to be written.
    rows: BTreeMap<u32, BTreeMap<u32, String>>,
    cells: usize,
}

impl Table {
    fn write(&mut self, page: &mut TextPage) -> Result<()> {
        let earlier = self.columns.len();
        self.columns
            .extend(self.rows.values().flat_map(BTreeMap::keys));
        if self.columns.len() > earlier {
            let heading = Vec::from_iter(
                ["Row".to_owned()]
                    .into_iter()
                    .chain(self.columns.iter().copied().map(letters)),
            );
            page.push(&format!(
                "\n{}{}",
                markdown::row(&heading),
                markdown::rule(heading.len())
            ))?;
        }
        self.cells = 0;
        for (row, mut cells) in std::mem::take(&mut self.rows) {
            let cells = self
                .columns
                .iter()
                .map(|column| cells.remove(column).unwrap_or_default());
            page.push(&markdown::row(&Vec::from_iter(
                [(u64::from(row) + 1).to_string()].into_iter().chain(cells),
            )))?;
            if page.is_full() {
                break;
            }
        }
        Ok(())
    }
}

/// `A` for the first column, and `AA` for the one after `Z`.
fn letters(column: u32) -> String {
    let before = (column >= 26).then(|| letters(column / 26 - 1));
    format!(
        "{}{}",
        before.unwrap_or_default(),
        char::from(b'A' + (column % 26) as u8)
    )
}

fn shown(value: Data) -> String {
    match value {
        // A spreadsheet shows 15 digits, and so 0.3 for the sum of 0.1 and 0.2.
        Data::Float(number) if number.fract() != 0.0 => format!("{number:.14e}")
            .parse()
            .unwrap_or(number)
            .to_string(),
        Data::Bool(truth) => truth.to_string().to_uppercase(),
        Data::DateTime(moment) => shown_time(moment),
        other => other.to_string(),
    }
}

fn shown_time(moment: ExcelDateTime) -> String {
    let clock = |milliseconds: u64| {
        let (seconds, rest) = (milliseconds / 1000, milliseconds % 1000);
        let fraction = if rest == 0 {
            String::new()
        } else {
            format!(".{rest:03}")
        };
        format!(
            "{:02}:{:02}:{:02}{fraction}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )
    };
    let days = moment.as_f64();
    // A time of day with no date is less than one day.
    if moment.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        return sign.to_owned() + &clock((days.abs() * 86_400_000.0).round() as u64);
    }
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000
        + u64::from(millisecond)
    {
        0 => date,
        milliseconds => format!("{date} {}", clock(milliseconds)),
    }
}
