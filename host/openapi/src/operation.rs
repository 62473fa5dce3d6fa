//! Makes one operation's tool, and the plan for its request.

use serde_json::{Map, Value, json};
use toolcell_core::{Capability, Error, text};
use toolcell_policy::Need;
use toolcell_schema::validate::Validator;

use crate::body::{self, Body};
use crate::document::{Document, Operation, items, members, string};
use crate::parameters::{self, Parameter};
use crate::schema::{Translator, describe};
use crate::server::Servers;
use crate::{path, security};

const MAX_DESCRIPTION_BYTES: usize = 1_000;
/// How deep the inputs' schemas are followed. Each is tried until the tool is small enough.
const DEPTHS: [usize; 5] = [12, 6, 3, 1, 0];
const BODY: &str = "body";
const PART: &str = "answer_part";

/// A parameter, with the name of its argument.
type Argument<'a> = (String, Parameter<'a>);

pub fn convert(
    document: &Document,
    servers: &Servers,
    name: &str,
    operation: &Operation<'_>,
) -> Result<(Value, Value), Error> {
    document.resolved(operation.own)?;
    if operation.method == "TRACE" {
        return Err(Error::new("TRACE would echo the token"));
    }
    let server = servers.of(operation)?;
    let secrets = security::needs(document, operation, &server.origin().ascii_serialization());
    let mut parameters = parameters::of(document, operation)?;
    let body = body::of(document, operation, &parameters)?;
    // Some descriptions tell operations apart by a fixed query or a fragment in the path.
    let with_query = operation.path.split('#').next().unwrap_or_default();
    let (path, fixed_query) = with_query.split_at(with_query.find('?').unwrap_or(with_query.len()));
    if fixed_query.contains('{') {
        return Err(Error::new(
            "its path has a parameter after `?`, where OpenAPI allows none",
        ));
    }
    let (start, slots) = path::slots(path)?;

    parameters.retain(|parameter| match parameter.place {
        "path" => slots.iter().any(|slot| slot.name == parameter.name),
        "query" | "header" | "cookie" => {
            !parameter.is_reserved() && !carries_secret(parameter, &secrets)
        }
        _ => false,
    });
    let any_text = json!({"type": "string"});
    for slot in &slots {
        if !parameters
            .iter()
            .any(|it| (it.place, it.name) == ("path", slot.name))
        {
            parameters.push(Parameter {
                name: slot.name,
                place: "path",
                schema: &any_text,
                written: &any_text,
            });
        }
    }
    let arguments = with_names(parameters);
    let part_argument = (operation.method == "GET").then_some(PART);
    let mut input_schema = input_schema(document, &arguments, body.as_ref(), part_argument)?;

    let mut url = server.as_str().trim_end_matches('/').to_owned() + start;
    for slot in &slots {
        let is_its = |(_, it): &&Argument<'_>| (it.place, it.name) == ("path", slot.name);
        if let Some((argument, parameter)) = arguments.iter().find(is_its) {
            let schema = &mut input_schema["properties"][argument];
            url += &slot.written(document, path, parameter, argument, schema)?;
            let taken = slot.other_operations(document, path, &operation.method);
            if !taken.is_empty() && schema["type"] != "integer" {
                schema["not"] = json!({"enum": taken});
            }
            // No segments at all are the top of a tree of files, which only a GET may ask for.
            if let Some(required) = input_schema["required"].as_array_mut() {
                required.retain(|name| {
                    name != argument || !url.ends_with("...}") || operation.method != "GET"
                });
            }
        }
        url += slot.after;
    }
    let url = url.replace(' ', "%20");
    let rule = format!(
        "{} {}/{{$}}",
        operation.method,
        url.strip_suffix('/').unwrap_or(&url)
    );
    let needs = [vec![Need::new(Capability::Http, &rule, false)?], secrets].concat();
    needs.iter().try_for_each(Need::check)?;

    let sent = arguments.iter().filter(|(_, parameter)| parameter.place != "path").map(|(argument, parameter)| {
        json!({"argument": argument, "name": parameter.name, "place": parameter.place, "style": parameter.style(document)})
    });
    let plan = json!({
        "method": operation.method,
        "url": url + fixed_query,
        "parameters": Vec::from_iter(sent),
        "body": body.map(|body| body.plan),
        "accept": accepted(document, operation),
        "part_argument": part_argument,
    });
    let mut tool = json!({"name": name, "description": description(operation), "input_schema": input_schema, "needs": needs});
    if operation.method == "DELETE" {
        tool["effect"] = "destroy".into();
    }
    Ok((tool, plan))
}

