//! An operation's parameters, in one form for all versions of OpenAPI.

use serde_json::{Value, json};
use toolcell_core::Error;

use crate::document::{Document, Operation, items, members, string};

pub struct Parameter<'a> {
    pub name: &'a str,
    /// `path`, `query`, `header` or `cookie`, and in Swagger 2 also `body` or `formData`.
    pub place: &'a str,
    pub schema: &'a Value,
    pub written: &'a Value,
}

/// The operation's own parameters, and those of its path that it does not replace.
pub fn of<'a>(
    document: &'a Document,
    operation: &Operation<'a>,
) -> Result<Vec<Parameter<'a>>, Error> {
    const MAX_PARAMETERS: usize = 500;
    let mut parameters = Vec::<Parameter<'a>>::new();
    for written in items(&operation.shared["parameters"]).chain(items(&operation.own["parameters"]))
    {
        let written = document.resolved(written)?;
        let (name, place) = (string(&written["name"]), string(&written["in"]));
        let in_content = members(&written["content"])
            .next()
            .map(|(_, media)| &media["schema"]);
        // In Swagger 2, a parameter is its own schema.
        let schema = written.get("schema").or(in_content).unwrap_or(written);
        parameters.retain(|other| (other.name, other.place) != (name, place));
        parameters.push(Parameter {
            name,
            place,
            schema,
            written,
        });
        if parameters.len() > MAX_PARAMETERS {
            return Err(Error::new(format!(
                "it has more than {MAX_PARAMETERS} parameters"
            )));
        }
    }
    Ok(parameters)
}

impl Parameter<'_> {
    pub fn is_required(&self) -> bool {
        self.place == "path" || self.written["required"] == true
    }

    /// Whether the client or the host sets it, so that a model must not.
    pub fn is_reserved(&self) -> bool {
        let reserved = [
            "accept",
            "authorization",
            "content-length",
            "content-type",
            "host",
            "transfer-encoding",
        ];
        self.place == "header" && reserved.contains(&&*self.name.to_ascii_lowercase())
    }

    /// How a list or an object in it is written, as the client's `Style`.
    pub fn style(&self, document: &Document) -> Value {
        if document.is_swagger {
            return match string(&self.written["collectionFormat"]) {
                "multi" => json!("repeated"),
                "ssv" => json!({"joined": " "}),
                "tsv" => json!({"joined": "\t"}),
                "pipes" => json!({"joined": "|"}),
                _ => json!({"joined": ","}),
            };
        }
        match self.place {
            _ if members(&self.written["content"]).any(|(kind, _)| kind.contains("json")) => {
                json!("json")
            }
            "header" if self.written["explode"] == true => json!("assigned"),
            "header" => json!({"joined": ","}),
            _ => form_style(self.written),
        }
    }
}

/// The style of a query's parameter, or of a form's field.
pub fn form_style(written: &Value) -> Value {
    match (string(&written["style"]), written["explode"].as_bool()) {
        ("deepObject", _) => json!("bracketed"),
        (_, Some(true)) => json!("repeated"),
        ("spaceDelimited", _) => json!({"joined": " "}),
        ("pipeDelimited", _) => json!({"joined": "|"}),
        (_, Some(false)) => json!({"joined": ","}),
        (_, None) if string(&written["contentType"]).contains("json") => json!("json"),
        (_, None) => json!("repeated"),
    }
}
