//! The keys that several of the files have: `version`, `limits` and lists of needs.

use toolcell_core::{Capability, Error, LimitOverrides};
use toolcell_policy::Need;

use crate::reader::{Field, Table, TomlFile};
use crate::values;

const VERSION: i64 = 1;

/// Refuses another `version`. It is checked before the other keys, since a newer format may have
/// added some.
pub fn check_version(source: &TomlFile) -> Result<(), Error> {
    let entries = source.root().entries()?;
    let Some((_, field)) = entries.iter().find(|(name, _)| *name == "version") else {
        return Ok(());
    };
    match field.item().as_integer() {
        Some(VERSION) => Ok(()),
        Some(other) => Err(field.error(format!("this toolcell reads version {VERSION}, not {other}; upgrade toolcell, or write `version = {VERSION}`"))),
        None => Err(field.expected("the number 1")),
    }
}

/// The list whose key is the capability's name.
pub fn needs(
    table: &Table<'_>,
    capability: Capability,
    optional: bool,
) -> Result<Option<Vec<Need>>, Error> {
    table.get(&capability.to_string(), |field| {
        field.list(|target| Need::new(capability, target, optional))
    })
}

pub fn limits(field: &Field<'_>) -> Result<LimitOverrides, Error> {
    let table = field.table(&["timeout", "memory", "output", "disk", "download"])?;
    let with_unit = |field: &Field<'_>, example: &str| {
        field
            .string()
            .map_err(|_| field.expected(&format!("a string with a unit, such as \"{example}\"")))
    };
    let size = |key| {
        table.get(key, |field| {
            values::size(&with_unit(field, "64MiB")?).map_err(|error| field.error(error))
        })
    };
    Ok(LimitOverrides {
        timeout: table.get("timeout", |field| {
            values::duration(&with_unit(field, "30s")?).map_err(|error| field.error(error))
        })?,
        memory: size("memory")?,
        output: size("output")?,
        disk: size("disk")?,
        download: size("download")?,
    })
}
