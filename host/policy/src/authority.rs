//! A plugin's [`Grant`], and the [`Authority`] that one call is given out of it.
//!
//! An authority starts as the whole grant, and can only be narrowed. A denial offers a fix only if
//! that fix would work and no ceiling would refuse it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::scrub::Scrubber;
use toolcell_core::{Capability, Cause, Denial, Error, Limits};
use url::Url;

use crate::secret::{Missing, Secret};
use crate::{
    Access, Approvable, CallGrant, Ceilings, ClientScope, FileAuthority, FileGrant, HttpAuthority,
    HttpGrant, HttpRule, HttpScope, Need, Remedy, Target, ToolPattern, request_line,
};

/// All that the operator grants to one plugin.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// The plugin's name.
    pub plugin: String,
    /// Differs between two grants of one plugin that are not the same. Only a built or remote server's is worked out.
    pub revision: u64,
    pub args: Vec<String>,
    pub files: Arc<FileGrant>,
    pub http: Arc<HttpGrant>,
    pub calls: CallGrant,
    pub env: Vec<(String, String)>,
    /// The variables that are passed on, whether or not they are set.
    pub pass_env: Vec<String>,
    pub state: bool,
    pub direct_writes: bool,
    pub secrets: Vec<Arc<Secret>>,
    /// Finds this plugin's secrets in responses.
    pub scrubber: Scrubber,
    /// What the file grants, and nobody has approved.
    pub pending: Vec<Approvable>,
    pub remedy: Remedy,
    /// The ceilings in force. No denial offers a fix that one of them would refuse.
    pub ceilings: Ceilings,
}

impl Grant {
    /// Checks the grant's real paths against the ceilings again, since a link can change after the
    /// configuration was judged.
    pub fn put_under(&mut self, ceilings: &Ceilings) -> Result<(), Error> {
        self.ceilings = ceilings.clone();
        if ceilings.0.is_empty() {
            return Ok(());
        }
        let mut entries = Vec::from_iter(
            self.files
                .paths
                .iter()
                .chain(&self.files.untrusted)
                .map(|granted| granted.entry.clone()),
        );
        entries.sort_by_key(|entry| entry.access);
        ceilings
            .path_excess(&entries.into_iter().collect())
            .map_or(Ok(()), |excess| Err(excess.into()))
    }

    pub(crate) fn waiting_or_missing(&self, would_allow: impl Fn(&Approvable) -> bool) -> Cause {
        if self.pending.iter().any(would_allow) {
            Cause::Untrusted
        } else {
            Cause::NotGranted
        }
    }

    /// A denial that a grant of `resource` mends.
    pub(crate) fn denial(&self, capability: Capability, resource: &str, cause: Cause) -> Denial {
        Denial::new(capability, resource, cause).with_fix(self.fix(
            capability,
            Some(resource),
            cause,
        ))
    }

    /// How to grant `value`, if that would help and no ceiling would refuse it.
    fn fix(&self, capability: Capability, value: Option<&str>, cause: Cause) -> Option<String> {
        let helps = cause == Cause::Untrusted
            || (matches!(cause, Cause::NotGranted | Cause::Protected)
                && self.ceilings.allow(capability, value.unwrap_or_default()));
        if !helps {
            return None;
        }
        let flag = match capability {
            Capability::Env => "--pass-env".into(),
            Capability::Calls => "--allow-call".into(),
            _ => format!("--allow-{capability}"),
        };
        self.remedy.fix(cause, &flag, value)
    }
}

/// All that one call may do.
#[derive(Clone, Debug)]
pub struct Authority {
    pub files: FileAuthority,
    pub http: HttpAuthority,
    pub env: Vec<(String, String)>,
    pub state: Option<Access>,
    pub secrets: Vec<Arc<Secret>>,
    pub limits: Limits,
    /// Whether the call's writes take effect at once, and not when it succeeds.
    pub direct_writes: bool,
    /// The real paths that were put into the call's arguments in place of what the caller wrote.
    pub bound_paths: Vec<PathBuf>,
    /// The tools that the call has declared it calls. The grant has to allow each too.
    pub(crate) calls: Vec<ToolPattern>,
    /// What the caller's client is narrowed to, on a server.
    pub client: Option<Arc<ClientScope>>,
    is_previewed: bool,
    grant: Arc<Grant>,
}

