//! Writes a Rust type for each type of a WIT package that has a JSON form. Its JSON and its schema
//! are those that the host gives the same WIT type.

use std::collections::{HashMap, HashSet};

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Ident;
use wit_parser::{
    Docs, Flags, PackageId, PackageName, Record, Resolve, Type, TypeDef, TypeDefKind, TypeId,
    TypeOwner,
};

/// The longest tuple that Rust's own traits cover.
const MAX_TUPLE: usize = 12;

/// How generated code spells a type.
#[derive(Clone)]
struct Rust {
    path: TokenStream,
    has_default: bool,
}

/// The types that have a JSON form.
#[derive(Default)]
struct Known(HashMap<TypeId, Rust>);

/// A type's declaration, and the bodies of its `Wit` implementation.
#[derive(Default)]
struct Definition {
    item: TokenStream,
    has_default: bool,
    constants: TokenStream,
    schema: TokenStream,
    encode: TokenStream,
    decode: TokenStream,
}

pub fn package(resolve: &Resolve, package: PackageId) -> TokenStream {
    let (mut known, mut items) = (Known::default(), HashMap::<_, TokenStream>::new());
    let mut with_floats = HashSet::new();
    // Each type comes after those that it uses.
    for (id, ty) in resolve.types.iter() {
        let is_float =
            |member: Type| matches!(member, Type::F32 | Type::F64) || with_floats.contains(&member);
        let is_ordered = !members(&ty.kind).into_iter().any(is_float);
        with_floats.extend((!is_ordered).then_some(Type::Id(id)));
        let (Some(wit_name), TypeOwner::Interface(owner)) = (&ty.name, ty.owner) else {
            known
                .0
                .extend(known.anonymous(&ty.kind).map(|rust| (id, rust)));
            continue;
        };
        let interface = &resolve.interfaces[owner];
        let (Some(module), Some(home)) = (&interface.name, interface.package) else {
            continue;
        };
        let home = &resolve.packages[home].name;
        let title = format!("{}#{wit_name}", home.interface_id(module));
        let name = camel(wit_name);
        let Some((item, has_default)) = known.named(&name, &title, ty, is_ordered) else {
            continue;
        };
        items.entry(owner).or_default().extend(item);
        let home = package_module(home);
        let module = snake(module);
        known.0.insert(
            id,
            Rust {
                path: quote!(super::super::#home::#module::#name),
                has_default,
            },
        );
    }
    let package = &resolve.packages[package];
    let modules = package.interfaces.iter().filter_map(|(name, id)| {
        let name = snake(name);
        let items = items.get(id)?;
        let docs = documented(&resolve.interfaces[*id].docs);
        Some(quote!(#docs pub mod #name { #items }))
    });
    let name = package_module(&package.name);
    let docs = documented(&package.docs);
    quote!(#docs pub mod #name { #(#modules)* })
}

fn members(kind: &TypeDefKind) -> Vec<Type> {
    match kind {
        TypeDefKind::Type(ty) | TypeDefKind::List(ty) | TypeDefKind::Option(ty) => vec![*ty],
        TypeDefKind::Result(result) => result.ok.into_iter().chain(result.err).collect(),
        TypeDefKind::Tuple(tuple) => tuple.types.clone(),
        TypeDefKind::Record(record) => record.fields.iter().map(|field| field.ty).collect(),
        TypeDefKind::Variant(variant) => variant.cases.iter().filter_map(|case| case.ty).collect(),
        _ => Vec::new(),
    }
}

impl Known {
    fn get(&self, ty: &Type) -> Option<Rust> {
        let path = match ty {
            Type::Bool => quote!(bool),
            Type::U8 => quote!(u8),
            Type::U16 => quote!(u16),
            Type::U32 => quote!(u32),
            Type::U64 => quote!(u64),
            Type::S8 => quote!(i8),
            Type::S16 => quote!(i16),
            Type::S32 => quote!(i32),
            Type::S64 => quote!(i64),
            Type::F32 => quote!(f32),
            Type::F64 => quote!(f64),
            Type::Char => quote!(char),
            Type::String => quote!(::std::string::String),
            Type::ErrorContext => return None,
            Type::Id(id) => return self.0.get(id).cloned(),
        };
        Some(Rust {
            path,
            has_default: true,
        })
    }

    fn path(&self, ty: &Type) -> Option<TokenStream> {
        Some(self.get(ty)?.path)
    }

    fn anonymous(&self, kind: &TypeDefKind) -> Option<Rust> {
        let (path, has_default) = match kind {
            TypeDefKind::Type(ty) => return self.get(ty),
            TypeDefKind::List(item) => (
                self.path(item).map(|item| quote!(::std::vec::Vec<#item>))?,
                true,
            ),
            TypeDefKind::Option(some) => (
                self.path(some)
                    .map(|some| quote!(::core::option::Option<#some>))?,
                true,
            ),
            TypeDefKind::Result(result) => {
                let side =
                    |ty: &Option<Type>| ty.as_ref().map_or(Some(quote!(())), |ty| self.path(ty));
                let ok = side(&result.ok)?;
                let err = side(&result.err)?;
                (quote!(::core::result::Result<#ok, #err>), false)
            }
            TypeDefKind::Tuple(tuple) if tuple.types.len() <= MAX_TUPLE => {
                let members: Vec<_> = tuple
                    .types
                    .iter()
                    .map(|ty| self.get(ty))
                    .collect::<Option<_>>()?;
                let paths = members.iter().map(|member| &member.path);
                (
                    quote!((#(#paths,)*)),
                    members.iter().all(|member| member.has_default),
                )
            }
            _ => return None,
        };
        Some(Rust { path, has_default })
    }

    /// The items that define a named type, and whether the type has a default.
    fn named(
        &self,
        name: &Ident,
        title: &str,
        ty: &TypeDef,
        is_ordered: bool,
    ) -> Option<(TokenStream, bool)> {
        let attribute = documented(&ty.docs);
        let docs = text(&ty.docs);
        let Definition {
            item,
            has_default,
            constants,
            schema,
            encode,
            decode,
        } = match &ty.kind {
            // This is another name for a type that already has one, as WIT's `use` makes.
            TypeDefKind::Type(other @ Type::Id(_)) => {
                let Rust { path, has_default } = self.get(other)?;
                return Some((quote!(#attribute pub type #name = #path;), has_default));
            }
            TypeDefKind::Record(record) => self.record(name, record)?,
            TypeDefKind::Variant(variant) => self.variant(
                name,
                variant
                    .cases
                    .iter()
                    .map(|case| (&case.name, &case.docs, case.ty)),
            )?,
            TypeDefKind::Enum(names) => self.variant(
                name,
                names
                    .cases
                    .iter()
                    .map(|case| (&case.name, &case.docs, None)),
            )?,
            TypeDefKind::Flags(names) => flags(name, names),
            other => wrapper(name, self.anonymous(other)?),
        };
        let default = has_default.then(|| quote!(Default));
        let order = is_ordered.then(|| quote!(Eq, Hash, Ord,));
        let items = quote! {
            #attribute
            #[derive(Clone, Debug, PartialEq, PartialOrd, #order #default)]
            #item

            const _: () = {
                use ::toolcell_sdk::glue::published::{self as glue, Value, Wit, serde};
                use ::toolcell_sdk::schemars;
                use ::core::result::Result;

                impl Wit for self::#name {
                    #constants
                    fn schema(_output: bool) -> Value { glue::named(#title, #docs, #schema) }
                    fn encode(&self) -> Value { #encode }
                    fn decode(json: Value) -> glue::Decoded<Self> { #decode }
                }

                impl serde::Serialize for self::#name {
                    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                        serde::Serialize::serialize(&Wit::encode(self), serializer)
                    }
                }

                impl<'de> serde::Deserialize<'de> for self::#name {
                    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                        glue::deserialize(deserializer)
                    }
                }

                impl schemars::JsonSchema for self::#name {
                    fn inline_schema() -> bool { true }
                    fn schema_name() -> ::std::borrow::Cow<'static, str> { #title.into() }
                    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                        let schema = <Self as Wit>::schema(generator.contract().is_serialize());
                        ::core::convert::TryInto::try_into(schema).unwrap_or_default()
                    }
                }
            };
        };
        Some((items, has_default))
    }

    fn record(&self, name: &Ident, Record { fields }: &Record) -> Option<Definition> {
        let members: Vec<_> = fields
            .iter()
            .map(|field| self.get(&field.ty))
            .collect::<Option<_>>()?;
        let types: Vec<_> = members.iter().map(|member| &member.path).collect();
        let names: Vec<_> = fields.iter().map(|field| snake(&field.name)).collect();
        let keys: Vec<_> = fields.iter().map(|field| key(&field.name)).collect();
        let attributes = fields.iter().map(|field| documented(&field.docs));
        let docs = fields.iter().map(|field| text(&field.docs));
        Some(Definition {
            item: quote!(pub struct #name { #(#attributes pub #names: #types,)* }),
            has_default: members.iter().all(|member| member.has_default),
            schema: quote!(glue::record_schema(&[
                #((#keys, <#types as Wit>::IS_OPTION, glue::described(#docs, <#types as Wit>::schema(_output)))),*
            ])),
            encode: quote!([#((#keys, Wit::encode(&self.#names))),*].into_iter().collect()),
            decode: quote! {
                let mut members = glue::Members::of(json, &[#(#keys),*])?;
                Result::Ok(Self { #(#names: members.take(#keys)?),* })
            },
            ..Definition::default()
        })
    }

    fn variant<'a>(
        &self,
        name: &Ident,
        cases: impl Iterator<Item = (&'a String, &'a Docs, Option<Type>)>,
    ) -> Option<Definition> {
        let [mut declared, mut bare, mut loaded, mut encoded, mut decoded] =
            [const { Vec::new() }; 5];
        for (tag, docs, payload) in cases {
            let case = camel(tag);
            let attribute = documented(docs);
            let docs = text(docs);
            if let Some(payload) = payload {
                let ty = self.path(&payload)?;
                declared.push(quote!(#attribute #case(#ty)));
                loaded.push(
                    quote!(glue::case_schema(#tag, glue::described(#docs, <#ty as Wit>::schema(_output)))),
                );
                encoded.push(quote!(Self::#case(payload) => glue::tagged(#tag, payload)));
                decoded.push(
                    quote!((#tag, ::core::option::Option::Some(json)) => Wit::decode(json).map(Self::#case)),
                );
            } else {
                declared.push(quote!(#attribute #case));
                bare.push(quote!((#tag, #docs)));
                encoded.push(quote!(Self::#case => #tag.into()));
                decoded
                    .push(quote!((#tag, ::core::option::Option::None) => Result::Ok(Self::#case)));
            }
        }
        let derives = loaded.is_empty().then(|| quote!(#[derive(Copy)]));
        let wanted = format!("a case of {name}");
        Some(Definition {
            item: quote!(#derives pub enum #name { #(#declared),* }),
            schema: quote!(glue::variant_schema(&[#(#bare),*], &[#(#loaded),*])),
            encode: quote!(match self { #(#encoded),* }),
            decode: quote! {
                let (tag, payload) = glue::case(json);
                match (tag.as_str(), payload) { #(#decoded,)* _ => glue::expected(#wanted) }
            },
            ..Definition::default()
        })
    }
}

fn flags(name: &Ident, Flags { flags }: &Flags) -> Definition {
    let tags: Vec<_> = flags.iter().map(|flag| &flag.name).collect();
    let names: Vec<_> = flags.iter().map(|flag| snake(&flag.name)).collect();
    let attributes = flags.iter().map(|flag| documented(&flag.docs));
    let docs = flags.iter().map(|flag| text(&flag.docs));
    Definition {
        item: quote!(#[derive(Copy)] pub struct #name { #(#attributes pub #names: bool,)* }),
        has_default: true,
        schema: quote!(glue::flags_schema(&[#((#tags, #docs)),*])),
        encode: quote!([#(self.#names.then_some(#tags)),*].into_iter().flatten().collect()),
        decode: quote! {
            let set = glue::flags(json, &[#(#tags),*])?;
            Result::Ok(Self { #(#names: set.iter().any(|flag| flag == #tags)),* })
        },
        ..Definition::default()
    }
}

/// Defines a named list, tuple or primitive as a newtype. A Rust alias would have serde's JSON
/// form, and no name in a schema.
fn wrapper(name: &Ident, Rust { path, has_default }: Rust) -> Definition {
    let byte = (path.to_string() == "u8").then(|| {
        quote!(
            const BYTE: ::core::option::Option<glue::Byte<Self>> =
                ::core::option::Option::Some((|byte| byte.0, Self));
        )
    });
    Definition {
        item: quote!(pub struct #name(pub #path);),
        has_default,
        constants: quote!(const IS_OPTION: bool = <#path as Wit>::IS_OPTION; #byte),
        schema: quote!(<#path as Wit>::schema(_output)),
        encode: quote!(Wit::encode(&self.0)),
        decode: quote!(Wit::decode(json).map(Self)),
    }
}

fn text(docs: &Docs) -> &str {
    docs.contents.as_deref().unwrap_or_default().trim()
}

/// The doc attribute for a WIT comment. It is hidden from doctests, so that code in a stranger's
/// comment never runs.
fn documented(docs: &Docs) -> TokenStream {
    let docs = docs.contents.iter();
    quote!(#(#[cfg_attr(not(doctest), doc = #docs)])*)
}

fn package_module(name: &PackageName) -> Ident {
    snake(&format!("{}-{}", name.namespace, name.name))
}

fn key(name: &str) -> String {
    name.to_ascii_lowercase().replace('-', "_")
}

fn snake(name: &str) -> Ident {
    identifier(&key(name))
}

fn camel(name: &str) -> Ident {
    let words = name.split('-').filter_map(|word| word.split_at_checked(1));
    identifier(
        &words
            .map(|(first, rest)| first.to_ascii_uppercase() + &rest.to_ascii_lowercase())
            .collect::<String>(),
    )
}

fn identifier(name: &str) -> Ident {
    match name {
        "self" | "Self" | "super" | "crate" => Ident::new(&format!("{name}_"), Span::call_site()),
        _ => Ident::new_raw(name, Span::call_site()),
    }
}
