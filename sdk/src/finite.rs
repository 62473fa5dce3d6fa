//! Finds a NaN or an infinity in a value before it is written as JSON.
//!
//! JSON has neither, and `serde_json` would silently write `null` in its place.

use std::collections::BTreeSet;

use serde::ser::{self, Serialize, Serializer};
use serde_json::Error;

use crate::bail;

/// Fails if `value` holds a float that is not finite.
pub(crate) fn require(value: &(impl Serialize + ?Sized)) -> crate::Result<()> {
    require_in(value, |_| true)
}

/// As [`require`], but only for the outermost fields that `counts` picks by name.
pub(crate) fn require_in(
    value: &(impl Serialize + ?Sized),
    counts: impl Fn(&str) -> bool,
) -> crate::Result<()> {
    let mut search = Search::default();
    value.serialize(&mut search)?;
    match search
        .found
        .iter()
        .find(|path| counts(path.first().copied().unwrap_or_default()))
    {
        None => Ok(()),
        Some(path) if path.is_empty() => {
            bail!("a number is NaN or infinite, which JSON cannot hold")
        }
        Some(path) => bail!(
            "a number in `{}` is NaN or infinite, which JSON cannot hold",
            path.join(".")
        ),
    }
}

/// A serializer that writes nothing.
#[derive(Default)]
struct Search {
    /// The names of the fields that lead to the present value.
    path: Vec<&'static str>,
    found: BTreeSet<Vec<&'static str>>,
}

type Done = Result<(), Error>;
type Name = &'static str;

macro_rules! pass_over {
    ($($method:ident($($type:ty),*))*) => {$(
        fn $method(self $(, _: $type)*) -> Done {
            Ok(())
        }
    )*};
}

macro_rules! enter {
    ($($method:ident($($type:ty),*) -> $associated:ident)*) => {$(
        type $associated = Self;

        fn $method(self $(, _: $type)*) -> Result<Self, Error> {
            Ok(self)
        }
    )*};
}

impl Serializer for &mut Search {
    type Ok = ();
    type Error = Error;

    pass_over! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    enter! {
        serialize_seq(Option<usize>) -> SerializeSeq
        serialize_tuple(usize) -> SerializeTuple
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant
        serialize_map(Option<usize>) -> SerializeMap
        serialize_struct(Name, usize) -> SerializeStruct
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant
    }

    fn serialize_f32(self, number: f32) -> Done {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Done {
        if !number.is_finite() {
            self.found.insert(self.path.clone());
        }
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Done {
        value.serialize(self)
    }
}

macro_rules! search_items {
    ($($compound:ident: $($method:ident)*;)*) => {$(
        impl ser::$compound for &mut Search {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                value.serialize(&mut **self)
            })*

            pass_over!(end());
        }
    )*};
}

search_items! {
    SerializeSeq: serialize_element;
    SerializeTuple: serialize_element;
    SerializeTupleStruct: serialize_field;
    SerializeTupleVariant: serialize_field;
    SerializeMap: serialize_key serialize_value;
}

macro_rules! search_fields {
    ($($compound:ident)*) => {$(
        impl ser::$compound for &mut Search {
            type Ok = ();
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Done {
                self.path.push(name);
                value.serialize(&mut **self)?;
                self.path.pop();
                Ok(())
            }

            pass_over!(end());
        }
    )*};
}

search_fields!(SerializeStruct SerializeStructVariant);
