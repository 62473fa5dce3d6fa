//! Writes a [`Form`] as a provider's schema. Each change of shape is recorded as a [`Back`], which
//! undoes it.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::form::{Form, Kind, Object};
use super::restore::{Back, Member, Written, can_tell_apart};
use super::rules::{MAX_KEY_BYTES, Rules};
use super::words;

/// The schema of a tool's arguments, which stays an object whatever it holds.
pub(super) fn arguments(form: &Form, rules: Rules) -> Written {
    match &form.kind {
        Kind::Object(object) => finish(record(object, rules), form, false, rules),
        _ => write(form, rules),
    }
}

fn write(form: &Form, rules: Rules) -> Written {
    finish(body(form, rules), form, form.nullable, rules)
}

fn body(form: &Form, rules: Rules) -> Written {
    let same = |schema| Written {
        schema,
        back: Back::Same,
    };
    match &form.kind {
        Kind::Any if rules.is_rigid() => json_text("Any value, written as JSON text."),
        Kind::Any => same(json!({})),
        Kind::Null => same(json!({"type": "null"})),
        Kind::Scalar(name) => same(json!({"type": name})),
        Kind::List(item) => {
            let Written { schema, back } = write(item, rules);
            Written {
                schema: json!({"type": "array", "items": schema}),
                back: Back::items(back),
            }
        }
        Kind::Tuple(items) => tuple(items, rules),
        Kind::Object(Object { fields, rest, .. }) if fields.is_empty() && rules.is_rigid() => {
            match rest {
                Some(rest) if rest.kind != Kind::Any => entries(rest, rules),
                Some(_) => json_text("An object, written as JSON text."),
                None if rules == Rules::Gemini => {
                    json_text("An empty object, written as the text {}.")
                }
                None => record(&Object::default(), rules),
            }
        }
        Kind::Object(object) => record(object, rules),
        Kind::Union(branches) => union(branches, rules),
    }
}

/// Adds the keywords, `null` and the description.
fn finish(
    Written { mut schema, back }: Written,
    form: &Form,
    nullable: bool,
    rules: Rules,
) -> Written {
    let mut notes = form.notes.clone();
    let own = schema
        .as_object_mut()
        .and_then(|schema| schema.shift_remove("description"));
    notes.extend(own.as_ref().and_then(Value::as_str).map(str::to_owned));
    let mut sentences = Vec::new();
    for (keyword, value) in &form.keywords {
        match (&form.kind, keyword.as_str()) {
            (Kind::Tuple(_), "prefixItems" | "minItems" | "maxItems") => {}
            (Kind::Scalar(_) | Kind::List(_), _) if rules.keeps(keyword, value) => {
                schema[keyword] = if keyword == "enum" {
                    without_repeats(value)
                } else {
                    value.clone()
                };
            }
            _ => sentences.extend(words::sentence(keyword, value)),
        }
    }
    notes.extend((!sentences.is_empty()).then(|| sentences.join(" ")));
    if nullable {
        schema = or_null(schema, rules);
    }
    if !notes.is_empty() {
        schema["description"] = notes.join("\n").into();
    }
    Written { schema, back }
}

fn without_repeats(values: &Value) -> Value {
    let mut seen = HashSet::new();
    values
        .as_array()
        .into_iter()
        .flatten()
        .filter(|value| seen.insert(*value))
        .cloned()
        .collect()
}

fn or_null(mut schema: Value, rules: Rules) -> Value {
    let nothing = json!({"type": "null"});
    if rules == Rules::Gemini {
        schema["nullable"] = true.into();
    } else if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.push(nothing);
    } else if schema["type"].is_null() || schema["type"] == "null" {
        return schema;
    } else if rules.is_strict() {
        return json!({"anyOf": [schema, nothing]});
    } else {
        schema["type"] = json!([schema["type"], "null"]);
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.push(Value::Null);
        }
    }
    schema
}

fn json_text(description: &str) -> Written {
    Written {
        schema: json!({"type": "string", "description": description}),
        back: Back::Text,
    }
}

/// An object with just these keys, all of them required.
fn fixed(properties: Map<String, Value>, rules: Rules) -> Value {
    let required: Vec<_> = properties.keys().cloned().collect();
    let mut schema = json!({"type": "object", "properties": properties, "required": required});
    if rules.is_strict() {
        schema["additionalProperties"] = false.into();
    }
    schema
}

fn tuple(items: &[Form], rules: Rules) -> Written {
    let (schemas, backs): (Vec<_>, Vec<_>) = items
        .iter()
        .map(|item| write(item, rules))
        .map(|item| (item.schema, item.back))
        .unzip();
    if rules.is_rigid() || !backs.iter().all(Back::is_same) {
        let properties = schemas
            .into_iter()
            .enumerate()
            .map(|(index, one)| (Back::item_key(index), one));
        return Written {
            schema: fixed(properties.collect(), rules),
            back: Back::Numbered(backs),
        };
    }
    let mut seen = HashSet::new();
    let distinct: Vec<_> = schemas
        .iter()
        .filter(|schema| seen.insert(*schema))
        .collect();
    let mut schema = json!({"type": "array", "items": distinct[0]});
    let mut description = format!("Exactly {} items", items.len());
    if distinct.len() > 1 {
        schema["items"] = json!({"anyOf": distinct});
        let names: Vec<_> = schemas.iter().map(type_name).collect();
        description += &format!(", in this order: {}", names.join(", "));
    }
    let length = Value::from(items.len());
    for keyword in ["minItems", "maxItems"]
        .into_iter()
        .filter(|keyword| rules.keeps(keyword, &length))
    {
        schema[keyword] = length.clone();
    }
    schema["description"] = (description + ".").into();
    Written {
        schema,
        back: Back::Same,
    }
}

