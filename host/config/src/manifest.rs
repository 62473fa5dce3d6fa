//! `toolcell-plugin.toml`, in which the author of a plain component declares what its tools need.

use toolcell_core::{Capability, Error};
use toolcell_policy::{MAX_NEEDS, Need};

use crate::common::{check_version, needs};
use crate::reader::{Field, TomlFile};
use crate::secret;

pub const FILE_NAME: &str = "toolcell-plugin.toml";
/// The custom section that holds the file's text.
pub const SECTION: &str = "toolcell-plugin";

/// The custom section that gives each of a plugin's calls a scratch directory. It is empty.
pub const SCRATCH_SECTION: &str = "toolcell-scratch";

/// One `[tools.NAME]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub name: String,
    pub description: Option<String>,
    pub needs: Vec<Need>,
}

pub fn parse(text: &str) -> Result<Vec<Declared>, Error> {
    let source = TomlFile::parse(FILE_NAME, text)?;
    check_version(&source)?;
    source
        .root()
        .table(&["version", "tools"])?
        .named("tools", |name, field| {
            let table = field.table(&[
                "description",
                "read",
                "write",
                "http",
                "env",
                "secrets",
                "state",
            ])?;
            let mut all = Vec::new();
            for capability in [
                Capability::Read,
                Capability::Write,
                Capability::Http,
                Capability::Env,
            ] {
                all.extend(
                    needs(&table, capability, capability == Capability::Env)?
                        .into_iter()
                        .flatten(),
                );
            }
            all.extend(table.named("secrets", secret_need)?);
            all.extend(table.get("state", |field| {
                field.parsed(|access| Need::new(Capability::State, access, false))
            })?);
            if all.len() > MAX_NEEDS {
                return Err(field.error(format!("has more than the limit of {MAX_NEEDS} needs")));
            }
            Ok(Declared {
                name: name.to_owned(),
                description: table.get("description", Field::string)?,
                needs: all,
            })
        })
}

fn secret_need(name: &str, field: &Field<'_>) -> Result<Need, Error> {
    let table = field.table(&["send-to", "header", "query", "format", "optional"])?;
    let is_optional = table.get("optional", Field::boolean)? == Some(true);
    let need = Need::new(Capability::Secret, name, is_optional);
    Ok(Need {
        delivery: secret::delivery(&table)?,
        ..need.map_err(|error| field.error(error))?
    })
}
