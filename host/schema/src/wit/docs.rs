//! Reads WIT doc comments from a component's `package-docs` section. A section that cannot be read
//! gives no comments, and no error.

use serde_json::Value;
use toolcell_core::{json, text};

use super::custom_section;
use crate::keywords::entries;

/// The length at which a tool's description, or the docs of a type or a field, are cut.
pub const MAX_DESCRIPTION_BYTES: usize = 4096;
/// A larger `package-docs` section is ignored.
pub const MAX_DOCS_SECTION_BYTES: usize = 4 << 20;
/// The section does not say which of its worlds the component is, so the first few are tried.
const MAX_WORLDS: usize = 16;

pub(super) struct Docs(Value);

impl Docs {
    pub fn read(component: &[u8]) -> Self {
        let section = custom_section(component, "package-docs")
            .filter(|data| data.len() <= MAX_DOCS_SECTION_BYTES);
        // The first byte is a version. Lookups rely on the shape alone.
        Self(
            section
                .and_then(|data| json::parse(data.get(1..)?, json::values_within(data.len())).ok())
                .unwrap_or_default(),
        )
    }

    pub fn function(&self, interface: Option<&str>, name: &str) -> Option<String> {
        let entry = self
            .find(interface, "func_exports", name)
            .or_else(|| self.find(interface, "funcs", name))?;
        comment(entry.get("docs").unwrap_or(entry))
    }

    /// A type's entry: its own comment is under `docs`, and its members' under `items`.
    pub fn type_entry(&self, interface: Option<&str>, name: &str) -> Option<&Value> {
        self.find(interface, "types", name)
    }

    fn find(&self, interface: Option<&str>, table: &str, name: &str) -> Option<&Value> {
        let mut worlds = entries(&self.0, "worlds")
            .map(|(_, world)| world)
            .take(MAX_WORLDS);
        match interface {
            None => worlds.find_map(|world| world[table].get(name)),
            Some(qualified) if qualified.contains(':') => {
                self.0["interfaces"][interface_name(qualified)][table].get(name)
            }
            Some(inline) => worlds
                .flat_map(|world| [&world["interface_exports"], &world["interfaces"]])
                .find_map(|interfaces| interfaces[inline][table].get(name)),
        }
    }
}

/// An interface's short name, such as `orders` for `acme:shop/orders@1.0.0`.
pub(super) fn interface_name(export: &str) -> &str {
    let name = unversioned(export);
    name.rsplit_once('/').map_or(name, |(_, name)| name)
}

pub(super) fn unversioned(export: &str) -> &str {
    export.split_once('@').map_or(export, |(name, _)| name)
}

/// A doc comment that is fit to show, unless there is none.
pub(super) fn comment(docs: &Value) -> Option<String> {
    Some(description(docs.as_str()?)).filter(|docs| !docs.is_empty())
}

pub(super) fn description(docs: &str) -> String {
    let docs = text::shorten(docs, MAX_DESCRIPTION_BYTES);
    text::shorten(&text::multi_line(docs.trim()), MAX_DESCRIPTION_BYTES).into_owned()
}
