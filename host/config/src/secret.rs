//! Parses a `[plugins.NAME.secrets.SECRET]` table, which says where a value comes from and never
//! holds the value.

use toolcell_core::Error;
use toolcell_policy::{Delivery, SecretConfig, SecretSource, secret};

use crate::reader::Field;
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
    let delivery = Delivery {
        send_to: get("send-to", |origin| secret::origin(origin).map(String::from))?,
        header: get("header", secret::header_name)?,
        query: get("query", secret::query_key)?,
        format: get("format", secret::value_format)?,
    };
    let name = values::variable(name).map_err(|error| field.error(error))?;
    Ok(SecretConfig {
        name,
        source,
        delivery,
        placeholder_env: get("placeholder-env", values::variable)?,
    })
}
