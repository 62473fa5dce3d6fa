//! Builds one tool's entry in the plugin's description: its name, schemas and needs.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};

use super::Argument;
use super::output::{Encoding, MakeSchema};

/// One tool's entry in `describe`.
pub struct Tool {
    name: &'static str,
    description: &'static str,
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<Value>,
    output: Option<MakeSchema>,
    program_output: Option<MakeSchema>,
    needs: Vec<Value>,
    pub largest_result: Option<u32>,
}

impl Tool {
    pub fn new<T>(name: &'static str, description: &'static str, result: &Encoding<T>) -> Self {
        let generator = settings().for_deserialize().into_generator();
        Self {
            name,
            description,
            generator,
            properties: Map::new(),
            required: vec![],
            output: result.schema,
            program_output: result.program_schema,
            needs: vec![],
            largest_result: None,
        }
    }

    pub fn parameter<T: Argument<Kind>, Kind>(&mut self, name: &str, description: &str) {
        let mut schema = T::schema(&mut self.generator);
        if !description.is_empty() {
            schema.insert("description".into(), description.into());
        }
        schema.ensure_object();
        self.properties.insert(name.into(), schema.into());
        if T::absent().is_none() {
            self.required.push(name.into());
        }
        if let Some((capability, optional)) = T::NEED {
            self.need(
                &[
                    ("capability", capability),
                    ("target", &format!("{{{name}}}")),
                ],
                if optional { &["optional"] } else { &[] },
            );
        }
    }

    /// Lets the parameter `name`, which has been added, be left out.
    pub fn default(&mut self, name: &str, value: impl Into<Value>) {
        self.properties[name]["default"] = value.into();
        self.required.retain(|required| required != name);
    }

    /// Adds a need, in which each of `flags` is true.
    pub fn need(&mut self, members: &[(&str, &str)], flags: &[&str]) {
        let members = members
            .iter()
            .map(|&(key, value)| (key, Value::from(value)));
        let need = object(members.chain(flags.iter().map(|flag| (*flag, true.into())))).into();
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
    }

    pub(super) fn into_json(self) -> Value {
        let input = object([
            ("type", "object".into()),
            ("properties", self.properties.into()),
            ("required", self.required.into()),
            ("additionalProperties", false.into()),
        ]);
        let mut tool = object([
            ("name", self.name.into()),
            ("description", self.description.into()),
            ("input_schema", standalone(input.into(), self.generator)),
            ("needs", self.needs.into()),
        ]);
        if let Some(characters) = self.largest_result {
            tool.insert("largest_result".into(), characters.into());
        }
        let schemas = [
            ("output_schema", self.output),
            ("program_schema", self.program_output),
        ];
        for (key, make_schema) in schemas {
            let Some(make_schema) = make_schema else {
                continue;
            };
            let mut generator = settings().for_serialize().into_generator();
            tool.insert(
                key.into(),
                standalone(make_schema(&mut generator), generator),
            );
        }
        tool.into()
    }
}

fn object<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Map<String, Value> {
    members
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

/// The settings for schemas. Models follow references badly, so only a recursive type gets one.
fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true)
}

fn standalone(mut schema: Schema, mut generator: SchemaGenerator) -> Value {
    let members = schema.ensure_object();
    let definitions = generator.take_definitions(false);
    if !definitions.is_empty() {
        members.insert("$defs".into(), definitions.into());
    }
    RecursiveTransform(drop_number_format).transform(&mut schema);
    schema.into()
}

/// JSON Schema has no formats such as `uint32`, and strict clients refuse them.
fn drop_number_format(schema: &mut Schema) {
    let is_numeric = |format: &str| {
        matches!(
            format.trim_end_matches(|c: char| c.is_ascii_digit()),
            "int" | "uint" | "float" | "double"
        )
    };
    if schema
        .get("format")
        .and_then(Value::as_str)
        .is_some_and(is_numeric)
    {
        schema.ensure_object().shift_remove("format");
    }
}
