//! Reads a JSON Schema into a [`Form`]. The schema may be hostile, so its depth and its size with
//! references written out are both bounded.

use std::collections::{HashMap, HashSet};
use std::ptr;

use serde_json::{Map, Value};
use toolcell_core::{Error, text};

use super::form::{Field, Form, Kind, Object, type_of};
use super::{unions, words};
use crate::keywords::{self, TYPES, choices, conjuncts, entries, item, members, target, types};
use crate::validate::check_schema;

/// The most bytes that a schema may have with its references written out. Each subschema counts for
/// `SUBSCHEMA_BYTES` more.
const MAX_INLINED_BYTES: usize = 1 << 20;
const SUBSCHEMA_BYTES: usize = 32;
const MAX_LEVELS: usize = 32;
const MAX_QUOTED_BYTES: usize = 2000;

/// The form of a tool's arguments, which is one object.
pub(super) fn arguments(root: &Value) -> Result<Form, Error> {
    check_schema(root)?;
    let mut reader = Reader {
        root,
        open: Vec::new(),
        levels: 0,
        bytes: 0,
    };
    let form = reader
        .read(&[root])?
        .map(unions::into_one_object)
        .transpose()?;
    form.flatten()
        .ok_or_else(|| Error::new("its schema allows no object as the arguments"))
}

/// What was read, or None if no value can match the schema.
type Read<T = Form> = Result<Option<T>, Error>;

struct Reader<'a> {
    root: &'a Value,
    /// The schemas of the arrays and objects around the current value.
    open: Vec<*const Value>,
    levels: usize,
    bytes: usize,
}

