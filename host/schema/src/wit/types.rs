//! WIT types and values, free of any engine. Names keep their WIT spelling.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A WIT value type, with every type that it refers to written out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WitType {
    Bool,
    S8,
    U8,
    S16,
    U16,
    S32,
    U32,
    S64,
    U64,
    F32,
    F64,
    Char,
    String,
    List(Box<WitType>),
    Record(Vec<Field>),
    Tuple(Vec<WitType>),
    Variant(Vec<Case>),
    Enum(Vec<Label>),
    Option(Box<WitType>),
    Result {
        ok: Option<Box<WitType>>,
        err: Option<Box<WitType>>,
    },
    Flags(Vec<Label>),
    Named(Box<Named>),
}

/// A type that was declared with a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    /// Where a versioned package defines it, as in `acme:shop/orders@1.0.0#order`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qualified: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub docs: Option<String>,
    pub ty: WitType,
}

/// A member of a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub docs: Option<String>,
    pub ty: WitType,
}

/// A case of a variant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub docs: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<WitType>,
}

/// A case of an enum, or a flag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub docs: Option<String>,
}

/// A WIT value, shaped like the engine's own. A record's fields are in declared order.
#[derive(Clone, Debug, PartialEq)]
pub enum WitValue {
    Bool(bool),
    S8(i8),
    U8(u8),
    S16(i16),
    U16(u16),
    S32(i32),
    U32(u32),
    S64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
    Char(char),
    String(String),
    /// A `list<u8>`.
    Bytes(Vec<u8>),
    List(Vec<WitValue>),
    Record(Vec<(String, WitValue)>),
    Tuple(Vec<WitValue>),
    Variant(String, Option<Box<WitValue>>),
    Enum(String),
    Option(Option<Box<WitValue>>),
    Result(Result<Option<Box<WitValue>>, Option<Box<WitValue>>>),
    Flags(Vec<String>),
}

impl WitType {
    /// The type behind its name.
    pub fn unnamed(&self) -> &Self {
        match self {
            Self::Named(named) => named.ty.unnamed(),
            ty => ty,
        }
    }

    pub(super) fn is_option(&self) -> bool {
        matches!(self.unnamed(), Self::Option(_))
    }

    pub(super) fn is_byte(&self) -> bool {
        matches!(self.unnamed(), Self::U8)
    }

    /// The least and the greatest value of an integer type.
    pub(super) fn bounds(&self) -> Option<(i64, u64)> {
        let signed = |bits: u32| (i64::MIN >> (64 - bits), u64::MAX >> (65 - bits));
        let unsigned = |bits: u32| (0, u64::MAX >> (64 - bits));
        Some(match self {
            Self::S8 => signed(8),
            Self::U8 => unsigned(8),
            Self::S16 => signed(16),
            Self::U16 => unsigned(16),
            Self::S32 => signed(32),
            Self::U32 => unsigned(32),
            Self::S64 => signed(64),
            Self::U64 => unsigned(64),
            _ => return None,
        })
    }

    pub(super) fn contains_list(&self) -> bool {
        match self {
            Self::List(_) => true,
            Self::Record(fields) => fields.iter().any(|field| field.ty.contains_list()),
            Self::Tuple(members) => members.iter().any(Self::contains_list),
            Self::Variant(cases) => cases
                .iter()
                .flat_map(|case| &case.payload)
                .any(Self::contains_list),
            Self::Option(some) => some.contains_list(),
            Self::Result { ok, err } => ok.iter().chain(err).any(|ty| ty.contains_list()),
            Self::Named(named) => named.ty.contains_list(),
            _ => false,
        }
    }
}

/// The type as a signature would spell it.
impl fmt::Display for WitType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Tuple(members) => {
                write!(
                    f,
                    "tuple<{}>",
                    members
                        .iter()
                        .map(Self::to_string)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
            Self::Option(some) => write!(f, "option<{some}>"),
            Self::Result {
                ok: Some(ok),
                err: Some(err),
            } => write!(f, "result<{ok}, {err}>"),
            Self::Result {
                ok: Some(ok),
                err: None,
            } => write!(f, "result<{ok}>"),
            Self::Result {
                ok: None,
                err: Some(err),
            } => write!(f, "result<_, {err}>"),
            Self::Result {
                ok: None,
                err: None,
            } => f.write_str("result"),
            Self::Record(_) => f.write_str("record"),
            Self::Variant(_) => f.write_str("variant"),
            Self::Enum(_) => f.write_str("enum"),
            Self::Flags(_) => f.write_str("flags"),
            Self::Named(named) => f.write_str(&named.name),
            primitive => primitive.serialize(f),
        }
    }
}
