//! How one operation's arguments become its request.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Plan {
    pub method: String,
    /// The URL, with its arguments in braces as the tool's need has them.
    pub url: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub accept: String,
    /// The argument that asks for a later part of a long answer, if the request can be repeated.
    pub part_argument: Option<String>,
}

/// A parameter of the query or the headers.
#[derive(Deserialize)]
pub struct Parameter {
    pub argument: String,
    pub name: String,
    /// `query`, `header` or `cookie`.
    pub place: String,
    pub style: Style,
}

#[derive(Deserialize)]
pub struct Body {
    pub media_type: String,
    /// `json`, `form`, `multipart` or `text`.
    pub encoding: String,
    /// The styles of a form's fields, where the description gives them.
    pub styles: BTreeMap<String, Style>,
}

/// How a list or an object is written.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    /// `a=1&a=2`. An object's members become parameters of their own.
    Repeated,
    /// `a=1,2`, with this between the items.
    Joined(String),
    /// As `Joined` with commas, but an object is `k=v,l=w`.
    Assigned,
    /// `a[k]=v&a[list][0]=w`
    Bracketed,
    Json,
}
