//! Finds a component's tools, without compiling or running it. The number of tools and the size of
//! their schemas are bounded.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Error, text};
use wasmparser::component_types::{ComponentEntityType, ComponentFuncType};
use wasmparser::types::Types;
use wasmparser::{BinaryReaderError, Parser, Payload, ValidPayload, Validator, WasmFeatures};

use super::docs::{Docs, description, interface_name, unversioned};
use super::expand::{Catalog, Reason};
use super::{Function, check_header};
use crate::mismatch::clip;
use crate::names::{snake_case, tool_name};
use crate::validate::check_schema;

/// How many tools one component may have. Functions past that are withheld.
pub const MAX_TOOLS: usize = 512;
/// How many bytes the schemas of one component may have together. Functions past that are withheld.
pub const MAX_TOTAL_SCHEMA_BYTES: usize = 4 << 20;
/// A component that exports more functions is refused.
pub const MAX_FUNCTIONS: usize = 2048;

/// What a component needs and offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// The names of its top-level imports.
    pub imports: Vec<String>,
    /// The names of its top-level exports.
    pub exports: Vec<String>,
    pub tools: Vec<PlainTool>,
    pub withheld: Vec<Withheld>,
}

impl Component {
    /// The name under which it exports a command's entry point, unless it has tools of its own.
    pub fn command_export(&self) -> Option<&str> {
        let mut exports = self.exports.iter().map(String::as_str);
        exports.find(|name| unversioned(name) == "wasi:cli/run" && self.tools.is_empty())
    }

    /// Refuses a kind of component that cannot be a plugin, and says what it is.
    pub fn check_kind(&self) -> Result<(), Error> {
        let is_of_0_3 = |name: &String| name.starts_with("wasi:") && name.contains("@0.3.");
        if self.imports.iter().chain(&self.exports).any(is_of_0_3) {
            return Err(Error::new(
                "this is a WASI 0.3 component, and the engine's support for that version gets no security patches yet; build it for WASI 0.2, with `--target wasm32-wasip2`",
            ));
        }
        let is_handler = |name: &String| unversioned(name) == "wasi:http/incoming-handler";
        let has_tools = !self.tools.is_empty() || self.command_export().is_some();
        if self.exports.iter().any(is_handler) && !has_tools {
            return Err(Error::new(
                "this is an HTTP handler, which answers requests and has no tools; serve it with its own host, and attach that by an `mcp:` source or an OpenAPI description",
            ));
        }
        Ok(())
    }
}

/// An exported function that works as a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlainTool {
    /// A valid tool name, without the plugin's prefix.
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub function: Function,
}

/// An exported function that is not offered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Withheld {
    pub name: String,
    pub reason: String,
}

/// Reads a component's imports, exports and tools. Function bodies are left to the compiler.
pub fn inspect(bytes: &[u8]) -> Result<Component, Error> {
    check_header(bytes)?;
    let Outline {
        types,
        imports,
        exports,
    } = Outline::read(bytes).map_err(|error| {
        let cause = text::one_line(&text::shorten(error.message(), 300)).into_owned();
        Error::new(format!(
            "the component is damaged at byte {}: {cause}; download or build it again",
            error.offset()
        ))
    })?;
    let types = types
        .ok_or_else(|| Error::new("the component is truncated; download or build it again"))?;
    let docs = Docs::read(bytes);
    let mut catalog = Catalog::new(&types, &docs);
    let imported = imports
        .iter()
        .filter_map(|name| Some((&**name, types.component_item_for_import(name)?.ty)));
    let exported = exports
        .iter()
        .filter_map(|name| Some((&**name, types.component_item_for_export(name)?.ty)));
    imported
        .chain(exported.clone())
        .for_each(|(name, entity)| catalog.declare(name, entity));

    let functions = functions(&types, exported)?;
    let mut shelf = Shelf::default();
    let mut withheld = Vec::new();
    for (export, name) in functions.iter().zip(tool_names(&functions)) {
        if let Err(reason) = shelf.add(&name, export, &catalog, &docs) {
            withheld.push(Withheld { name, reason });
        }
    }
    Ok(Component {
        imports,
        exports,
        tools: shelf.tools,
        withheld,
    })
}

#[derive(Default)]
struct Outline {
    types: Option<Types>,
    imports: Vec<String>,
    exports: Vec<String>,
}

impl Outline {
    fn read(bytes: &[u8]) -> Result<Self, BinaryReaderError> {
        // Every feature is enabled, so that a newer type withholds one function and not the whole
        // component.
        let mut validator = Validator::new_with_features(WasmFeatures::all());
        let mut outline = Self::default();
        let mut nesting = 0usize;
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload?;
            match validator.payload(&payload)? {
                ValidPayload::Parser(_) => nesting += 1,
                ValidPayload::End(types) if nesting == 0 => outline.types = Some(types),
                ValidPayload::End(_) => nesting -= 1,
                ValidPayload::Ok | ValidPayload::Func(..) => {}
            }
            match payload {
                Payload::ComponentImportSection(section) if nesting == 0 => {
                    for import in section {
                        outline.imports.push(import?.name.name.to_owned());
                    }
                }
                Payload::ComponentExportSection(section) if nesting == 0 => {
                    for export in section {
                        outline.exports.push(export?.name.name.to_owned());
                    }
                }
                _ => {}
            }
        }
        Ok(outline)
    }
}

