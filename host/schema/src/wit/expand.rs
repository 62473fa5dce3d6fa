//! Writes out a component's types as trees.
//!
//! Types share parts, so a small component could describe a huge tree. The depth, the number of
//! parts and the text of each function's types are all bounded.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use wasmparser::PrimitiveValType;
use wasmparser::component_types::{
    ComponentAnyTypeId, ComponentDefinedType, ComponentDefinedTypeId, ComponentEntityType,
    ComponentFuncType, ComponentValType,
};
use wasmparser::types::Types;

use super::docs::{Docs, comment};
use super::{Case, Field, Function, Label, Named, WitType};
use crate::mismatch::clip;
use crate::names::snake_case;

/// How deep a parameter's or a result's type may nest.
pub const MAX_TYPE_DEPTH: usize = 20;
/// How many types, fields and cases one function may have, once they are written out.
pub const MAX_TYPE_PARTS: usize = 4096;
/// How many bytes of names and docs one function's types may have.
pub const MAX_TYPE_TEXT_BYTES: usize = 128 << 10;
/// How many `use`s and aliases are followed in search of a type's name.
const MAX_ALIASES: usize = 64;

/// Why a function cannot be a tool.
pub(super) type Reason = String;

/// Where a type was given a name. No interface means that the world itself named it.
#[derive(Clone, Copy)]
struct Declaration<'a> {
    interface: Option<&'a str>,
    name: &'a str,
}

/// A component's types, with their names and docs.
pub(super) struct Catalog<'a> {
    types: &'a Types,
    docs: &'a Docs,
    declarations: HashMap<ComponentDefinedTypeId, Declaration<'a>>,
}

impl<'a> Catalog<'a> {
    pub fn new(types: &'a Types, docs: &'a Docs) -> Self {
        Self {
            types,
            docs,
            declarations: HashMap::new(),
        }
    }

    /// Notes the types that an import or export of the component names.
    pub fn declare(&mut self, name: &'a str, entity: ComponentEntityType) {
        let mut note = |interface, name, entity| {
            if let ComponentEntityType::Type {
                created: ComponentAnyTypeId::Defined(id),
                ..
            } = entity
            {
                self.declarations
                    .entry(id)
                    .or_insert(Declaration { interface, name });
            }
        };
        note(None, name, entity);
        if let ComponentEntityType::Instance(instance) = entity {
            for (member, item) in &self.types[instance].exports {
                note(Some(name), member, item.ty);
            }
        }
    }

    pub fn function(
        &self,
        interface: Option<&str>,
        export: &str,
        ty: &ComponentFuncType,
    ) -> Result<Function, Reason> {
        if ty.async_ {
            return Err("it is an async function, which needs a later WASI than 0.2".into());
        }
        let mut expansion = Expansion {
            catalog: self,
            parts: 0,
            text_bytes: 0,
        };
        let interface = interface
            .map(|interface| expansion.text(interface))
            .transpose()?;
        let export = expansion.text(export)?;
        let params = ty
            .params
            .iter()
            .map(|(name, ty)| Ok((expansion.text(name)?, expansion.value(ty, 0)?)));
        let params = params.collect::<Result<Vec<_>, Reason>>()?;
        distinct_keys(params.iter().map(|(name, _)| name))?;
        let result = ty
            .result
            .as_ref()
            .map(|ty| expansion.value(ty, 0))
            .transpose()?;
        Ok(Function {
            interface,
            export,
            params,
            result,
        })
    }

    /// The names of a type, from the one in use to the one that it was defined with.
    fn names(&self, id: ComponentDefinedTypeId) -> Vec<Declaration<'a>> {
        let aliases =
            std::iter::successors(Some(id), |id| self.types.peel_alias(*id)).take(MAX_ALIASES);
        aliases
            .filter_map(|id| self.declarations.get(&id).copied())
            .collect()
    }
}

/// One function's types, and how much of the limits they have used.
struct Expansion<'a> {
    catalog: &'a Catalog<'a>,
    parts: usize,
    text_bytes: usize,
}

