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
    let get =
        |key, parse: fn(&str) -> Result<String, Error>| table.get(key, |field| field.parsed(parse));
    let source = match (
        get("from-env", values::passed_variable)?,
        get("from-file", values::path)?,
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
        placeholder_env: get("placeholder-env", values::variable)?,
    })
}

/// The keys that say where a secret is sent, and how.
pub(crate) fn delivery(table: &Table<'_>) -> Result<Delivery, Error> {
    let get =
        |key, parse: fn(&str) -> Result<String, Error>| table.get(key, |field| field.parsed(parse));
    Ok(Delivery {
        send_to: get("send-to", |origin| secret::origin(origin).map(String::from))?,
        header: get("header", secret::header_name)?,
        query: get("query", secret::query_key)?,
        format: get("format", secret::value_format)?,
    })
}