/// An exported function.
struct Export<'a> {
    interface: Option<&'a str>,
    name: &'a str,
    ty: &'a ComponentFuncType,
}

impl Export<'_> {
    /// Whether this is a function that componentize-py or Wizer calls while building a component,
    /// and leaves behind.
    fn is_build_hook(&self) -> bool {
        matches!(
            (self.interface, self.name),
            (Some("exports"), "init") | (None, "wizer-initialize")
        )
    }

    /// Why this function cannot be a tool whatever its type, if it has some other role.
    fn other_role(&self) -> Option<&'static str> {
        match self.interface.map(unversioned) {
            Some("wasi:cli/run") => Some("it is the entry point of a command, not a tool"),
            Some("wasi:http/incoming-handler" | "wasi:http/handler") => {
                Some("it is the entry point of an HTTP server, not a tool")
            }
            _ if self.name.starts_with('[') => {
                Some("it belongs to a resource, which has no JSON form")
            }
            _ => None,
        }
    }
}

fn functions<'a>(
    types: &'a Types,
    exported: impl Iterator<Item = (&'a str, ComponentEntityType)>,
) -> Result<Vec<Export<'a>>, Error> {
    let mut functions = Vec::new();
    let mut note = |interface, name, entity| {
        if let ComponentEntityType::Func(id) = entity {
            functions.extend(
                Some(Export {
                    interface,
                    name,
                    ty: &types[id],
                })
                .filter(|f| !f.is_build_hook()),
            );
        }
        if functions.len() > MAX_FUNCTIONS {
            let problem = format!(
                "the component exports more than the limit of {MAX_FUNCTIONS} functions; split it"
            );
            return Err(Error::new(problem));
        }
        Ok(())
    };
    for (name, entity) in exported {
        note(None, name, entity)?;
        if let ComponentEntityType::Instance(id) = entity {
            types[id]
                .exports
                .iter()
                .try_for_each(|(member, item)| note(Some(name), member, item.ty))?;
        }
    }
    Ok(functions)
}

/// The tool name of each function. If two functions share a name, their interfaces' names go in
/// front.
///
/// One that is withheld for its type counts too, so that no tool is renamed when that type gains support.
fn tool_names(functions: &[Export]) -> Vec<String> {
    let own_name = |export: &Export| tool_name(None, &snake_case(export.name));
    let mut claims = HashMap::<String, usize>::new();
    for export in functions
        .iter()
        .filter(|export| export.other_role().is_none())
    {
        *claims.entry(own_name(export)).or_default() += 1;
    }
    let name = |export: &Export| {
        let own = own_name(export);
        let rivals = claims.get(&own).map_or(0, |claims| {
            claims - usize::from(export.other_role().is_none())
        });
        match export.interface {
            _ if export.name.starts_with('[') => clip(export.name),
            Some(interface) if rivals > 0 => tool_name(
                Some(&snake_case(interface_name(interface))),
                &snake_case(export.name),
            ),
            _ => own,
        }
    };
    functions.iter().map(name).collect()
}

/// The tools so far, and how much of the limits they have used.
#[derive(Default)]
struct Shelf {
    tools: Vec<PlainTool>,
    names: HashSet<String>,
    schema_bytes: usize,
}

impl Shelf {
    fn add(
        &mut self,
        name: &str,
        export: &Export,
        catalog: &Catalog,
        docs: &Docs,
    ) -> Result<(), Reason> {
        if let Some(role) = export.other_role() {
            return Err(role.into());
        }
        if !self.names.insert(name.to_owned()) {
            let place = clip(export.interface.unwrap_or("the world"));
            return Err(format!(
                "`{}` of {place} would take the name of an earlier function",
                clip(export.name)
            ));
        }
        if self.tools.len() == MAX_TOOLS {
            return Err(format!(
                "the component has more than the limit of {MAX_TOOLS} tools"
            ));
        }
        self.check_weight()?;
        let function = catalog.function(export.interface, export.name, export.ty)?;
        let input_schema = function.input_schema();
        let output_schema = function.output_schema();
        for schema in [&input_schema].into_iter().chain(&output_schema) {
            self.schema_bytes += schema.to_string().len();
            check_schema(schema).map_err(|error| error.to_string())?;
        }
        self.check_weight()?;
        let description = docs
            .function(export.interface, export.name)
            .unwrap_or_else(|| description(&function.signature()));
        self.tools.push(PlainTool {
            name: name.to_owned(),
            description,
            input_schema,
            output_schema,
            function,
        });
        Ok(())
    }

    fn check_weight(&self) -> Result<(), Reason> {
        if self.schema_bytes > MAX_TOTAL_SCHEMA_BYTES {
            let limit = MAX_TOTAL_SCHEMA_BYTES >> 20;
            return Err(format!(
                "the component's schemas together pass the limit of {limit} MiB"
            ));
        }
        Ok(())
    }
}
