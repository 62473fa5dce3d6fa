//! Finds attributes by the last segment of their path, so that `#[toolcell_sdk::requires]` counts
//! as `#[requires]`.

use syn::{Attribute, Expr, Result};

pub fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute
        .path()
        .segments
        .last()
        .is_some_and(|segment| segment.ident == name)
}

pub fn take_attributes(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attributes
        .extract_if(.., |attribute| is_named(attribute, name))
        .collect()
}

/// Takes out `#[name(VALUE)]`, and gives its value.
pub fn take_value(attributes: &mut Vec<Attribute>, name: &str) -> Result<Option<Expr>> {
    let taken = take_attributes(attributes, name);
    taken.last().map(Attribute::parse_args).transpose()
}
