//! Writes tables as Markdown.

/// One row. A cell's own bars and line breaks are escaped, so that they cannot pass for the table's.
pub fn row(cells: &[String]) -> String {
    let escaped = |cell: &String| {
        cell.trim()
            .replace('|', "\\|")
            .replace("\r\n", "\n")
            .replace(['\n', '\r'], "<br>")
    };
    format!(
        "| {} |\n",
        Vec::from_iter(cells.iter().map(escaped)).join(" | ")
    )
}

/// The line below a table's first row.
pub fn rule(columns: usize) -> String {
    "|".to_owned() + &" --- |".repeat(columns) + "\n"
}

pub fn table(mut rows: Vec<Vec<String>>) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let Some((first, rest)) = rows.split_first_mut() else {
        return String::new();
    };
    // Markdown drops the cells of a row that is longer than the first.
    first.resize(columns, String::new());
    row(first) + &rule(columns) + &String::from_iter(rest.iter().map(|cells| row(cells)))
}
