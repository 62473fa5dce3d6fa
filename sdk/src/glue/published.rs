//! The JSON form of WIT types, and their schemas, exactly as the host gives them to a plain component.

use base64::prelude::{BASE64_STANDARD, Engine as _};
pub use serde;
pub use serde_json::Value;
use serde_json::{Map, json};

/// A value, or what is wrong with its JSON.
pub type Decoded<T> = Result<T, String>;

/// How a type that is a `u8` under some name turns into one, and back.
pub type Byte<T> = (fn(&T) -> u8, fn(u8) -> T);

pub trait Wit: Sized {
    const IS_OPTION: bool = false;
    const BYTE: Option<Byte<Self>> = None;

    /// The type's schema. Only that of an `output` allows a float that is not finite.
    fn schema(output: bool) -> Value;
    fn encode(&self) -> Value;
    fn decode(json: Value) -> Decoded<Self>;
}

pub fn expected<T>(what: &str) -> Decoded<T> {
    Err(format!("expected {what}"))
}

macro_rules! scalars {
    ($($type:ty: $schema:tt;)*) => {$(
        impl Wit for $type {
            fn schema(_: bool) -> Value {
                json!($schema)
            }

            fn encode(&self) -> Value {
                json!(self)
            }

            fn decode(json: Value) -> Decoded<Self> {
                serde_json::from_value(json).map_err(|error| error.to_string())
            }
        }
    )*};
}

scalars! {
    bool: {"type": "boolean"};
    char: {"type": "string", "minLength": 1, "maxLength": 1};
    String: {"type": "string"};
}

macro_rules! integers {
    ($($type:ty $(: $byte:expr)?),*) => {$(
        impl Wit for $type {
            $(const BYTE: Option<Byte<Self>> = Some($byte);)?

            fn schema(_: bool) -> Value {
                json!({"type": "integer", "minimum": Self::MIN, "maximum": Self::MAX})
            }

            fn encode(&self) -> Value {
                (*self).into()
            }

            fn decode(json: Value) -> Decoded<Self> {
                let fitting = integer(&json).and_then(|exact| exact.try_into().ok());
                fitting.ok_or_else(|| format!("expected an integer from {} to {}", Self::MIN, Self::MAX))
            }
        }
    )*};
}

integers!(u8: (|byte| *byte, |byte| byte), i8, u16, i16, u32, i32, u64, i64);

fn integer(json: &Value) -> Option<i128> {
    let is_exact =
        |float: &f64| float.fract() == 0.0 && float.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    match json {
        Value::Number(number) => number
            .as_i128()
            .or_else(|| Some(number.as_f64().filter(is_exact)? as i128)),
        other => other.as_str()?.parse().ok(),
    }
}

