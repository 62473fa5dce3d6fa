//! The narrowest grant for one recorded denial. The record is a hostile plugin's work, and may be old:
//! its resource is parsed, and held against the disk and the policy as they are now.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use toolcell_config::values;
use toolcell_core::{Capability, Cause, text};
use toolcell_policy::{Access, HttpRule, Need, PathEntry, Redirects, Target, path_covers};
use toolcell_project::{Location, grant};
use url::Url;

use crate::show::PluginTool;

/// Why a denial gets no suggestion.
pub type Reason = &'static str;

const GRANTED: Reason = "granted already";
const WILDCARD: Reason = "a wildcard";
const UNFIT: Reason = "not something that a grant can name";

#[derive(Clone, PartialEq)]
pub enum Suggested {
    Path(Access, PathBuf),
    Http(HttpRule),
    Env(String),
    State,
}

impl Suggested {
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path(held, top), Self::Path(access, path)) => {
                path_covers((*held, top), (*access, path))
            }
            (Self::Http(ours), Self::Http(theirs)) => ours.covers(theirs),
            _ => self == other,
        }
    }
}

pub struct Candidate {
    pub wanted: Suggested,
    /// Why a person has to look at the grant before it is made.
    pub caution: Option<&'static str>,
}

/// Succeeds only for a `cause` that a new grant would mend.
pub fn mendable(cause: Cause) -> Result<(), Reason> {
    match cause {
        Cause::NotGranted => Ok(()),
        Cause::Untrusted => Err("waiting for `toolcell policy:trust`"),
        Cause::Protected => Err("protected"),
        Cause::DenyRule => Err("matched by a `deny` pattern"),
        _ => Err("outside the tool's needs or table, which no grant widens"),
    }
}

fn is_missing(verdict: Result<(), Cause>) -> Result<(), Reason> {
    verdict.map_or_else(mendable, |()| Err(GRANTED))
}

pub struct Judge<'a> {
    pub location: &'a Location,
    pub secret_variables: HashSet<&'a str>,
}

