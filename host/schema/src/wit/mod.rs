//! Makes tools of a plain component's exported functions, and converts between WIT values and JSON.
//!
//! A plain component is one that does not export the `toolcell:plugin` contract. Start with
//! [`inspect()`], which reads its types and gives a [`Function`] for each tool. A function that
//! cannot be a tool is withheld with a reason, and the others stay.

mod binary;
mod docs;
mod expand;
mod from_json;
mod function;
mod inspect;
mod json_schema;
mod published;
mod to_json;
mod types;

pub use binary::{check_header, custom_section};
pub use docs::{MAX_DESCRIPTION_BYTES, MAX_DOCS_SECTION_BYTES};
pub use expand::{MAX_TYPE_DEPTH, MAX_TYPE_PARTS, MAX_TYPE_TEXT_BYTES};
pub use function::Function;
pub use inspect::{
    Component, MAX_FUNCTIONS, MAX_TOOLS, MAX_TOTAL_SCHEMA_BYTES, PlainTool, Withheld, inspect,
};
pub(crate) use published::is_float_result;
pub use published::{PublishedTypes, published_types};
pub use types::{Case, Field, Label, Named, WitType, WitValue};
