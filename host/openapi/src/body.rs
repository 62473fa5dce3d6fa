//! Chooses how an operation's body is sent.

use serde_json::{Map, Value, json};
use toolcell_core::Error;

use crate::document::{Document, Operation, items, members, string};
use crate::parameters::{Parameter, form_style};

pub struct Body {
    /// As the description has it.
    pub schema: Value,
    pub description: Value,
    pub is_required: bool,
    /// What the client's `Body` is made from.
    pub plan: Value,
}

/// The client's ways to send a body, the best first.
const ENCODINGS: [&str; 4] = ["json", "form", "multipart", "text"];
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// Which of [`ENCODINGS`] suits a media type.
fn rank(media_type: &str) -> Option<usize> {
    match media_type.split(';').next().unwrap_or_default().trim() {
        kind if kind.ends_with("/json") || kind.ends_with("+json") || kind == "*/*" => Some(0),
        FORM => Some(1),
        MULTIPART => Some(2),
        kind if kind.starts_with("text/") || kind.ends_with("xml") || kind.ends_with("yaml") => {
            Some(3)
        }
        _ => None,
    }
}

pub fn of(
    document: &Document,
    operation: &Operation<'_>,
    parameters: &[Parameter<'_>],
) -> Result<Option<Body>, Error> {
    let (from_parameters, mut styles) = of_swagger(document, operation, parameters);
    let written = from_parameters
        .as_ref()
        .or(operation.own.get("requestBody"));
    let written = written
        .map(|written| document.resolved(written))
        .transpose()?;
    let Some((written, (first_type, _))) =
        written.and_then(|it| Some((it, members(&it["content"]).next()?)))
    else {
        return Ok(None);
    };
    let usable = members(&written["content"])
        .filter_map(|(media_type, media)| Some((rank(media_type)?, media_type, media)));
    let (rank, media_type, media) = (usable.min_by_key(|(rank, ..)| *rank)).ok_or_else(|| {
        Error::new(format!(
            "its body is {first_type}, and a tool's arguments are text"
        ))
    })?;
    styles.extend(members(&media["encoding"]).map(|(field, how)| (field.clone(), form_style(how))));
    let schema = match ENCODINGS[rank] {
        "json" => media["schema"].clone(),
        "text" => {
            json!({"type": "string", "description": format!("Text of the type {media_type}")})
        }
        _ => without_files(document, &media["schema"])?,
    };
    let media_type = if media_type.contains('*') {
        "application/json"
    } else {
        media_type
    };
    Ok(Some(Body {
        schema,
        description: written["description"].clone(),
        is_required: written["required"] == true,
        plan: json!({"media_type": media_type, "encoding": ENCODINGS[rank], "styles": styles}),
    }))
}

/// A form's schema without its fields that upload a file. Fails if that leaves the form of no use.
fn without_files(document: &Document, schema: &Value) -> Result<Value, Error> {
    let mut schema = document.resolved(schema)?.clone();
    let is_file = |field: &Value| {
        let field = document.resolved(field).unwrap_or(field);
        [field, &field["items"]].iter().any(|it| {
            it["type"] == "file" || it["format"] == "binary" || it["contentMediaType"].is_string()
        })
    };
    let uploads = || Error::new("it uploads a file, and a tool's arguments are text");
    let parts = ["allOf", "anyOf", "oneOf"]
        .iter()
        .flat_map(|keyword| items(&schema[keyword]));
    let has_file = |part| {
        members(&document.resolved(part).unwrap_or(part)["properties"])
            .any(|(_, field)| is_file(field))
    };
    if parts.into_iter().any(has_file) {
        return Err(uploads());
    }
    let required = schema["required"].clone();
    if let Some(Value::Object(fields)) = schema.get_mut("properties")
        && fields.values().any(is_file)
    {
        let needs_one = items(&required).any(|name| fields.get(string(name)).is_some_and(is_file));
        fields.retain(|_, field| !is_file(field));
        if needs_one || fields.is_empty() {
            return Err(uploads());
        }
    }
    Ok(schema)
}

/// What Swagger 2's parameters say of the body, as OpenAPI 3 would write it, and the styles of a form's fields.
fn of_swagger(
    document: &Document,
    operation: &Operation<'_>,
    parameters: &[Parameter<'_>],
) -> (Option<Value>, Map<String, Value>) {
    let consumed = operation
        .own
        .get("consumes")
        .unwrap_or(&document.root["consumes"]);
    let mut media_types = Vec::from_iter(items(consumed).map(string));
    if let Some(body) = parameters
        .iter()
        .find(|parameter| parameter.place == "body")
    {
        media_types.extend(media_types.is_empty().then_some("application/json"));
        let content = Value::from_iter(
            media_types
                .into_iter()
                .map(|media_type| (media_type, json!({"schema": body.schema}))),
        );
        let written = json!({"content": content, "required": body.is_required(), "description": body.written["description"]});
        return (Some(written), Map::new());
    }
    let fields = || {
        parameters
            .iter()
            .filter(|parameter| parameter.place == "formData")
    };
    let required = Vec::from_iter(
        fields()
            .filter(|field| field.is_required())
            .map(|field| field.name),
    );
    let properties = Value::from_iter(fields().map(|field| (field.name, field.schema.clone())));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let media_type = if media_types.contains(&MULTIPART) && !media_types.contains(&FORM) {
        MULTIPART
    } else {
        FORM
    };
    let written =
        json!({"content": {media_type: {"schema": schema}}, "required": !required.is_empty()});
    let styles =
        Map::from_iter(fields().map(|field| (field.name.to_owned(), field.style(document))));
    ((!styles.is_empty()).then_some(written), styles)
}