impl<'a> Reader<'a> {
    /// The form of a value that must match all of `schemas`.
    fn read(&mut self, schemas: &[&'a Value]) -> Read {
        self.read_branch(schemas, &[], &[])
    }

    /// Reads one branch of a union. `outer` are the schemas around the branch, and `decided` are
    /// the unions among them whose branch has already been chosen.
    fn read_branch(
        &mut self,
        schemas: &[&'a Value],
        outer: &[&'a Value],
        decided: &[*const Value],
    ) -> Read {
        self.levels += 1;
        if self.levels > MAX_LEVELS {
            return Err(Error::new(format!(
                "its schema nests deeper than the limit of {MAX_LEVELS} levels"
            )));
        }
        let own = self.with_conjuncts(schemas);
        let all = [&own, outer].concat();
        self.charge(SUBSCHEMA_BYTES + all.iter().map(|schema| weight(schema)).sum::<usize>())?;
        let mut groups = all.iter().flat_map(|schema| keywords::unions(schema));
        let form = if all.iter().any(|schema| **schema == false) {
            None
        } else if let Some(form) = self.recursion(&own)? {
            Some(form)
        } else if let Some(group) = groups.find(|group| !decided.contains(&group.as_ptr())) {
            let decided = [decided, &[group.as_ptr()]].concat();
            let branches = group
                .iter()
                .map(|branch| self.read_branch(&[branch], &all, &decided));
            unions::join(
                branches
                    .filter_map(Result::transpose)
                    .collect::<Result<_, _>>()?,
            )?
        } else {
            self.open
                .extend(all.iter().map(|schema| ptr::from_ref(*schema)));
            let form = self.by_type(&all)?;
            self.open.truncate(self.open.len() - all.len());
            form
        };
        self.levels -= 1;
        Ok(form.map(|form| annotate(form, &own)))
    }

    fn with_conjuncts(&self, schemas: &[&'a Value]) -> Vec<&'a Value> {
        let mut pending: Vec<_> = schemas.iter().rev().copied().collect();
        let mut seen = HashSet::new();
        let mut all = Vec::new();
        while let Some(schema) = pending.pop() {
            if seen.insert(ptr::from_ref(schema)) {
                all.push(schema);
                pending.extend(
                    conjuncts(self.root, schema)
                        .collect::<Vec<_>>()
                        .into_iter()
                        .rev(),
                );
            }
        }
        all
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes > MAX_INLINED_BYTES {
            return Err(Error::new(format!(
                "its schema, with its references written out, passes the limit of {} MiB",
                MAX_INLINED_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// The form for a reference back to an enclosing schema, if there is one. A type that holds
    /// itself cannot be written out, so its schema is quoted in the description.
    fn recursion(&mut self, schemas: &[&'a Value]) -> Read {
        for schema in schemas {
            let Some(named) = target(self.root, schema) else {
                continue;
            };
            if self.open.contains(&ptr::from_ref(named)) {
                let quoted = named.to_string();
                self.charge(quoted.len())?;
                let mut form = Form::new(match named["type"].as_str() {
                    Some("object") => Kind::Object(Object {
                        rest: Some(any()),
                        ..Object::default()
                    }),
                    _ => Kind::Any,
                });
                let quoted = text::shorten(&quoted, MAX_QUOTED_BYTES);
                form.notes.push(format!(
                    "Matches the schema {}, which is {quoted}",
                    schema["$ref"]
                ));
                return Ok(Some(form));
            }
        }
        Ok(None)
    }

    fn by_type(&mut self, all: &[&'a Value]) -> Read {
        let allows = |name: &str| {
            let covers = |own: &str| own == name || (own, name) == ("number", "integer");
            all.iter()
                .all(|schema| types(schema).next().is_none() || types(schema).any(covers))
        };
        if let Some(values) = all
            .iter()
            .filter_map(|schema| choices(schema))
            .min_by_key(|all| all.len())
        {
            let whole = |value: &Value| value.as_f64().is_some_and(|number| number.fract() == 0.0);
            let fits = |value: &&Value| {
                allows(if whole(value) {
                    "integer"
                } else {
                    type_of(value)
                })
            };
            return unions::join(values.iter().filter(fits).map(constant).collect());
        }
        let has = |keyword| all.iter().any(|schema| schema.get(keyword).is_some());
        let names: Vec<_> = if has("type") {
            TYPES
                .into_iter()
                .filter(|name| allows(name) && !(*name == "integer" && allows("number")))
                .collect()
        } else if has("properties") || has("required") {
            vec!["object"]
        } else if has("items") || has("prefixItems") {
            vec!["array"]
        } else {
            vec!["any"]
        };
        let mut forms = Vec::new();
        for name in names {
            let kind = match name {
                "any" => Some(Kind::Any),
                "null" => Some(Kind::Null),
                "array" => Some(self.array(all)?),
                "object" => self.object(all)?.map(Kind::Object),
                scalar => Some(Kind::Scalar(scalar)),
            };
            forms.extend(kind.map(|kind| Form {
                keywords: constraints(all, name),
                ..Form::new(kind)
            }));
        }
        unions::join(forms)
    }

    fn array(&mut self, all: &[&'a Value]) -> Result<Kind, Error> {
        let length = all
            .iter()
            .map(|schema| members(schema, "prefixItems").len())
            .max()
            .unwrap_or(0);
        let bound = |keyword| {
            all.iter()
                .filter_map(move |schema| schema.get(keyword)?.as_u64())
        };
        let ends = bound("maxItems").any(|most| most <= length as u64);
        let mut forms = Vec::new();
        for index in 0..length + usize::from(!ends || length == 0) {
            let schemas: Vec<_> = all
                .iter()
                .filter_map(|schema| item(schema, index))
                .collect();
            self.charge(all.len())?;
            let Some(form) = self.read(&schemas)? else {
                break;
            };
            forms.push(form);
        }
        if length > 0
            && forms.len() == length
            && bound("minItems").any(|least| least == length as u64)
        {
            return Ok(Kind::Tuple(forms));
        }
        Ok(Kind::List(unions::join(forms)?.map_or_else(any, Box::new)))
    }

    fn object(&mut self, all: &[&'a Value]) -> Read<Object> {
        let required = || {
            all.iter()
                .flat_map(|schema| members(schema, "required"))
                .filter_map(Value::as_str)
        };
        let named = all.iter().flat_map(|schema| entries(schema, "properties"));
        let mut keys = Vec::new();
        let mut schemas: HashMap<&str, Vec<&Value>> = HashMap::new();
        let named = named.map(|(key, schema)| (key.as_str(), Some(schema)));
        for (key, schema) in named.chain(required().map(|key| (key, None))) {
            keys.extend((!schemas.contains_key(key)).then_some(key));
            schemas.entry(key).or_default().extend(schema);
        }
        let required: HashSet<_> = required().collect();
        let mut object = Object::default();
        for key in keys {
            self.charge(key.len())?;
            let required = required.contains(key);
            match self.read(&schemas[key])? {
                Some(form) => object.fields.push(Field {
                    key: key.to_owned(),
                    required,
                    form,
                }),
                None if required => return Ok(None),
                None => {}
            }
        }
        let mut rest = Vec::new();
        for (_, schema) in all
            .iter()
            .flat_map(|schema| entries(schema, "patternProperties"))
        {
            rest.extend(self.read(&[schema])?);
        }
        let others: Vec<_> = all
            .iter()
            .filter_map(|schema| schema.get("additionalProperties"))
            .collect();
        // An `object` with no `properties` takes any keys. At the root it takes none, because that
        // is how schema generators write "no arguments".
        let bare = all.iter().all(|schema| schema.get("properties").is_none());
        let nested = !all.iter().any(|schema| ptr::eq(*schema, self.root));
        if !others.is_empty() || (bare && nested && rest.is_empty()) {
            rest.extend(self.read(&others)?);
        }
        object.rest = unions::join(rest)?.map(Box::new);
        object.closed = object.rest.is_none() && !others.is_empty();
        Ok(Some(object))
    }
}

fn any() -> Box<Form> {
    Box::new(Form::new(Kind::Any))
}

fn constant(value: &Value) -> Form {
    let kind = match value {
        Value::Null => return Form::new(Kind::Null),
        Value::Array(_) | Value::Object(_) => Kind::Any,
        scalar => Kind::Scalar(type_of(scalar)),
    };
    let keywords = Map::from_iter([("enum".to_owned(), vec![value.clone()].into())]);
    Form {
        keywords,
        ..Form::new(kind)
    }
}

fn constraints(all: &[&Value], type_name: &str) -> Map<String, Value> {
    let first = |keyword: &str| {
        Some((
            keyword.to_owned(),
            all.iter().find_map(|one| one.get(keyword))?.clone(),
        ))
    };
    let mut found: Map<_, _> = words::constraints_of(type_name).filter_map(first).collect();
    if let Some(Value::Object(patterns)) = found.get("patternProperties") {
        found["patternProperties"] = patterns.keys().cloned().collect();
    }
    found
}

/// Puts what the schemas say of the value as a whole in front of what its branches say.
fn annotate(mut form: Form, own: &[&Value]) -> Form {
    let descriptions = own
        .iter()
        .filter_map(|schema| schema.get("description")?.as_str())
        .map(str::trim);
    let mut notes: Vec<_> = descriptions
        .filter(|note| !note.is_empty())
        .map(str::to_owned)
        .collect();
    notes.append(&mut form.notes);
    notes.dedup();
    form.notes = notes;
    for keyword in words::ANNOTATIONS {
        let value = own.iter().find_map(|schema| schema.get(keyword));
        form.keywords
            .extend(value.map(|value| (keyword.to_owned(), value.clone())));
    }
    form
}

/// What reading one schema costs, apart from its subschemas.
fn weight(schema: &Value) -> usize {
    let of_keyword = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "$defs" | "definitions" | "items" | "additionalProperties" => 1,
        "properties" => value
            .as_object()
            .map_or(1, |fields| fields.keys().map(|key| key.len() + 1).sum()),
        "allOf" | "anyOf" | "oneOf" => 1,
        _ => keyword.len() + value.to_string().len(),
    };
    1 + schema
        .as_object()
        .into_iter()
        .flatten()
        .map(of_keyword)
        .sum::<usize>()
}