impl Authority {
    /// An authority that holds the whole of `grant`.
    pub fn new(grant: Arc<Grant>, limits: Limits) -> Self {
        let files = FileAuthority::new(grant.files.clone());
        let http = HttpAuthority::new(grant.http.clone());
        Self {
            files,
            http,
            env: grant.env.clone(),
            secrets: grant.secrets.clone(),
            direct_writes: grant.direct_writes,
            bound_paths: Vec::new(),
            calls: Vec::from_iter(grant.calls.is_caller.then(ToolPattern::any)),
            client: None,
            is_previewed: false,
            state: grant.state.then_some(Access::Write),
            limits,
            grant,
        }
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub(crate) fn for_client(&self, client: Arc<ClientScope>) -> Self {
        let mut narrowed = self.clone();
        if let Some(scope) = client.files.clone() {
            narrowed.files.confine(Cause::Narrowed, scope);
        }
        if let Some(rules) = client.http.clone() {
            let urls = Vec::new();
            narrowed
                .http
                .confine(Cause::Narrowed, HttpScope { rules, urls });
        }
        narrowed.client = Some(client);
        narrowed
    }

    /// If a path went through a link that the call's client may not see, the path as it stood at that link. It is refused
    /// under that name, so that the client learns neither where the link leads nor that there is one.
    pub fn before_hidden_link<'a>(
        &self,
        links: &'a [PathBuf],
        aliases: &'a [PathBuf],
    ) -> Option<&'a Path> {
        let client = self.client.as_ref()?;
        let (scope, grant) = (client.files.as_ref()?, self.files.grant());
        let is_named = |link: &PathBuf| client.links.contains(link) || grant.names_link(link);
        let hidden = (links.iter()).find(|link| {
            grant.is_near(link) && !scope.allows(link, Access::Read) && !is_named(link)
        })?;
        let alias = aliases.iter().find(|alias| alias.starts_with(hidden));
        Some(alias.unwrap_or(hidden))
    }

    /// Takes away all that could not be undone: writes are held back, and only GET and HEAD are
    /// allowed.
    pub fn preview(&mut self) {
        self.direct_writes = false;
        self.is_previewed = true;
        self.http.confine(
            Cause::Narrowed,
            HttpScope {
                rules: vec![HttpRule::any_reading()],
                urls: Vec::new(),
            },
        );
    }

    pub fn holds_writes(&self) -> bool {
        !self.direct_writes && self.may_write()
    }

    pub fn writes_directly(&self) -> bool {
        self.direct_writes && self.may_write()
    }

    fn may_write(&self) -> bool {
        (self.files.reach().iter()).any(|(access, _)| *access == Access::Write)
    }

    /// Drops the variables, secrets, state and calls that `needs` leave out.
    pub(crate) fn keep_declared(&mut self, needs: &[Need]) {
        let declares = |capability: Capability, name: &str| {
            let mut targets = needs
                .iter()
                .filter(|need| need.capability == capability)
                .map(Need::target);
            targets.any(|target| target == Target::Granted || target == Target::Fixed(name))
        };
        // A secret that its tool names as optional, and that nobody has set, is simply not sent.
        let is_optional = |secret: &Secret| {
            needs.iter().any(|need| {
                need.capability == Capability::Secret && need.optional && need.target == secret.name
            })
        };
        self.secrets.retain(|secret| {
            declares(Capability::Secret, &secret.name)
                && !(is_optional(secret) && matches!(secret.value, Err(Missing::Unset(_))))
        });
        let placeholders: Vec<_> = self
            .secrets
            .iter()
            .flat_map(|secret| &secret.placeholder_env)
            .collect();
        self.env
            .retain(|(name, _)| declares(Capability::Env, name) || placeholders.contains(&name));
        let calls = needs.iter().filter(|it| it.capability == Capability::Calls);
        self.calls = calls.filter_map(|it| it.target.parse().ok()).collect();
        let state = [("write", Access::Write), ("read", Access::Read)];
        let declared = state
            .into_iter()
            .find(|(name, _)| declares(Capability::State, name));
        self.state = self.state.and(declared.map(|(_, access)| access));
    }

    /// The record of a refused change of state.
    pub fn state_denial(&self) -> Denial {
        let grant = &self.grant;
        let denial = |cause| Denial::new(Capability::State, "between calls", cause);
        if grant.state {
            return denial(Cause::NotDeclared);
        }
        let cause = grant.waiting_or_missing(|approvable| {
            matches!(
                approvable,
                Approvable::SharedState(_) | Approvable::StateServer(_)
            )
        });
        denial(cause).with_fix(grant.fix(Capability::State, None, cause))
    }

    /// Whether the call itself can change nothing. The tools that it may call are not counted.
    pub fn is_read_only(&self) -> bool {
        !self.may_write()
            && self.http.reach().iter().all(HttpRule::is_read_only)
            && self.state != Some(Access::Write)
    }

    /// The whole authority, with a line for each entry, for a person to approve.
    pub fn lines(&self) -> Vec<String> {
        let writable = self.files.tops(Access::Write);
        let paths = self.files.tops(Access::Read).into_iter().map(|path| {
            format!(
                "{} {}",
                if writable.contains(&path) {
                    "write"
                } else {
                    "read"
                },
                path.display()
            )
        });
        paths
            .chain(
                self.http
                    .reach()
                    .into_iter()
                    .map(|rule| format!("http {rule}")),
            )
            .chain(
                self.secrets
                    .iter()
                    .map(|secret| format!("send the secret {} {}", secret.name, secret.route)),
            )
            .chain(
                self.env
                    .iter()
                    .map(|(name, _)| format!("read the variable {name}")),
            )
            .chain(
                self.state
                    .map(|access| format!("{} its state", Capability::from(access))),
            )
            .chain(self.callable().iter().map(|tools| format!("call {tools}")))
            .collect()
    }

    /// Whether the call can read a file, state or a variable, or use a secret.
    pub fn reaches_private_data(&self) -> bool {
        self.state.is_some()
            || !(self.files.reach().is_empty() && self.env.is_empty() && self.secrets.is_empty())
    }

    pub fn is_open_world(&self) -> bool {
        !self.http.reach().is_empty()
    }

    /// The record of a refused path. Its fix grants `grantable`, which is the path or a directory above it.
    pub fn file_denial(
        &self,
        access: Access,
        path: &Path,
        grantable: Option<&Path>,
        cause: Cause,
    ) -> Denial {
        // The words are the same whatever is at the path, which may be another person's.
        if let Some(client) = &self.client
            && client
                .files
                .as_ref()
                .is_some_and(|it| !it.allows(path, access))
            && let Some(allowed) = client.shown_paths(access, &self.grant.files.root)
        {
            let capability = Capability::from(access);
            return Denial::new(capability, path.to_string_lossy(), Cause::Narrowed)
                .because(format!("this client may {capability} {allowed}"));
        }
        let grantable = grantable.filter(|_| self.files.can_be_granted(path, access));
        let name = grantable.and_then(|grantable| match cause {
            Cause::Protected => self.grant.files.name_that_lifts(path, grantable, access),
            _ => Some(grantable.to_owned()),
        });
        let fix = name.and_then(|name| self.grant.fix(access.into(), Some(name.to_str()?), cause));
        Denial::new(access.into(), path.to_string_lossy(), cause).with_fix(fix)
    }

    pub fn http_denial(&self, method: &str, url: &Url, cause: Cause) -> Denial {
        let resource = request_line(method, url);
        let fixable = resource
            .parse::<HttpRule>()
            .is_ok_and(|rule| rule.names_host() && rule.matches(method, url));
        let fix = self
            .grant
            .fix(Capability::Http, Some(&resource), cause)
            .filter(|_| fixable && cause != Cause::Protected);
        let denial = Denial::new(Capability::Http, resource, cause).with_fix(fix);
        if HttpRule::is_ambiguous(url) {
            denial.because("its path has an encoded slash or dot, which could lead elsewhere")
        } else if self.is_previewed && !matches!(method, "GET" | "HEAD") {
            denial.because(format!(
                "a dry run sends no {method}, nor does a call whose changes are shown first"
            ))
        } else {
            denial
        }
    }
}