fn carries_secret(parameter: &Parameter<'_>, secrets: &[Need]) -> bool {
    let mut places = secrets.iter().filter_map(|secret| match parameter.place {
        "header" => secret.delivery.header.as_ref(),
        "query" => secret.delivery.query.as_ref(),
        _ => None,
    });
    places.any(|name| name.eq_ignore_ascii_case(parameter.name))
}

/// A parameter keeps its own name unless another has it. It is then followed by its place, as in `id_query`.
fn with_names(mut parameters: Vec<Parameter<'_>>) -> Vec<Argument<'_>> {
    parameters.sort_by_key(|parameter| parameter.place != "path");
    let mut arguments = Vec::<Argument<'_>>::new();
    for parameter in parameters {
        let mut name = match parameter.place {
            // Other marks mean something in a need.
            "path" => (parameter.name).replace(
                |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
                "_",
            ),
            _ => parameter.name.to_owned(),
        };
        while [BODY, PART, ""].contains(&&*name)
            || arguments.iter().any(|(other, _)| *other == name)
        {
            name = format!("{name}_{}", parameter.place);
        }
        arguments.push((name, parameter));
    }
    arguments
}

/// The fullest schema that is small enough, and that the host can check arguments against.
fn input_schema(
    document: &Document,
    arguments: &[Argument<'_>],
    body: Option<&Body>,
    part: Option<&str>,
) -> Result<Value, Error> {
    let mut problem = Error::new("its schema is too large");
    // A pattern may use what only a backtracking engine has.
    for (depth, keeps_patterns) in DEPTHS
        .into_iter()
        .flat_map(|depth| [(depth, true), (depth, false)])
    {
        let mut translator = Translator::new(document, depth, keeps_patterns);
        let (mut properties, mut required) = (Map::new(), Vec::new());
        let parameters = arguments.iter().map(|(name, it)| {
            (
                &**name,
                it.schema,
                &it.written["description"],
                it.is_required(),
            )
        });
        let body = body.map(|body| (BODY, &body.schema, &body.description, body.is_required));
        for (name, schema, description, is_required) in parameters.chain(body) {
            let mut property = translator.translate(schema)?;
            describe(&mut property, description);
            properties.insert(name.into(), property);
            required.extend(is_required.then_some(name));
        }
        properties.extend(part.map(|name| {
            (
                name.into(),
                json!({"type": "string", "description": "From the note on a long answer"}),
            )
        }));
        let mut schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let definitions = translator.definitions()?;
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        if !translator.is_too_large() {
            match Validator::new(&schema) {
                Ok(_) => return Ok(schema),
                Err(error) => problem = error,
            }
        }
    }
    Err(problem)
}

fn description(operation: &Operation<'_>) -> String {
    let [summary, details] =
        ["summary", "description"].map(|key| string(&operation.own[key]).trim());
    let deprecated = if operation.own["deprecated"] == true {
        "Deprecated."
    } else {
        ""
    };
    let mut parts = vec![deprecated, summary, details];
    parts.retain(|part| !part.is_empty());
    parts.dedup();
    match parts.join("\n") {
        none if none.is_empty() => format!("{} {}", operation.method, operation.path),
        words => text::shorten(&words, MAX_DESCRIPTION_BYTES).into_owned(),
    }
}

/// The JSON type in which the operation answers, or else any.
fn accepted<'a>(document: &'a Document, operation: &Operation<'a>) -> &'a str {
    let produced = items(
        operation
            .own
            .get("produces")
            .unwrap_or(&document.root["produces"]),
    )
    .map(string);
    let successes =
        members(&operation.own["responses"]).filter(|(status, _)| status.starts_with('2'));
    let contents = successes
        .filter_map(|(_, response)| document.resolved(response).ok())
        .flat_map(|it| members(&it["content"]));
    let in_json = produced
        .chain(contents.map(|(media_type, _)| &**media_type))
        .filter(|it| it.ends_with("json"));
    in_json
        .min_by_key(|media_type| *media_type != "application/json")
        .unwrap_or("*/*")
}
