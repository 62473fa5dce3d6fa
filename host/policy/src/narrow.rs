//! The rule: a call may do the grant, cut down to its tool's needs and table, filled in with its arguments.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use toolcell_core::{Capability, Cause, Denial, ErrorKind, Limits, ToolError};
use url::Url;

use crate::filled_need::FilledNeed;
use crate::path_names::{foreign_kind, of_file_url};
use crate::{
    Access, Authority, Bounds, ClientScope, Grant, HttpRule, HttpScope, Locate, Located, Need,
    Scope, Target,
};

/// How many paths or URLs one need may be filled in with.
const MAX_BOUND_VALUES: usize = 1024;
const MAX_BOUND_BYTES: usize = 16 << 10;

/// Why a call does not start.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Denied(Vec<Denial>),
    Invalid(ToolError),
}

/// All that decides what one tool's calls may do.
#[derive(Clone, Debug)]
pub struct ToolPolicy {
    granted: Authority,
    declared: Option<Arc<[Need]>>,
    layers: Arc<[(Cause, Bounds)]>,
}

impl ToolPolicy {
    /// Makes a tool's policy. If the tool has `declared` no needs, the grant and the `table` alone
    /// decide.
    pub fn new(
        grant: Arc<Grant>,
        limits: Limits,
        declared: Option<Vec<Need>>,
        table: Bounds,
    ) -> Self {
        let of = |needs: &[Need], kinds: &[Capability]| {
            Some(
                needs
                    .iter()
                    .filter(|need| kinds.contains(&need.capability))
                    .cloned()
                    .collect(),
            )
        };
        let own = declared.as_ref().map(|needs| Bounds {
            files: of(needs, &[Capability::Read, Capability::Write]),
            http: of(needs, &[Capability::Http]),
        });
        let layers = own
            .map(|own| (Cause::NotDeclared, own))
            .into_iter()
            .chain([(Cause::Narrowed, table)]);
        Self {
            granted: Authority::new(grant, limits),
            layers: layers.collect(),
            declared: declared.map(Arc::from),
        }
    }

    pub fn declared(&self) -> Option<&[Need]> {
        self.declared.as_deref()
    }

    /// The needs and table entries that arguments fill in.
    pub fn bound(&self) -> impl Iterator<Item = &Need> {
        self.layers
            .iter()
            .flat_map(|(_, bounds)| bounds.needs())
            .filter(|need| !need.arguments().is_empty())
    }

    /// The same policy, for the calls of one client of a server.
    pub fn for_client(&self, client: Arc<ClientScope>) -> Self {
        Self {
            granted: self.granted.for_client(client),
            declared: self.declared.clone(),
            layers: self.layers.clone(),
        }
    }

    /// The most that any call could do, and what is denied to every call.
    pub fn widest(&self, locate: Locate<'_>) -> Result<(Authority, Vec<Denial>), ToolError> {
        self.narrow(None, locate)
    }

    /// Gives each bound argument that was left out its `default` from the tool's input `schema`, so that it is bound too.
    pub fn fill_defaults(&self, arguments: &mut Value, schema: &Value) {
        for need in self.bound() {
            if let (Target::Argument(name), Some(given)) =
                (need.target(), arguments.as_object_mut())
                && !given.contains_key(name)
                && let Some(default) = schema["properties"][name].get("default")
            {
                given.insert(name.to_owned(), default.clone());
            }
        }
    }

    /// One call's authority. Each bound path in `arguments` is replaced by its real one.
    pub fn bind(&self, arguments: &mut Value, locate: Locate<'_>) -> Result<Authority, Refusal> {
        let (mut authority, denials) = self
            .narrow(Some(arguments), locate)
            .map_err(Refusal::Invalid)?;
        for need in self
            .bound()
            .filter(|need| matches!(need.capability, Capability::Read | Capability::Write))
        {
            if let Target::Argument(name) = need.target() {
                let paths = literals(arguments, name, need).map_err(Refusal::Invalid)?;
                authority
                    .bound_paths
                    .extend(paths.into_iter().map(|path| Path::new(path).to_owned()));
            }
        }
        if denials.is_empty() {
            Ok(authority)
        } else {
            Err(Refusal::Denied(denials))
        }
    }

