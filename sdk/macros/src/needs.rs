//! Reads `#[requires(…)]` into needs, and refuses a malformed one at compile time.

use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, LitStr, Result, token};

use crate::rules;

const SECRET_FORM: &str = "a secret is `secret = \"*\"`, or `secret(name = …, send_to = …, header = …)` \
                           with `query` in place of `header` if it goes in the URL";

type Flags = &'static [&'static str];

#[derive(Clone)]
pub struct Need {
    pub capability: &'static str,
    pub target: LitStr,
    /// A secret's other keys.
    pub details: Vec<(&'static str, LitStr)>,
    /// The parameters that the target names.
    pub arguments: Vec<String>,
    /// The keys that are true in it, such as `optional`.
    pub flags: Flags,
}

pub fn parse(attributes: &[Attribute]) -> Result<Vec<Need>> {
    let mut needs = Vec::new();
    for attribute in attributes {
        attribute.parse_nested_meta(|entry| {
            let flags: Flags = match entry.path.get_ident() {
                Some(name) if name == "optional" => &["optional"],
                Some(name) if name == "each" => &["optional", "each"],
                _ => return need(&entry, &[]).map(|need| needs.push(need)),
            };
            entry.parse_nested_meta(|entry| need(&entry, flags).map(|need| needs.push(need)))
        })?;
    }
    Ok(needs)
}

fn one_of(entry: &ParseNestedMeta, keys: &[&'static str]) -> Result<&'static str> {
    let key = keys.iter().copied().find(|key| entry.path.is_ident(key));
    key.ok_or_else(|| entry.error(format!("expected one of `{}`", keys.join("`, `"))))
}

fn checked<T>(text: &LitStr, rule: impl Fn(&str) -> rules::Checked<T>) -> Result<T> {
    rule(&text.value()).map_err(|problem| Error::new_spanned(text, problem))
}

fn need(entry: &ParseNestedMeta, flags: Flags) -> Result<Need> {
    let capability = one_of(entry, &["read", "write", "http", "env", "secret", "calls"])?;
    if capability == "secret" && entry.input.peek(token::Paren) {
        return secret(entry, flags);
    }
    let target: LitStr = entry.value()?.parse()?;
    let arguments = checked(&target, |target| match capability {
        _ if target == "*" => Ok(Vec::new()),
        "read" | "write" => rules::path(target),
        "http" => rules::http(target),
        "env" => rules::variable(target).map(|()| Vec::new()),
        "calls" => rules::tools(target).map(|()| Vec::new()),
        _ => Err(SECRET_FORM.into()),
    })?;
    Ok(Need {
        capability,
        target,
        details: Vec::new(),
        arguments,
        flags,
    })
}

fn secret(entry: &ParseNestedMeta, flags: Flags) -> Result<Need> {
    let mut details: Vec<(&str, LitStr)> = Vec::new();
    entry.parse_nested_meta(|detail| {
        let key = one_of(&detail, &["name", "send_to", "header", "query", "format"])?;
        if details.iter().any(|(other, _)| *other == key) {
            return Err(detail.error(format!("`{key}` is given twice")));
        }
        let value = detail.value()?.parse()?;
        checked(&value, |text| match key {
            "send_to" => rules::origin(text),
            "format" => rules::format(text),
            _ => rules::name(text),
        })?;
        details.push((key, value));
        Ok(())
    })?;
    let has = |key: &str| details.iter().any(|(other, _)| *other == key);
    let is_whole = has("send_to") && has("header") != has("query");
    let Some(name) = details
        .iter()
        .position(|(key, _)| *key == "name")
        .filter(|_| is_whole)
    else {
        return Err(entry.error(SECRET_FORM));
    };
    let (_, target) = details.remove(name);
    Ok(Need {
        capability: "secret",
        target,
        details,
        arguments: Vec::new(),
        flags,
    })
}