impl Wit for f64 {
    fn schema(output: bool) -> Value {
        let non_finite = json!({"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]});
        if output {
            json!({"anyOf": [{"type": "number"}, non_finite]})
        } else {
            json!({"type": "number"})
        }
    }

    fn encode(&self) -> Value {
        match *self {
            Self::INFINITY => "Infinity".into(),
            Self::NEG_INFINITY => "-Infinity".into(),
            number if number.is_nan() => "NaN".into(),
            number => number.into(),
        }
    }

    fn decode(json: Value) -> Decoded<Self> {
        match json.as_str() {
            Some("NaN") => Ok(Self::NAN),
            Some("Infinity") => Ok(Self::INFINITY),
            Some("-Infinity") => Ok(Self::NEG_INFINITY),
            _ => json.as_f64().map_or_else(|| expected("a number"), Ok),
        }
    }
}

impl Wit for f32 {
    fn schema(output: bool) -> Value {
        f64::schema(output)
    }

    /// Widens the float by way of its shortest digits, so that 0.1 stays 0.1.
    fn encode(&self) -> Value {
        let shortest = self
            .to_string()
            .parse()
            .ok()
            .filter(|wide: &f64| *wide as f32 == *self);
        shortest.unwrap_or(f64::from(*self)).encode()
    }

    fn decode(json: Value) -> Decoded<Self> {
        match f64::decode(json)? {
            wide if wide.is_finite() && (wide as f32).is_infinite() => {
                expected("a number that fits an f32")
            }
            wide => Ok(wide as f32),
        }
    }
}

/// The side of a `result` that has no payload.
impl Wit for () {
    fn schema(_: bool) -> Value {
        json!({"type": "null"})
    }

    fn encode(&self) -> Value {
        Value::Null
    }

    fn decode(json: Value) -> Decoded<Self> {
        json.as_null().map_or_else(|| expected("null"), Ok)
    }
}

impl<T: Wit> Wit for Vec<T> {
    fn schema(output: bool) -> Value {
        match T::BYTE {
            Some(_) => {
                json!({"type": "string", "contentEncoding": "base64", "description": "Bytes, in base64."})
            }
            None => json!({"type": "array", "items": T::schema(output)}),
        }
    }

    fn encode(&self) -> Value {
        match T::BYTE {
            Some((to_byte, _)) => BASE64_STANDARD
                .encode(Vec::from_iter(self.iter().map(to_byte)))
                .into(),
            None => self.iter().map(T::encode).collect(),
        }
    }

    fn decode(json: Value) -> Decoded<Self> {
        match (T::BYTE, json) {
            (Some((_, from_byte)), json) => {
                match json.as_str().map(|text| BASE64_STANDARD.decode(text)) {
                    Some(Ok(bytes)) => Ok(bytes.into_iter().map(from_byte).collect()),
                    _ => expected("bytes as a padded base64 string"),
                }
            }
            (None, Value::Array(items)) => items.into_iter().map(T::decode).collect(),
            (None, _) => expected("an array"),
        }
    }
}

impl<T: Wit> Wit for Option<T> {
    const IS_OPTION: bool = true;

    fn schema(output: bool) -> Value {
        let mut some = if T::IS_OPTION {
            case_schema("some", T::schema(output))
        } else {
            T::schema(output)
        };
        let is_named = some.get("title").is_some();
        match some.get_mut("anyOf") {
            Some(Value::Array(branches)) if !is_named => branches.push(<()>::schema(output)),
            _ => some = json!({"anyOf": [some, <()>::schema(output)]}),
        }
        some
    }

    fn encode(&self) -> Value {
        match self {
            Some(some) if T::IS_OPTION => tagged("some", some),
            Some(some) => some.encode(),
            None => Value::Null,
        }
    }

    fn decode(json: Value) -> Decoded<Self> {
        match json {
            Value::Null => Ok(None),
            json if !T::IS_OPTION => T::decode(json).map(Some),
            json => match case(json) {
                (tag, Some(some)) if tag == "some" => T::decode(some).map(Some),
                _ => expected(r#"null or {"some": …}"#),
            },
        }
    }
}

impl<T: Wit, E: Wit> Wit for Result<T, E> {
    fn schema(output: bool) -> Value {
        json!({"anyOf": [case_schema("ok", T::schema(output)), case_schema("err", E::schema(output))]})
    }

    fn encode(&self) -> Value {
        self.as_ref()
            .map_or_else(|err| tagged("err", err), |ok| tagged("ok", ok))
    }

    fn decode(json: Value) -> Decoded<Self> {
        match case(json) {
            (tag, Some(ok)) if tag == "ok" => T::decode(ok).map(Ok),
            (tag, Some(err)) if tag == "err" => E::decode(err).map(Err),
            _ => expected(r#"{"ok": …} or {"err": …}"#),
        }
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        tuples!(@ $first $($rest)*);
        tuples!($($rest)*);
    };
    (@ $($member:ident)*) => {
        #[expect(non_snake_case, reason = "each value is named after its type")]
        impl<$($member: Wit),*> Wit for ($($member,)*) {
            fn schema(output: bool) -> Value {
                tuple_schema(vec![$($member::schema(output)),*])
            }

            fn encode(&self) -> Value {
                let ($($member,)*) = self;
                vec![$($member.encode()),*].into()
            }

            fn decode(json: Value) -> Decoded<Self> {
                let Value::Array(items) = json else { return expected("an array") };
                let Ok([$($member),*]) = <[Value; [$(stringify!($member)),*].len()]>::try_from(items) else {
                    return expected("one item for each member of the tuple");
                };
                Ok(($(Wit::decode($member)?,)*))
            }
        }
    };
}

tuples!(A B C D E F G H I J K L);

fn tuple_schema(members: Vec<Value>) -> Value {
    let mut array = json!({"type": "array", "minItems": members.len(), "maxItems": members.len()});
    if members.iter().all(|member| *member == members[0]) {
        array["items"] = members[0].clone();
    } else {
        array["prefixItems"] = members.into();
        array["items"] = json!({});
    }
    array
}

pub fn named(name: &str, docs: &str, schema: Value) -> Value {
    let mut schema = described(docs, schema);
    schema["title"] = name.into();
    schema
}

pub fn described(docs: &str, mut schema: Value) -> Value {
    if !docs.is_empty() {
        let own = schema["description"].as_str().map(|own| format!("\n{own}"));
        schema["description"] = format!("{docs}{}", own.unwrap_or_default()).into();
    }
    schema
}

/// A record's schema, from each member's key, whether it may be left out, and its schema.
pub fn record_schema(members: &[(&str, bool, Value)]) -> Value {
    let properties: Value = members
        .iter()
        .map(|(key, _, schema)| (*key, schema.clone()))
        .collect();
    let required: Vec<_> = members
        .iter()
        .filter(|(_, optional, _)| !optional)
        .map(|(key, ..)| *key)
        .collect();
    let mut object =
        json!({"type": "object", "properties": properties, "additionalProperties": false});
    if !required.is_empty() {
        object["required"] = required.into();
    }
    object
}

pub fn case_schema(tag: &str, payload: Value) -> Value {
    record_schema(&[(tag, false, payload)])
}

/// A variant's schema, from the name and docs of each case with no payload, and the schemas of the
/// other cases.
pub fn variant_schema(bare: &[(&str, &str)], loaded: &[Value]) -> Value {
    let documented = bare.iter().filter(|(_, docs)| !docs.is_empty());
    let docs: Vec<_> = documented
        .map(|(name, docs)| format!("{name}: {docs}"))
        .collect();
    let names: Vec<_> = bare.iter().map(|(name, _)| name).collect();
    let names = described(&docs.join("\n"), json!({"type": "string", "enum": names}));
    let branches: Vec<_> = (!bare.is_empty())
        .then_some(&names)
        .into_iter()
        .chain(loaded)
        .collect();
    if let [only] = branches[..] {
        only.clone()
    } else {
        json!({"anyOf": branches})
    }
}

pub fn flags_schema(flags: &[(&str, &str)]) -> Value {
    json!({"type": "array", "items": variant_schema(flags, &[])})
}

pub fn tagged(tag: &str, payload: &impl Wit) -> Value {
    json!({tag: payload.encode()})
}

/// The name and payload in `"case"` or `{"case": payload}`. Any other JSON has the empty name.
pub fn case(json: Value) -> (String, Option<Value>) {
    match json {
        Value::String(name) => (name, None),
        Value::Object(object) if object.len() == 1 => object
            .into_iter()
            .map(|(name, payload)| (name, Some(payload)))
            .next()
            .unwrap_or_default(),
        _ => Default::default(),
    }
}

/// The names in `json`, each of which is `known`.
pub fn flags(json: Value, known: &[&str]) -> Decoded<Vec<String>> {
    let names = Vec::<String>::decode(json)?;
    if names.iter().all(|name| known.contains(&name.as_str())) {
        return Ok(names);
    }
    expected(&format!("flags among {}", known.join(", ")))
}

/// The members of a record that are still to be decoded.
pub struct Members(Map<String, Value>);

impl Members {
    pub fn of(json: Value, known: &[&str]) -> Decoded<Self> {
        let Value::Object(members) = json else {
            return expected("an object");
        };
        match members.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(format!("there is no member named {key:?}")),
            None => Ok(Self(members)),
        }
    }

    pub fn take<T: Wit>(&mut self, key: &str) -> Decoded<T> {
        let json = self.0.remove(key).or(T::IS_OPTION.then_some(Value::Null));
        T::decode(json.ok_or_else(|| format!("{key} is required"))?)
            .map_err(|error| format!("{key}: {error}"))
    }
}

pub fn deserialize<'de, T: Wit, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    use serde::Deserialize;
    // Asking for an option is what lets an argument or a field be left out.
    let json = if T::IS_OPTION {
        Option::<Value>::deserialize(deserializer)?.unwrap_or_default()
    } else {
        Value::deserialize(deserializer)?
    };
    T::decode(json).map_err(serde::de::Error::custom)
}