impl Judge<'_> {
    pub fn judge(
        &self,
        tool: PluginTool<'_>,
        capability: Capability,
        resource: &str,
    ) -> Result<Candidate, Reason> {
        // U+FFFD and `…` stand where the record has lost part of a name.
        if resource.contains(|c| text::is_hidden(c) || c == '\u{fffd}' || c == '…') {
            return Err(UNFIT);
        }
        if self.is_need_now_met(tool, capability, resource) {
            return Err(GRANTED);
        }
        match capability {
            Capability::Read => self.path(tool, Access::Read, resource),
            Capability::Write => self.path(tool, Access::Write, resource),
            Capability::Http => http(tool, resource),
            Capability::Env => self.variable(tool, resource),
            Capability::State if tool.plugin.grant.state => Err(GRANTED),
            Capability::State => {
                mendable(if tool.plugin.config.state {
                    Cause::Untrusted
                } else {
                    Cause::NotGranted
                })?;
                Ok(Candidate {
                    wanted: Suggested::State,
                    caution: None,
                })
            }
            Capability::Calls => {
                Err("a call of another tool, which `policy:grant --allow-call` grants")
            }
            _ => Err(UNFIT),
        }
    }

    /// Whether `resource` is a whole need that was denied, and a narrower grant has since let the
    /// tool start. The rest of the need is then not missed.
    fn is_need_now_met(
        &self,
        tool: PluginTool<'_>,
        capability: Capability,
        resource: &str,
    ) -> bool {
        let is_resource = |need: &Need| match (capability, need.target()) {
            (Capability::Http, Target::Fixed(rule)) => rule
                .parse::<HttpRule>()
                .is_ok_and(|rule| rule.to_string() == resource),
            (Capability::Read | Capability::Write, Target::Fixed(path)) => {
                self.location.absolute(path) == Path::new(resource)
            }
            (Capability::Read | Capability::Write, Target::Granted) => {
                self.location.root == Path::new(resource)
            }
            _ => false,
        };
        let mut needs = tool.entry.policy.declared().into_iter().flatten();
        needs.any(|need| need.capability == capability && !need.optional && is_resource(need))
            && !tool
                .entry
                .lacking
                .iter()
                .any(|denial| denial.capability == capability)
    }

    fn path(
        &self,
        tool: PluginTool<'_>,
        access: Access,
        resource: &str,
    ) -> Result<Candidate, Reason> {
        if !resource.starts_with('/') {
            return Err(UNFIT);
        }
        let root = &self.location.root;
        let files = &tool.entry.widest.files;
        let found = self.location.locate(resource, access);
        is_missing(files.check(&found.real, found.is_dir, access))?;
        let top = found.grantable.ok_or("not there")?;
        let is_inside = top.starts_with(root);
        // For a write below missing directories, the grant names more than was just checked.
        if files.grant().off_limits.covers(&top, access)
            || PathEntry::new(access, top.clone(), &[], root)
                .lifts
                .is_some()
        {
            mendable(Cause::Protected)?;
        }
        if files.grant().deny.covers(&top, top.is_dir()) {
            mendable(Cause::DenyRule)?;
        }
        let home = self.location.resolve("~").real;
        if (root.starts_with(&top) && !is_inside) || home.starts_with(&top) {
            return Err("too wide: a directory above the project, or your home");
        }
        let name = top
            .to_str()
            .filter(|name| !name.contains(text::is_hidden))
            .ok_or(UNFIT)?;
        let has_wildcard = |path: &str| {
            path.strip_prefix(&*root.to_string_lossy())
                .unwrap_or(path)
                .contains('*')
        };
        if has_wildcard(resource) || has_wildcard(name) {
            return Err(WILDCARD);
        }
        grant::granted_path(self.location, access, name).map_err(|_| UNFIT)?;
        Ok(Candidate {
            wanted: Suggested::Path(access, top),
            caution: (!is_inside).then_some("outside the project"),
        })
    }

    fn variable(&self, tool: PluginTool<'_>, name: &str) -> Result<Candidate, Reason> {
        let name = values::passed_variable(name)
            .map_err(|_| if name == "*" { WILDCARD } else { UNFIT })?;
        let grant = &tool.plugin.grant;
        let config = &tool.plugin.config;
        if self.secret_variables.contains(&*name) {
            return Err("a secret's variable");
        }
        if grant.pass_env.contains(&name) || grant.env.iter().any(|(set, _)| *set == name) {
            return Err(GRANTED);
        }
        mendable(if config.pass_env.contains(&name) {
            Cause::Untrusted
        } else {
            Cause::NotGranted
        })?;
        Ok(Candidate {
            wanted: Suggested::Env(name),
            caution: Some("from your environment"),
        })
    }
}

/// The rule to suggest. `resource` is a request's method and URL, or the rule that a tool needs.
fn http(tool: PluginTool<'_>, resource: &str) -> Result<Candidate, Reason> {
    let rule: HttpRule = resource.parse().map_err(|_| UNFIT)?;
    if !rule.names_host() {
        return Err(WILDCARD);
    }
    let (methods, target) = resource
        .rsplit_once(' ')
        .unwrap_or(("GET,POST,PUT,PATCH,DELETE", resource));
    let url = Url::parse(target).map_err(|_| UNFIT)?;
    let verdicts = methods
        .split(',')
        .filter(|method| rule.matches(method, &url));
    let verdicts = verdicts.map(|method| {
        is_missing(
            tool.entry
                .widest
                .http
                .check(method, &url, &Redirects::default()),
        )
    });
    verdicts.reduce(Result::or).unwrap_or(Err(UNFIT))?;
    let caution = rule.looks_private().then_some("a private address");
    Ok(Candidate {
        wanted: Suggested::Http(rule),
        caution,
    })
}
