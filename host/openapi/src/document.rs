//! A description as JSON: its operations, and the references within it.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolcell_core::{Error, json, text};
use toolcell_schema::names;

/// GitHub's description has 13 MB.
pub const MAX_BYTES: u64 = 64 << 20;
const MAX_VALUES: usize = 5_000_000;
const MAX_REFERENCE_CHAIN: usize = 32;
const METHODS: [&str; 8] = [
    "get", "put", "post", "delete", "options", "head", "patch", "trace",
];

pub struct Document {
    pub(crate) root: Value,
    /// Whether it is Swagger 2, which has its own places for bodies, servers and schemes.
    pub(crate) is_swagger: bool,
}

pub struct Operation<'a> {
    /// In upper case.
    pub method: String,
    pub path: &'a str,
    /// What all the path's operations share.
    pub shared: &'a Value,
    pub own: &'a Value,
}

/// The items of a list, or none if it is not one.
pub fn items(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The members of an object, or none if it is not one.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The string, or an empty one if it is not a string.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Document {
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let root = json::parse(text::without_bom(text).as_bytes(), MAX_VALUES);
        Self::new(root.map_err(|error| Error::new(format!("it is not JSON: {error}")))?)
    }

    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        let options = serde_saphyr::options! {
            // `no` and `on` are words in the YAML that OpenAPI asks for.
            strict_booleans: true,
            with_snippet: false,
            budget: serde_saphyr::budget! { max_events: 2 * MAX_VALUES, max_nodes: MAX_VALUES },
        };
        let root = serde_saphyr::from_str_with_options(text::without_bom(text), options);
        Self::new(root.map_err(|error| {
            Error::new(format!(
                "it is not YAML: {}",
                text::one_line(&error.to_string())
            ))
        })?)
    }

    fn new(root: Value) -> Result<Self, Error> {
        // Without quotes, YAML makes a number of the version.
        let version = |key: &str| root[key].to_string().trim_matches('"').to_owned();
        let is_swagger = version("swagger").starts_with('2');
        if !is_swagger && !version("openapi").starts_with('3') {
            return Err(Error::new(
                "it is not a description in OpenAPI 3 or Swagger 2, which has the key `openapi` or `swagger`",
            ));
        }
        Ok(Self { root, is_swagger })
    }

    /// What a `$ref` points to.
    pub(crate) fn target(&self, reference: &str) -> Result<&Value, Error> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return Err(Error::new(format!(
                "it refers to {reference:?}, and no reference is fetched; bundle the description into one file"
            )));
        };
        let found = self
            .root
            .pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.ok_or_else(|| {
            Error::new(format!(
                "it refers to {reference:?}, which is not in the description"
            ))
        })
    }

    /// `value`, or what its references lead to.
    pub(crate) fn resolved<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, Error> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None => return Ok(value),
            }
        }
        Err(Error::new("its references lead in a circle"))
    }

    /// A path whose reference cannot be followed gives one operation, which then fails with the reason.
    pub(crate) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        let paths = members(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"));
        paths.flat_map(|(path, item)| {
            let operation = |method: &str, shared, own| Operation {
                method: method.to_uppercase(),
                path,
                shared,
                own,
            };
            let Ok(shared) = self.resolved(item) else {
                return vec![operation("", item, item)];
            };
            let own = members(shared).filter(|(method, _)| METHODS.contains(&method.as_str()));
            own.map(|(method, own)| operation(method, shared, own))
                .collect()
        })
    }
}

impl Operation<'_> {
    /// Its id in snake_case or, without one, its method and path.
    pub fn name(&self) -> String {
        match string(&self.own["operationId"]) {
            id if id.contains(|c: char| c.is_ascii_alphanumeric()) => names::in_our_style(id),
            _ => names::in_our_style(&format!("{} {}", self.method, self.path)),
        }
    }

    /// Its id as it is written, and its tags.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        items(&self.own["tags"])
            .chain([&self.own["operationId"]])
            .filter_map(Value::as_str)
    }
}