fn type_name(schema: &Value) -> String {
    let names: Vec<_> = crate::keywords::types(schema).collect();
    if names.is_empty() {
        "a value".to_owned()
    } else {
        names.join(" or ")
    }
}

/// A map as a list of its entries.
fn entries(values: &Form, rules: Rules) -> Written {
    let Written { schema, back } = write(values, rules);
    let entry = Map::from_iter([
        ("key".to_owned(), json!({"type": "string"})),
        ("value".to_owned(), schema),
    ]);
    let description = "The entries of a map, each key once.";
    Written {
        schema: json!({"type": "array", "items": fixed(entry, rules), "description": description}),
        back: Back::Entries(Box::new(back)),
    }
}

fn record(object: &Object, rules: Rules) -> Written {
    let mut keys = Keys {
        taken: object
            .fields
            .iter()
            .map(|field| field.key.clone())
            .collect(),
        clashes: 1,
    };
    let mut properties = Map::new();
    let mut required = Vec::new();
    let mut members = HashMap::new();
    for field in &object.fields {
        let form = &field.form;
        let keeps_null = form.nullable && (field.required || form.null_overrides_default());
        let stands_in = !field.required && rules == Rules::OpenAiStrict;
        let written = finish(body(form, rules), form, keeps_null || stands_in, rules);
        let key = if rules.takes_key(&field.key) {
            field.key.clone()
        } else {
            keys.fresh(&field.key)
        };
        required.extend((field.required || stands_in).then(|| key.clone()));
        let member = Member {
            key: field.key.clone(),
            drops_null: stands_in && !keeps_null,
            back: written.back,
        };
        properties.insert(key.clone(), written.schema);
        members.insert(key, member);
    }
    let mut others =
        (object.closed && rules != Rules::Gemini || rules.is_strict()).then_some(false.into());
    let mut rest = Back::Same;
    let mut spread = None;
    match &object.rest {
        Some(values) if rules.is_rigid() => {
            let key = keys.fresh("other_keys");
            let Written { schema, back } = entries(values, rules);
            required.extend((rules == Rules::OpenAiStrict).then(|| key.clone()));
            properties.insert(key.clone(), schema);
            spread = Some((key, Box::new(back)));
        }
        Some(values) => {
            let Written { schema, back } = write(values, rules);
            others = Some(if schema == json!({}) {
                true.into()
            } else {
                schema
            });
            rest = back;
        }
        None => {}
    }
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() || rules == Rules::OpenAiStrict {
        schema["required"] = required.into();
    }
    if let Some(others) = others {
        schema["additionalProperties"] = others;
    }
    Written {
        schema,
        back: Back::record(members, rest, spread),
    }
}

/// Makes up keys that every provider takes, and that one object does not have yet.
struct Keys {
    taken: HashSet<String>,
    clashes: usize,
}

impl Keys {
    fn fresh(&mut self, like: &str) -> String {
        const SUFFIX_BYTES: usize = 8;
        let plain = like
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        let mut stem: String = plain.take(MAX_KEY_BYTES - SUFFIX_BYTES).collect();
        if stem
            .chars()
            .next()
            .is_none_or(|first| first.is_ascii_digit())
        {
            stem.insert(0, '_');
        }
        let mut key = stem.clone();
        while !self.taken.insert(key.clone()) {
            self.clashes += 1;
            key = format!("{stem}_{}", self.clashes);
        }
        key
    }
}

fn union(forms: &[Form], rules: Rules) -> Written {
    let branches: Vec<_> = forms.iter().map(|form| write(form, rules)).collect();
    let confusable = |(index, one): (usize, &Written)| {
        branches[..index].iter().any(|other| {
            !(one.back.is_same() && other.back.is_same()
                || can_tell_apart(&one.schema, &other.schema))
        })
    };
    if branches.iter().enumerate().any(confusable) {
        // A value that fits two branches could not be mapped back, so the whole union travels as
        // JSON text.
        let plain = union(forms, Rules::OpenAi).schema;
        return json_text(&format!(
            "A value that matches this schema, written as JSON text: {plain}"
        ));
    }
    let schema = json!({"anyOf": branches.iter().map(|branch| &branch.schema).collect::<Vec<_>>()});
    let is_same = branches.iter().all(|branch| branch.back.is_same());
    Written {
        schema,
        back: if is_same {
            Back::Same
        } else {
            Back::Union(branches)
        },
    }
}
