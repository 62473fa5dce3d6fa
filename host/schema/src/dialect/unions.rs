//! Simplifies unions, because providers take few of them, and none at the root of a schema.

use std::collections::HashMap;

use serde_json::Value;
use toolcell_core::Error;

use super::form::{Field, Form, Kind, Object};

/// The most branches of a union, which are compared in pairs. An `enum` counts as one branch.
const MAX_BRANCHES: usize = 128;

/// One form for a value that matches any of these: `null` becomes a flag, and constants an `enum`.
pub(super) fn join(mut forms: Vec<Form>) -> Result<Option<Form>, Error> {
    if forms.len() < 2 {
        return Ok(forms.pop());
    }
    let mut whole = Form::new(Kind::Null);
    let mut branches = Vec::new();
    for mut form in forms {
        whole.nullable |= std::mem::take(&mut form.nullable);
        match form.kind {
            Kind::Null => whole.nullable = true,
            Kind::Union(inner) => {
                whole.notes.extend(form.notes);
                inner
                    .into_iter()
                    .try_for_each(|branch| add(&mut branches, branch))?;
            }
            _ => add(&mut branches, form)?,
        }
    }
    match <[Form; 1]>::try_from(branches) {
        Ok([only]) => {
            whole = Form {
                nullable: whole.nullable,
                ..only
            }
        }
        Err(branches) if branches.is_empty() => whole.nullable = false,
        Err(branches) => whole.kind = Kind::Union(branches),
    }
    Ok(Some(whole))
}

fn add(branches: &mut Vec<Form>, mut form: Form) -> Result<(), Error> {
    if let Some([only]) = listed(&mut form).map(|values| values.as_slice()) {
        let label = format!("{only}: ");
        if !form.notes.is_empty() && !form.notes[0].starts_with(&label) {
            form.notes = vec![label + &form.notes.join(" ")];
        }
    }
    for earlier in branches
        .iter_mut()
        .filter(|earlier| matches!(earlier.kind, Kind::Scalar(_) | Kind::Any))
    {
        if earlier.kind == form.kind
            && let (Some(known), Some(values)) = (listed(earlier), listed(&mut form))
        {
            known.append(values);
            earlier.notes.append(&mut form.notes);
            return Ok(());
        }
    }
    if !branches.contains(&form) {
        branches.push(form);
    }
    if branches.len() > MAX_BRANCHES {
        return Err(Error::new(format!(
            "its schema has a union of more than {MAX_BRANCHES} forms"
        )));
    }
    Ok(())
}

fn listed(form: &mut Form) -> Option<&mut Vec<Value>> {
    form.keywords.get_mut("enum")?.as_array_mut()
}

/// Providers refuse a union at the root, so its branches become one object with all their keys.
pub(super) fn into_one_object(mut form: Form) -> Result<Option<Form>, Error> {
    form.nullable = false;
    let branches = match form.kind {
        Kind::Object(_) => return Ok(Some(form)),
        Kind::Any => Vec::new(),
        Kind::Union(branches)
            if branches
                .iter()
                .any(|one| matches!(one.kind, Kind::Object(_))) =>
        {
            branches
        }
        _ => return Ok(None),
    };
    let mut keys = Vec::new();
    let mut uses: HashMap<String, Vec<Field>> = HashMap::new();
    let mut rest = Vec::new();
    let mut sets = Vec::new();
    for branch in branches {
        let Kind::Object(object) = branch.kind else {
            continue;
        };
        let set: Vec<_> = object.fields.iter().map(outline).collect();
        sets.push(
            format!("- {{{}}} {}", set.join(", "), branch.notes.join(" "))
                .trim_end()
                .to_owned(),
        );
        rest.extend(object.rest.map(|rest| *rest));
        for field in object.fields {
            keys.extend((!uses.contains_key(&field.key)).then(|| field.key.clone()));
            uses.entry(field.key.clone()).or_default().push(field);
        }
    }
    let mut object = Object {
        rest: join(rest)?.map(Box::new),
        ..Object::default()
    };
    for key in keys {
        let fields = uses.remove(&key).unwrap_or_default();
        let required = fields.len() == sets.len() && fields.iter().all(|field| field.required);
        let joined = join(fields.into_iter().map(|field| field.form).collect())?;
        object.fields.extend(joined.map(|form| Field {
            key,
            required,
            form,
        }));
    }
    if sets.len() > 1 {
        form.notes.push(format!(
            "Give one of these sets of keys:\n{}",
            sets.join("\n")
        ));
    }
    form.kind = Kind::Object(object);
    Ok(Some(form))
}

fn outline(field: &Field) -> String {
    let mark = if field.required { "" } else { "?" };
    match field
        .form
        .keywords
        .get("enum")
        .and_then(Value::as_array)
        .map(Vec::as_slice)
    {
        Some([only]) => format!("{}{mark}: {only}", field.key),
        _ => format!("{}{mark}", field.key),
    }
}
