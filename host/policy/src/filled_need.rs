//! Decides whether a call's authority leaves anything of a need. If it leaves nothing of a required
//! one, the call is denied before it runs.

use std::path::Path;

use toolcell_core::{Capability, Cause, Denial};
use url::Url;

use crate::{
    Access, Approvable, Authority, HttpRule, Located, Need, Redirects, Target, ToolPattern,
    path_covers,
};

/// A need with its arguments filled in.
pub(crate) enum FilledNeed {
    Path(Access, Located),
    AnyPath(Access),
    Url(Url),
    Rule(HttpRule),
    /// The variable's name, or None if any granted variable will do.
    Env(Option<String>),
    Secret(Option<String>),
    State,
    Calls(ToolPattern),
}

impl FilledNeed {
    /// The need for a variable, a secret, state or calls. It is None for files and HTTP, which arguments
    /// may fill in.
    pub(crate) fn by_name(need: &Need) -> Option<Self> {
        let name = (need.target() != Target::Granted).then(|| need.target.clone());
        match need.capability {
            Capability::Env => Some(Self::Env(name)),
            Capability::Secret => Some(Self::Secret(name)),
            Capability::State => Some(Self::State),
            Capability::Calls => need.target.parse().ok().map(Self::Calls),
            _ => None,
        }
    }

    pub(crate) fn denial(&self, authority: &Authority) -> Option<Denial> {
        let grant = authority.grant();
        match self {
            Self::Path(access, found) => {
                // The tool is handed the real path, so a rule about the name that was typed is applied here.
                let cause =
                    missing_path(authority, *access, &found.real, &found.real, found.is_dir)
                        .or_else(|| {
                            authority.files.closed_by_alias(
                                &found.real,
                                &found.aliases,
                                found.is_dir,
                                *access,
                            )
                        })?;
                Some(authority.file_denial(*access, &found.real, found.grantable.as_deref(), cause))
            }
            Self::AnyPath(access) => {
                let root = &grant.files.root;
                let cause = missing_path(authority, *access, Path::new("/"), root, true)?;
                Some(authority.file_denial(*access, root, Some(root), cause))
            }
            Self::Url(url) => {
                let cause = authority
                    .http
                    .check("GET", url, &Redirects::default())
                    .err()?;
                Some(authority.http_denial("GET", url, cause))
            }
            Self::Rule(rule) => {
                let overlaps =
                    |rules: &[HttpRule]| rules.iter().any(|other| rule.narrow(other).is_some());
                if overlaps(&authority.http.reach()) {
                    return None;
                }
                let cause = if overlaps(&grant.http.rules) {
                    Cause::Narrowed
                } else if overlaps(&grant.http.untrusted) {
                    Cause::Untrusted
                } else {
                    Cause::NotGranted
                };
                let grantable = rule.clone().before_arguments().to_string();
                Some(grant.denial(Capability::Http, &grantable, cause))
            }
            Self::Env(name) => {
                let wanted = |granted: &String| name.as_ref().is_none_or(|name| name == granted);
                if grant
                    .env
                    .iter()
                    .map(|(name, _)| name)
                    .chain(&grant.pass_env)
                    .any(wanted)
                {
                    return None;
                }
                let cause = grant.waiting_or_missing(
                    |approvable| matches!(approvable, Approvable::PassEnv(name) if wanted(name)),
                );
                Some(
                    match name
                        .as_deref()
                        .filter(|name| !name.starts_with("TOOLCELL_"))
                    {
                        Some(name) => grant.denial(Capability::Env, name, cause),
                        None => Denial::new(Capability::Env, name.as_deref().unwrap_or("*"), cause),
                    },
                )
            }
            Self::Secret(name) => {
                let mut wanted = grant
                    .secrets
                    .iter()
                    .filter(|secret| name.as_ref().is_none_or(|name| *name == secret.name));
                let Some(first) = wanted.clone().next() else {
                    let name = name.as_deref().unwrap_or("NAME");
                    let resource = format!(
                        "{name} (give the plugin's table `secrets.{name}.from-env = \"VARIABLE\"`)"
                    );
                    return Some(Denial::new(Capability::Secret, resource, Cause::NotGranted));
                };
                first
                    .denial(&grant.remedy)
                    .filter(|_| wanted.all(|secret| secret.value.is_err()))
            }
            Self::Calls(wanted) => grant.missing_calls(wanted),
            Self::State => authority.state.is_none().then(|| authority.state_denial()),
        }
    }
}

/// Why `shown` is refused, if nothing at or below `top` is left. A grant narrower than the need is enough.
fn missing_path(
    authority: &Authority,
    access: Access,
    top: &Path,
    shown: &Path,
    is_dir: bool,
) -> Option<Cause> {
    let files = &authority.files;
    let cause = files.check(shown, is_dir, access).err()?;
    let below = |held: Access, path: &Path| path_covers((held, top), (access, path));
    if files
        .reach()
        .below(top)
        .any(|(held, path)| below(*held, path) && files.check(path, is_dir, access).is_ok())
    {
        return None;
    }
    let waits = files
        .grant()
        .untrusted
        .below(top)
        .any(|granted| below(granted.access, &granted.real));
    Some(if cause == Cause::NotGranted && waits {
        Cause::Untrusted
    } else {
        cause
    })
}
