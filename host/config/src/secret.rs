//! Parses a `[plugins.NAME.secrets.SECRET]` table, which says where a value comes from and never
//! holds the value.

use toolcell_core::Error;
use toolcell_policy::{Delivery, SecretConfig, SecretSource, secret};

use crate::reader::{Field, Table};
use crate::values;

pub(crate) fn read(name: &str, field: &Field<'_>) -> Result<SecretConfig, Error> {
    let table = field.table(&[
        "from-env",
        "from-file",
        "send-to",
        "header",
        "query",
        "format",
        "placeholder-env",
    ])?;
    let source = match (
        text(&table, "from-env", values::passed_variable)?,
        text(&table, "from-file", values::path)?,
    ) {
        (Some(variable), None) => SecretSource::Env(variable),
        (None, Some(path)) => SecretSource::File(path),
        _ => {
            return Err(field.error(
                "needs either `from-env` or `from-file`; the value itself never goes in this file",
            ));
        }
    };
    let delivery = delivery(&table)?;
    let name = values::variable(name).map_err(|error| field.error(error))?;
    Ok(SecretConfig {
        name,
        source,
        delivery,
        placeholder_env: text(&table, "placeholder-env", values::variable)?,
    })
}

/// The keys that say where a secret is sent, and how.
pub(crate) fn delivery(table: &Table<'_>) -> Result<Delivery, Error> {
    Ok(Delivery {
        send_to: text(table, "send-to", |origin| {
            secret::origin(origin).map(String::from)
        })?,
        header: text(table, "header", secret::header_name)?,
        query: text(table, "query", secret::query_key)?,
        format: text(table, "format", secret::value_format)?,
    })
}

fn text(
    table: &Table<'_>,
    key: &'static str,
    parse: fn(&str) -> Result<String, Error>,
) -> Result<Option<String>, Error> {
    table.get(key, |field| field.parsed(parse))
}