    fn narrow(
        &self,
        arguments: Option<&mut Value>,
        locate: Locate<'_>,
    ) -> Result<(Authority, Vec<Denial>), ToolError> {
        let mut authority = self.granted.clone();
        let as_seen = |path: &str, access| {
            let found = locate(path, access);
            match (self.granted).before_hidden_link(&found.links, &found.aliases) {
                Some(path) => Located::nowhere(path),
                None => found,
            }
        };
        let mut binder = Binder {
            arguments,
            locate: &as_seen,
            granted: &self.granted,
            required: Vec::new(),
            named: Vec::new(),
        };
        for (cause, bounds) in self.layers.iter() {
            // The operator's table names the real places already.
            let is_declared = *cause == Cause::NotDeclared;
            let cause = |needs: &[Need]| {
                if needs.iter().any(|need| need.target.contains('{')) {
                    Cause::Narrowed
                } else {
                    *cause
                }
            };
            if let Some(needs) = &bounds.files {
                let mut scope = Scope::default();
                needs
                    .iter()
                    .try_for_each(|need| binder.files(need, &mut scope))?;
                authority.files.confine(cause(needs), scope);
            }
            if let Some(needs) = &bounds.http {
                let mut scope = HttpScope::default();
                needs
                    .iter()
                    .try_for_each(|need| binder.http(need, is_declared, &mut scope))?;
                authority.http.confine(cause(needs), scope);
            }
        }
        if let Some(needs) = &self.declared {
            authority.keep_declared(needs);
            binder.required.extend(
                needs
                    .iter()
                    .filter(|need| !need.optional)
                    .filter_map(FilledNeed::by_name),
            );
        }
        let outside_grant = binder
            .named
            .iter()
            .filter_map(|need| need.denial(&self.granted));
        let mut denials: Vec<Denial> = binder
            .required
            .iter()
            .filter_map(|need| need.denial(&authority))
            .chain(outside_grant)
            .collect();
        denials.dedup();
        Ok((authority, denials))
    }
}

struct Binder<'a> {
    /// The call's arguments, or None when working out the most that any call could do.
    arguments: Option<&'a mut Value>,
    locate: Locate<'a>,
    granted: &'a Authority,
    /// The needs of which something must be left after narrowing, or the call is denied.
    required: Vec<FilledNeed>,
    /// What arguments name for optional needs, which must at least be granted.
    named: Vec<FilledNeed>,
}

