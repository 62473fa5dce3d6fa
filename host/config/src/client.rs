//! Parses one `[clients.NAME]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use toolcell_core::Error;
use toolcell_policy::names::require;
use toolcell_policy::{
    ClientConfig, Credential, DEFAULT_CLIENT, HttpRule, MAX_CONCURRENCY, SUBJECT, is_scope,
};

use crate::reader::{Field, Table};
use crate::{oauth, values};

const DEFAULT_CONCURRENCY: usize = 8;

pub(crate) fn read(name: &str, field: &Field<'_>, has_oauth: bool) -> Result<ClientConfig, Error> {
    let table = field.table(&[
        "token-env",
        "token-file",
        "claims",
        "only",
        "rate",
        "concurrency",
        "read",
        "write",
        "http",
    ])?;
    if name == DEFAULT_CLIENT || values::plugin_name(name).is_err() {
        return Err(field
            .error("a client's name is up to 64 letters, digits, `_` and `-`, and not `default`"));
    }
    let concurrency = table.get("concurrency", |field| {
        let count = field
            .item()
            .as_integer()
            .and_then(|count| usize::try_from(count).ok());
        count
            .filter(|count| (1..=MAX_CONCURRENCY).contains(count))
            .ok_or_else(|| field.error(format!("expected a number from 1 to {MAX_CONCURRENCY}")))
    })?;
    Ok(ClientConfig {
        name: name.to_owned(),
        only: table.get("only", |field| field.list(|name| Ok(name.to_owned())))?,
        rate: table.get("rate", |field| field.parsed(rate))?,
        concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        read: table.get("read", |field| field.list(path))?,
        write: table.get("write", |field| field.list(path))?,
        http: table.get("http", |field| field.list(http_rule))?,
        credential: credential(field, &table, has_oauth)?,
    })
}

fn credential(field: &Field<'_>, table: &Table<'_>, has_oauth: bool) -> Result<Credential, Error> {
    let variable = table.get("token-env", |field| field.parsed(values::variable))?;
    let file = table.get("token-file", |field| field.parsed(values::path))?;
    match (variable, file, table.get("claims", claims)?) {
        (Some(variable), None, None) => Ok(Credential::TokenEnv(variable)),
        (None, Some(file), None) => Ok(Credential::TokenFile(file)),
        (None, None, Some(claims)) if has_oauth => Ok(Credential::Claims(claims)),
        (None, None, Some(_)) => Err(field.error("`claims` needs a [server.oauth] table that names the issuer")),
        _ => Err(field.error(
            "needs `token-env`, the variable that holds its token, or else `token-file` or `claims`, and only one of them",
        )),
    }
}

/// A table inside `claims` stands for an object in the token, and gives names with dots.
fn claims(field: &Field<'_>) -> Result<BTreeMap<String, Value>, Error> {
    let mut all = BTreeMap::new();
    for (name, claim) in field.entries()? {
        let item = claim.item();
        if item.is_table_like() {
            let inner = claims(&claim)?.into_iter();
            all.extend(inner.map(|(inner, value)| (format!("{name}.{inner}"), value)));
            continue;
        }
        let value = match is_scope(name) {
            true => Some(claim.parsed(oauth::scope)?.into()),
            false => (item.as_str().map(Value::from))
                .or(item.as_bool().map(Value::from))
                .or(item.as_integer().map(Value::from)),
        };
        let wanted =
            "one string, whole number, true or false; for another value, add another client";
        all.insert(
            name.to_owned(),
            value.ok_or_else(|| claim.expected(wanted))?,
        );
    }
    if all.is_empty() {
        return Err(field.error(
            "is empty, and so would admit all of the issuer's users; name a claim, as in `claims = { groups = \"staff\" }`",
        ));
    }
    Ok(all)
}

/// Refuses any braces but one `{subject}` that is a whole segment. Gives what follows that.
fn after_subject(entry: &str) -> Result<&str, Error> {
    let (above, below) = entry.split_once(SUBJECT).unwrap_or(("", entry));
    let is_whole = !entry.contains(SUBJECT)
        || ((above.is_empty() || above.ends_with('/'))
            && (below.is_empty() || below.starts_with('/')));
    let is_legal = is_whole && ![above, below].iter().any(|part| part.contains(['{', '}']));
    require(
        is_legal,
        entry,
        "may hold only `{subject}`, once and as a whole segment, as in \"home/{subject}\"",
    )?;
    Ok(if entry.contains(SUBJECT) { below } else { "" })
}

fn path(entry: &str) -> Result<String, Error> {
    let stays_inside = after_subject(entry)?.split('/').all(|name| name != "..");
    require(
        stays_inside,
        entry,
        "leaves the subject's folder again; write it without `..`",
    )?;
    require(
        !entry.contains('*'),
        entry,
        "is a pattern: name a directory or a file",
    )?;
    values::path(entry)
}

fn http_rule(entry: &str) -> Result<String, Error> {
    let stays_inside = after_subject(entry)?.split('/').all(|name| name != "..");
    let above = entry.split(SUBJECT).next().unwrap_or_default();
    let is_in_path = above == entry
        || above
            .rsplit("://")
            .next()
            .is_some_and(|it| it.contains('/'));
    require(
        stays_inside && is_in_path,
        entry,
        "may have `{subject}` only in its path, and no `..` after that",
    )?;
    entry.replace(SUBJECT, "subject").parse::<HttpRule>()?;
    HttpRule::template(entry)?;
    Ok(entry.to_owned())
}

fn rate(rate: &str) -> Result<(u32, Duration), Error> {
    let parsed = rate.split_once('/').and_then(|(count, unit)| {
        Some((
            count.trim().parse().ok().filter(|count| *count > 0)?,
            humantime::parse_duration(&format!("1{}", unit.trim())).ok()?,
        ))
    });
    let has_plain_unit = |_: &_| {
        rate.rsplit('/')
            .next()
            .is_some_and(|unit| unit.trim().chars().all(char::is_alphabetic))
    };
    parsed.filter(has_plain_unit).ok_or_else(|| {
        Error::new(format!(
            "{rate:?} is not a rate such as \"100/s\" or \"600/min\""
        ))
    })
}
