//! Parses `keep` and `size`, of `[history]` and of `[audit]`.

use toolcell_core::Error;
use toolcell_policy::Retention;

use crate::reader::{Field, Table};
use crate::values;

/// The audit log is kept in files of a sixteenth of its size, and each should hold many records.
const MIN_AUDIT_BYTES: u64 = 1 << 20;

fn read(table: &Table<'_>, default: Retention) -> Result<Retention, Error> {
    let time = |time: &str| {
        humantime::parse_duration(time.trim()).map_err(|_| {
            Error::new(format!(
                "{time:?} is not a time with a unit, such as \"7d\""
            ))
        })
    };
    let keep = table.get("keep", |field| field.parsed(time))?;
    let size = table.get("size", |field| field.parsed(values::size))?;
    Ok(Retention {
        keep: keep.unwrap_or(default.keep),
        size: size.unwrap_or(default.size),
    })
}

pub(crate) fn history(field: &Field<'_>, default: Retention) -> Result<Retention, Error> {
    read(&field.table(&["keep", "size"])?, default)
}

/// Gives the log's retention, and whether it keeps arguments.
pub(crate) fn audit(field: &Field<'_>, default: Retention) -> Result<(Retention, bool), Error> {
    let table = field.table(&["arguments", "keep", "size"])?;
    let retention = read(&table, default)?;
    if retention.keep.is_zero() || retention.size < MIN_AUDIT_BYTES {
        return Err(field.error(
            "the audit log cannot be turned off; give a `keep` above \"0s\", and a `size` of at least \"1MiB\"",
        ));
    }
    Ok((
        retention,
        table.get("arguments", Field::boolean)? == Some(true),
    ))
}