impl Binder<'_> {
    fn files(&mut self, need: &Need, Scope(scope): &mut Scope) -> Result<(), ToolError> {
        let access = need.access();
        match (need.target(), self.arguments.as_deref_mut()) {
            (Target::Argument(name), Some(arguments)) => {
                for path in literals(arguments, name, need)? {
                    let mut found = match locate_local(self.locate, name, path, access) {
                        Err(_) if need.each => continue,
                        found => found?,
                    };
                    // The tool is left to meet this refusal, and does not learn where the link leads.
                    if need.each
                        && !found.aliases.is_empty()
                        && FilledNeed::Path(access, found.clone())
                            .denial(self.granted)
                            .is_some()
                    {
                        continue;
                    }
                    // Deleting or moving a link must not do that to its target.
                    if let Some(link) = found.link.take().filter(|_| access == Access::Write) {
                        scope.push((access, std::mem::replace(&mut found.real, link)));
                    }
                    // `new/` must not quietly become a file named `new`.
                    let slash = if path.ends_with('/') && !found.is_dir {
                        "/"
                    } else {
                        ""
                    };
                    *path = (found.real.to_str().map(|real| format!("{real}{slash}")))
                        .ok_or_else(|| invalid(name, "leads to a path that is not UTF-8"))?;
                    scope.push((access, found.real.clone()));
                    let filled = if need.optional {
                        &mut self.named
                    } else {
                        &mut self.required
                    };
                    filled.extend((!need.each).then_some(FilledNeed::Path(access, found)));
                }
            }
            (Target::Above { file, argument }, Some(arguments)) => {
                let granted = &self.granted.files;
                for path in literals(arguments, argument, need)? {
                    let below = locate_local(self.locate, argument, path, access)?.real;
                    let is_there = |file: &PathBuf| {
                        let found = file.to_str().map(|file| (self.locate)(file, access));
                        found.is_some_and(|it| it.exists && !it.is_dir && it.real == *file)
                    };
                    let files = below.ancestors().skip(1).map(|above| above.join(file));
                    let files = files.filter(|file| granted.check(file, false, access).is_ok());
                    files
                        .filter(is_there)
                        .for_each(|file| scope.push((access, file)));
                }
            }
            (Target::Beside { argument, ending }, Some(arguments)) => {
                for path in literals(arguments, argument, need)? {
                    let mut beside = locate_local(self.locate, argument, path, access)?.real;
                    beside.as_mut_os_string().push(ending);
                    scope.push((access, beside));
                }
            }
            (Target::Fixed(path), _) => {
                let found = (self.locate)(path, access);
                scope.push((access, found.real.clone()));
                self.required
                    .extend((!need.optional).then_some(FilledNeed::Path(access, found)));
            }
            // With no arguments to go by, a bound need could be any granted path.
            (Target::Granted, _)
            | (Target::Argument(_) | Target::Above { .. } | Target::Beside { .. }, None) => {
                scope.push((access, Path::new("/").to_owned()));
                self.required
                    .extend((!need.optional).then_some(FilledNeed::AnyPath(access)));
            }
        }
        Ok(())
    }

    fn http(
        &mut self,
        need: &Need,
        is_declared: bool,
        scope: &mut HttpScope,
    ) -> Result<(), ToolError> {
        let origins = &self.granted.grant().http.origins;
        let rules = match (need.target(), self.arguments.as_deref_mut()) {
            (Target::Argument(name), Some(arguments)) => {
                for url in literals(arguments, name, need)? {
                    let parsed = Url::parse(url)
                        .ok()
                        .filter(|url| matches!(url.scheme(), "http" | "https"));
                    let mut parsed = parsed.ok_or_else(|| {
                        invalid(name, "is not a URL that starts with https:// or http://")
                    })?;
                    // The guest must ask for the URL as it was understood here.
                    *url = parsed.to_string();
                    parsed.set_fragment(None);
                    let parsed = origins.url(&parsed).unwrap_or(parsed);
                    scope.urls.push(parsed.clone());
                    let filled = if need.optional {
                        &mut self.named
                    } else {
                        &mut self.required
                    };
                    filled.push(FilledNeed::Url(parsed));
                }
                return Ok(());
            }
            (Target::Argument(_), None) => vec![HttpRule::any_reading()],
            (_, None) => vec![HttpRule::template(&need.target)?.before_arguments()],
            (_, Some(arguments)) => fill(HttpRule::template(&need.target)?, arguments)?,
        };
        for rule in rules {
            let real = if is_declared {
                origins.rules(rule)
            } else {
                vec![rule]
            };
            let required = real.last().filter(|_| !need.optional);
            self.required
                .extend(required.cloned().map(FilledNeed::Rule));
            scope.rules.extend(real);
        }
        Ok(())
    }
}

/// Finds what the `path` in `argument` names. One that is no local path is refused, unless a file really has that name.
fn locate_local(
    locate: Locate<'_>,
    argument: &str,
    path: &str,
    access: Access,
) -> Result<Located, ToolError> {
    let found = locate(path, access);
    let Some(kind) = foreign_kind(path).filter(|_| !found.exists) else {
        return Ok(found);
    };
    match of_file_url(path).filter(|path| !path.contains('\0')) {
        Some(path) => Ok(locate(&path, access)),
        None => Err(invalid(argument, &format!("is {kind}")).with_hint(
            "give a path on this machine, relative to the project or absolute; for a file that really has such a name, start with ./",
        )),
    }
}