impl Expansion<'_> {
    fn value(&mut self, ty: &ComponentValType, depth: usize) -> Result<WitType, Reason> {
        if depth >= MAX_TYPE_DEPTH {
            return Err(format!(
                "its types nest deeper than the limit of {MAX_TYPE_DEPTH} levels"
            ));
        }
        self.count_part()?;
        let id = match *ty {
            ComponentValType::Primitive(ty) => return primitive(ty),
            ComponentValType::Type(id) => id,
        };
        let catalog = self.catalog;
        let names = catalog.names(id);
        let (Some(used), Some(origin)) = (names.first(), names.last()) else {
            return self.defined(&catalog.types[id], &Value::Null, depth + 1);
        };
        let name = self.text(used.name)?;
        let versioned = origin.interface.filter(|interface| interface.contains('@'));
        let qualified = versioned
            .map(|interface| self.text(&format!("{interface}#{}", origin.name)))
            .transpose()?;
        let entries: Vec<_> = names
            .iter()
            .filter_map(|at| catalog.docs.type_entry(at.interface, at.name))
            .collect();
        let docs = self.docs(
            entries
                .iter()
                .find_map(|entry| entry.get("docs"))
                .unwrap_or(&Value::Null),
        )?;
        let member_docs = entries
            .iter()
            .find_map(|entry| entry.get("items"))
            .unwrap_or(&Value::Null);
        let ty = self.defined(&catalog.types[id], member_docs, depth + 1)?;
        Ok(WitType::Named(Box::new(Named {
            name,
            qualified,
            docs,
            ty,
        })))
    }

    fn defined(
        &mut self,
        ty: &ComponentDefinedType,
        member_docs: &Value,
        depth: usize,
    ) -> Result<WitType, Reason> {
        use ComponentDefinedType as Defined;
        Ok(match ty {
            Defined::Primitive(ty) => primitive(*ty)?,
            Defined::Record(record) => {
                let fields = record.fields.iter().map(|(name, ty)| {
                    let Label { name, docs } = self.label(name, member_docs)?;
                    Ok(Field {
                        name,
                        docs,
                        ty: self.value(ty, depth)?,
                    })
                });
                let fields = fields.collect::<Result<Vec<_>, Reason>>()?;
                distinct_keys(fields.iter().map(|field| &field.name))?;
                WitType::Record(fields)
            }
            Defined::Variant(variant) => {
                let cases = variant.cases.iter().map(|(name, case)| {
                    let Label { name, docs } = self.label(name, member_docs)?;
                    Ok(Case {
                        name,
                        docs,
                        payload: self.payload(&case.ty, depth)?,
                    })
                });
                WitType::Variant(cases.collect::<Result<_, Reason>>()?)
            }
            Defined::Enum(names) => WitType::Enum(
                names
                    .iter()
                    .map(|name| self.label(name, member_docs))
                    .collect::<Result<_, _>>()?,
            ),
            Defined::Flags(names) => WitType::Flags(
                names
                    .iter()
                    .map(|name| self.label(name, member_docs))
                    .collect::<Result<_, _>>()?,
            ),
            Defined::Tuple(tuple) => WitType::Tuple(
                tuple
                    .types
                    .iter()
                    .map(|ty| self.value(ty, depth))
                    .collect::<Result<_, _>>()?,
            ),
            Defined::List { element, .. } => WitType::List(Box::new(self.value(element, depth)?)),
            Defined::Option { ty, .. } => WitType::Option(Box::new(self.value(ty, depth)?)),
            Defined::Result { ok, err, .. } => WitType::Result {
                ok: self.payload(ok, depth)?.map(Box::new),
                err: self.payload(err, depth)?.map(Box::new),
            },
            Defined::Own(_) | Defined::Borrow(_) => return Err(no_json_form("a resource")),
            Defined::Future { .. } => return Err(no_json_form("a future")),
            Defined::Stream { .. } => return Err(no_json_form("a stream")),
            Defined::Map { .. } => {
                return Err("it uses a map, which WASI 0.2 lacks; use a list of tuples".into());
            }
            Defined::FixedLengthList { .. } => {
                return Err(
                    "it uses a list of fixed length, which WASI 0.2 lacks; use a list".into(),
                );
            }
        })
    }

    fn payload(
        &mut self,
        ty: &Option<ComponentValType>,
        depth: usize,
    ) -> Result<Option<WitType>, Reason> {
        ty.as_ref().map(|ty| self.value(ty, depth)).transpose()
    }

    fn label(&mut self, name: &str, member_docs: &Value) -> Result<Label, Reason> {
        self.count_part()?;
        Ok(Label {
            name: self.text(name)?,
            docs: self.docs(&member_docs[name])?,
        })
    }

    fn docs(&mut self, docs: &Value) -> Result<Option<String>, Reason> {
        comment(docs).map(|docs| self.text(&docs)).transpose()
    }

    fn text(&mut self, text: &str) -> Result<String, Reason> {
        self.text_bytes += text.len();
        if self.text_bytes > MAX_TYPE_TEXT_BYTES {
            let limit = MAX_TYPE_TEXT_BYTES >> 10;
            return Err(format!(
                "the names and docs of its types, written out, pass the limit of {limit} KiB"
            ));
        }
        Ok(text.to_owned())
    }

    fn count_part(&mut self) -> Result<(), Reason> {
        self.parts += 1;
        if self.parts > MAX_TYPE_PARTS {
            return Err(format!(
                "its types, written out, pass the limit of {MAX_TYPE_PARTS} parts"
            ));
        }
        Ok(())
    }
}

fn primitive(ty: PrimitiveValType) -> Result<WitType, Reason> {
    Ok(match ty {
        PrimitiveValType::Bool => WitType::Bool,
        PrimitiveValType::S8 => WitType::S8,
        PrimitiveValType::U8 => WitType::U8,
        PrimitiveValType::S16 => WitType::S16,
        PrimitiveValType::U16 => WitType::U16,
        PrimitiveValType::S32 => WitType::S32,
        PrimitiveValType::U32 => WitType::U32,
        PrimitiveValType::S64 => WitType::S64,
        PrimitiveValType::U64 => WitType::U64,
        PrimitiveValType::F32 => WitType::F32,
        PrimitiveValType::F64 => WitType::F64,
        PrimitiveValType::Char => WitType::Char,
        PrimitiveValType::String => WitType::String,
        PrimitiveValType::ErrorContext => return Err(no_json_form("an error-context")),
    })
}

fn no_json_form(what: &str) -> Reason {
    format!("it takes or returns {what}, which has no JSON form")
}

fn distinct_keys<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Reason> {
    let mut seen = HashSet::new();
    match names
        .map(|name| snake_case(name))
        .find(|key| !seen.insert(key.clone()))
    {
        Some(key) => Err(format!(
            "two of its parameters or fields would have the JSON key `{}`",
            clip(&key)
        )),
        None => Ok(()),
    }
}
