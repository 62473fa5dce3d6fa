//! `sqlite_query`: binds parameters, and turns rows into JSON that fits a page.

use std::collections::BTreeMap;

use common::{PAGE_BYTES, Pager, is_for_program};
use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{Connection, ErrorCode, Row, Statement};
use toolcell_sdk::prelude::*;

const SHOWN_BLOB_BYTES: usize = 64;
const ONLY_READS: &str =
    "sqlite_query only reads: the statement must give rows, change nothing and attach no file";
const CUT_NOTE: &str = "A value that ends in […] is cut; read a part of it with substr(), or hex(substr()) for a blob.";

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Parameters {
    Numbered(Vec<Option<Parameter>>),
    Named(BTreeMap<String, Option<Parameter>>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Parameter {
    Text(String),
    Number(toolcell_sdk::serde_json::Number),
    Truth(bool),
}

#[derive(Serialize, JsonSchema)]
pub struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    /// Says what is cut or altered, and how to get the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub fn query(
    database: &Connection,
    sql: &str,
    parameters: Option<&Parameters>,
    mut pager: Pager,
) -> Result<Rows> {
    let mut statement = database.prepare(sql).map_err(explain)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(Error::invalid_arguments(ONLY_READS));
    }
    bind(&mut statement, parameters)?;
    let columns = Vec::from_iter(statement.column_names().map(String::from));
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    let mut found = statement.raw_query();
    while !pager.is_full()
        && let Some(row) = found.next().map_err(explain)?
    {
        let shown = ShownRow::that_fits(row, columns.len())?;
        if pager.admit(&shown.json)? {
            rows.push(shown.values);
            notes.extend(shown.notes);
        }
    }
    notes.sort();
    notes.dedup();
    let next_page = pager.finish()?;
    notes.extend(next_page.as_deref());
    Ok(Rows {
        columns,
        rows,
        note: (!notes.is_empty()).then(|| notes.join(" ")),
    })
}

fn explain(error: rusqlite::Error) -> Error {
    match error {
        rusqlite::Error::MultipleStatement => {
            Error::invalid_arguments("give one statement at a time")
        }
        _ if error.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied) => {
            Error::invalid_arguments(ONLY_READS)
        }
        rusqlite::Error::SqlInputError { msg, .. } => Error::msg(msg),
        _ => Error::msg(error),
    }
}

fn bind(statement: &mut Statement<'_>, parameters: Option<&Parameters>) -> Result<()> {
    let wanted = statement.parameter_count();
    let given = match parameters {
        None => Vec::new(),
        Some(Parameters::Numbered(list)) => list.iter().collect(),
        Some(Parameters::Named(values)) => {
            let named = |index| {
                let name = statement.parameter_name(index).unwrap_or("?");
                let value = values.get(name).or(values.get(&name[1..]));
                value.ok_or_else(|| {
                    Error::invalid_arguments(format!("parameters has no value for {name}"))
                })
            };
            (1..=wanted).map(named).collect::<Result<_>>()?
        }
    };
    if given.len() != wanted {
        let problem = format!(
            "the statement takes {wanted} parameters, and {} are given",
            given.len()
        );
        return Err(Error::invalid_arguments(problem));
    }
    for (index, parameter) in given.into_iter().enumerate() {
        let value = match parameter {
            None => Sql::Null,
            Some(Parameter::Text(text)) => Sql::Text(text.clone()),
            Some(Parameter::Truth(truth)) => Sql::Integer((*truth).into()),
            Some(Parameter::Number(number)) => match (number.as_i64(), number.as_f64()) {
                (Some(integer), _) => Sql::Integer(integer),
                (None, Some(real)) if number.is_f64() => Sql::Real(real),
                _ => {
                    return Err(Error::invalid_arguments(format!(
                        "{number} is too large for SQLite"
                    )));
                }
            },
        };
        statement.raw_bind_parameter(index + 1, value)?;
    }
    Ok(())
}

#[derive(Default)]
struct ShownRow {
    values: Vec<Value>,
    json: String,
    notes: Vec<&'static str>,
}

impl ShownRow {
    /// Cuts the row's texts only as far as a page makes that necessary, and for a program not at all.
    fn that_fits(row: &Row<'_>, columns: usize) -> Result<Self> {
        let mut text_bytes = if is_for_program() {
            usize::MAX
        } else {
            PAGE_BYTES
        };
        loop {
            let mut shown = Self::default();
            for column in 0..columns {
                let value = shown.convert(row.get_ref(column)?, text_bytes);
                shown.values.push(value);
            }
            shown.json = toolcell_sdk::serde_json::to_string(&shown.values)? + ",";
            if shown.json.len() <= PAGE_BYTES || text_bytes == 0 || is_for_program() {
                return Ok(shown);
            }
            text_bytes /= 2;
        }
    }

    fn convert(&mut self, value: ValueRef<'_>, text_bytes: usize) -> Value {
        match value {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(integer) => integer.into(),
            ValueRef::Real(real) if real.is_finite() => real.into(),
            // JSON has no number for these.
            ValueRef::Real(real) => if real > 0.0 { "Infinity" } else { "-Infinity" }.into(),
            ValueRef::Text(bytes) => {
                if str::from_utf8(bytes).is_err() {
                    self.notes
                        .push("Some text is not UTF-8, and shows \u{fffd}; hex() gives its bytes.");
                }
                let text = String::from_utf8_lossy(bytes);
                let shown = &text[..text.floor_char_boundary(text_bytes)];
                self.ending(shown.into(), shown.len() < text.len(), bytes.len())
            }
            ValueRef::Blob(bytes) => {
                let most = if is_for_program() {
                    usize::MAX
                } else {
                    SHOWN_BLOB_BYTES
                };
                let digits = bytes.iter().take(most).map(|byte| format!("{byte:02x}"));
                let shown = format!("x'{}'", String::from_iter(digits));
                self.ending(shown, bytes.len() > most, bytes.len())
            }
        }
    }

    fn ending(&mut self, shown: String, is_cut: bool, size: usize) -> Value {
        if !is_cut {
            return shown.into();
        }
        self.notes.push(CUT_NOTE);
        format!("{shown} [{size} bytes in all] […]").into()
    }
}