fn invalid(argument: &str, problem: &str) -> ToolError {
    ToolError::new(
        ErrorKind::InvalidArguments,
        format!("`{argument}` {problem}"),
    )
}

fn too_many(argument: &str) -> ToolError {
    invalid(
        argument,
        &format!("names more than the limit of {MAX_BOUND_VALUES} paths or URLs"),
    )
}

/// What the argument `name` holds: its value, or the items of its list. `argument.field` takes a field of each.
fn values<'a>(arguments: &'a mut Value, name: &str) -> Result<Vec<&'a mut Value>, ToolError> {
    let (argument, field) = match name.split_once('.') {
        Some((argument, field)) if arguments.get(name).is_none() => (argument, Some(field)),
        _ => (name, None),
    };
    let items = match arguments.get_mut(argument) {
        None => &mut [],
        Some(Value::Array(items)) if items.len() > MAX_BOUND_VALUES => return Err(too_many(name)),
        Some(Value::Array(items)) => &mut items[..],
        Some(value) => std::slice::from_mut(value),
    };
    Ok(match field {
        Some(field) => items
            .iter_mut()
            .filter_map(|item| item.get_mut(field))
            .collect(),
        None => items.iter_mut().collect(),
    })
}

/// The strings that an argument holds, leaving out empty ones.
fn literals<'a>(
    arguments: &'a mut Value,
    name: &str,
    need: &Need,
) -> Result<Vec<&'a mut String>, ToolError> {
    let mut found = Vec::new();
    for value in values(arguments, name)? {
        match value {
            Value::String(text) if text.len() > MAX_BOUND_BYTES || text.contains('\0') => {
                return Err(invalid(
                    name,
                    "is longer than 16 KiB, or holds a NUL character",
                ));
            }
            Value::String(text) if !text.is_empty() => found.push(text),
            Value::String(_) if !need.optional && need.capability == Capability::Http => {
                return Err(invalid(name, "is empty"));
            }
            Value::String(_) if !need.optional => {
                return Err(invalid(name, "is empty; the project's directory is \".\""));
            }
            Value::String(_) | Value::Null => {}
            _ => return Err(invalid(name, "must be a string or a list of strings")),
        }
    }
    Ok(found)
}

/// One rule for each combination of the values of `template`'s arguments.
fn fill(template: HttpRule, arguments: &mut Value) -> Result<Vec<HttpRule>, ToolError> {
    let names = template.arguments();
    let mut rules = vec![template];
    for name in names {
        let mut segments = Vec::new();
        for value in values(arguments, &name)? {
            segments.push(match value {
                Value::Null => continue,
                Value::String(text) if text.is_empty() => continue,
                Value::String(text) if text.len() <= MAX_BOUND_BYTES => text.clone(),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => {
                    return Err(invalid(
                        &name,
                        "must be a short string, a number or a list of them",
                    ));
                }
            });
        }
        if segments.is_empty() {
            rules = Vec::from_iter(rules.iter().filter_map(|rule| rule.without_rest(&name)));
            continue;
        }
        if rules.iter().any(|rule| rule.joins(&name)) {
            segments = vec![segments.join(",")];
        }
        let mut filled = Vec::new();
        for segment in segments {
            if filled.len() + rules.len() > MAX_BOUND_VALUES {
                return Err(too_many(&name));
            }
            for rule in &rules {
                filled.push(rule.with_argument(&name, &segment).ok_or_else(|| {
                    invalid(
                        &name,
                        "must be one segment of a URL's path: not `.` or `..`, and with no slash at either end, nor between names unless the tool allows that",
                    )
                })?);
            }
        }
        rules = filled;
    }
    Ok(rules)
}
