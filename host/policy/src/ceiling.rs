//! Ceilings: the most that any project may grant. A ceiling grants nothing itself.
//!
//! Each capability is judged by the same `covers` as for grants and approvals, and what a ceiling does not
//! mention, it does not allow.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipnet::IpNet;
use toolcell_core::{Capability, Error, Limits, ProblemKind};

use crate::{
    Access, ByPath, Config, HttpRule, Network, OnDisk, PathEntry, PathList, PluginConfig,
    SecretSource, ServerConfig, Source, SourcePrefix, ToolPattern, mask_credentials,
};

/// One ceiling, with its paths made real and its files read.
#[derive(Debug, Default)]
pub struct Ceiling {
    pub file: PathBuf,
    pub paths: PathList,
    pub http: Vec<HttpRule>,
    pub private_networks: Vec<IpNet>,
    pub pass_env: Vec<String>,
    pub state: bool,
    pub calls: Vec<ToolPattern>,
    pub limits: Limits,
    pub secret_variables: Vec<String>,
    pub secret_files: Vec<PathBuf>,
    /// The issuers that `[server.oauth]` may name.
    pub issuers: Vec<String>,
    /// The files that a client's `token-file` may name. Their directories are real, but they may be links themselves.
    pub token_files: Vec<PathBuf>,
    /// The sources that plugins may come from, or None to allow any but a remote server.
    pub sources: Option<Vec<SourcePrefix>>,
    /// The digests of the keys of which one must have signed a plugin. None asks for no signature.
    pub verify_keys: Option<Vec<String>>,
    /// The only `[network]` that a project may have. It applies even if the project names none.
    pub network: Arc<Network>,
}

/// An entry of a project's file that a ceiling does not allow.
#[derive(Debug)]
pub struct Excess<'a> {
    ceiling: &'a Path,
    /// The keys that lead to the entry, from the plugin's table if it is in one.
    pub keys: Vec<&'a str>,
    /// The entry's place in that list, if it is one.
    pub index: Option<usize>,
    what: String,
}

impl fmt::Display for Excess<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the ceiling {} does not allow {}; ask for less, or ask its owner",
            self.ceiling.display(),
            self.what
        )
    }
}

impl From<Excess<'_>> for Error {
    fn from(excess: Excess<'_>) -> Self {
        Self::of_kind(ProblemKind::Ceiling, excess.to_string())
    }
}

impl Ceiling {
    fn excess<'a>(
        &'a self,
        keys: &[&'a str],
        index: Option<usize>,
        what: impl fmt::Display,
    ) -> Excess<'a> {
        Excess {
            ceiling: &self.file,
            keys: keys.to_vec(),
            index,
            what: what.to_string(),
        }
    }

    fn list_excess<T: fmt::Display>(
        &self,
        key: &'static str,
        entries: &[T],
        is_allowed: impl Fn(&T) -> bool,
    ) -> Option<Excess<'_>> {
        let index = entries.iter().position(|entry| !is_allowed(entry))?;
        Some(self.excess(&[key], Some(index), &entries[index]))
    }

    fn source_excess(&self, source: &Source, disk: &OnDisk<'_>) -> Option<Excess<'_>> {
        let is_allowed = match &self.sources {
            Some(all) => all.iter().any(|prefix| prefix.covers(source, &disk.real)),
            // A remote server runs outside every other limit of a ceiling, so it has to be named.
            None => !source.is_server(),
        };
        if !is_allowed {
            // A URL's query may hold a token.
            let shown = mask_credentials(source.to_string().split('?').next().unwrap_or_default());
            return Some(self.excess(&["source"], None, format!("the source {shown}")));
        }
        let can_be_signed = !source.is_builtin() && !source.is_server();
        let keys = self.verify_keys.as_ref().filter(|_| can_be_signed)?;
        let is_listed = disk
            .verify_key
            .as_ref()
            .is_some_and(|key| keys.contains(key));
        let what = "a plugin whose `verify-key` is not one of its `verify-keys`";
        (!is_listed).then(|| self.excess(&["verify-key"], None, what))
    }

    /// The first path in `asked` that this ceiling does not allow. `asked` has its `read` entries
    /// first.
    fn path_excess(&self, asked: &PathList) -> Option<Excess<'_>> {
        asked
            .entries
            .iter()
            .enumerate()
            .find_map(|(position, entry)| {
                let path = self.paths.first_uncovered(entry, &asked.reads)?;
                let what = if path == entry.real || Some(path) == entry.lifts.as_deref() {
                    path.display().to_string()
                } else {
                    format!(
                        "writing {}, which a `read` entry of the plugin would keep read-only",
                        path.display()
                    )
                };
                Some(match position.checked_sub(asked.reads.len()) {
                    None => self.excess(&["read"], Some(position), what),
                    Some(index) => self.excess(&["write"], Some(index), what),
                })
            })
    }

    fn secret_excess<'a>(
        &'a self,
        plugin: &'a PluginConfig,
        disk: &OnDisk<'_>,
    ) -> Option<Excess<'a>> {
        plugin
            .secrets
            .iter()
            .find_map(|secret| match &secret.source {
                SecretSource::Env(variable) => (!self.secret_variables.contains(variable))
                    .then(|| self.excess(&["secrets", &secret.name, "from-env"], None, variable)),
                SecretSource::File(path) => {
                    let real = (disk.real)(path);
                    (!self.secret_files.contains(&real)).then(|| {
                        self.excess(
                            &["secrets", &secret.name, "from-file"],
                            None,
                            real.display(),
                        )
                    })
                }
            })
    }

    fn grant_excess<'a>(
        &'a self,
        plugin: &'a PluginConfig,
        disk: &OnDisk<'_>,
    ) -> Option<Excess<'a>> {
        let allows_range = |range: &IpNet| {
            self.private_networks
                .iter()
                .any(|wider| wider.contains(range))
        };
        self.path_excess(&disk.paths)
            .or_else(|| {
                self.list_excess("http", &plugin.http, |rule| rule.is_covered_by(&self.http))
            })
            .or_else(|| {
                self.list_excess("private-networks", &plugin.private_networks, allows_range)
            })
            .or_else(|| {
                self.list_excess("pass-env", &plugin.pass_env, |name| {
                    self.pass_env.contains(name)
                })
            })
            .or_else(|| {
                (plugin.state && !self.state).then(|| self.excess(&["state"], None, "state"))
            })
            .or_else(|| {
                self.list_excess("calls", &plugin.calls, |it| it.is_covered_by(&self.calls))
            })
            .or_else(|| self.secret_excess(plugin, disk))
    }

    /// The key of `asked` that says something other than this ceiling's `[network]`.
    pub fn network_excess(&self, asked: &Network) -> Option<Excess<'_>> {
        let key = if asked.proxy.is_some() && asked.proxy != self.network.proxy {
            "proxy"
        } else if asked.authorities.is_some() && asked.authorities != self.network.authorities {
            "ca-file"
        } else {
            return None;
        };
        Some(self.excess(
            &["network", key],
            None,
            "a `[network]` other than its own, which applies by itself",
        ))
    }

    /// Each entry of the server's tables that this ceiling does not allow. `locate` finds a token's file.
    pub fn server_excess<'a>(
        &'a self,
        server: &'a ServerConfig,
        locate: impl Fn(&str) -> PathBuf,
    ) -> Vec<Excess<'a>> {
        let issuer = (server
            .oauth
            .iter()
            .filter(|it| !self.issuers.contains(&it.issuer)))
        .map(|it| {
            let what = format!("{}, which is not among its `issuers`", it.issuer);
            self.excess(&["server", "oauth", "issuer"], None, what)
        });
        let files = server.clients.iter().filter_map(|client| {
            let file = locate(client.token_file()?);
            let what = format!("{}, which is not among its `token-files`", file.display());
            (!self.token_files.contains(&file))
                .then(|| self.excess(&["clients", &client.name, "token-file"], None, what))
        });
        issuer.chain(files).collect()
    }

    fn allows(&self, capability: Capability, value: &str) -> bool {
        let allows_path = |access| {
            self.paths.covers(
                &PathEntry {
                    access,
                    real: value.into(),
                    lifts: None,
                },
                &ByPath::default(),
            )
        };
        match capability {
            Capability::Read => allows_path(Access::Read),
            Capability::Write => allows_path(Access::Write),
            Capability::Http => value
                .parse::<HttpRule>()
                .is_ok_and(|rule| rule.is_covered_by(&self.http)),
            Capability::Env => self.pass_env.iter().any(|name| name == value),
            Capability::State => self.state,
            Capability::Calls => self.calls.iter().any(|it| it.matches(value)),
            _ => false,
        }
    }

    /// Lowers the limits that `config` left to their defaults.
    pub fn cap_limits(&self, config: &mut Config) {
        let most = self.limits;
        let cap = |limits: &mut Limits| {
            *limits = Limits {
                timeout: limits.timeout.min(most.timeout),
                memory: limits.memory.min(most.memory),
                output: limits.output.min(most.output),
                disk: limits.disk.min(most.disk),
                download: limits.download.min(most.download),
            };
        };
        cap(&mut config.limits);
        for plugin in &mut config.plugins {
            cap(&mut plugin.limits);
            plugin
                .tools
                .iter_mut()
                .for_each(|tool| cap(&mut tool.limits));
        }
    }
}

/// Every ceiling that holds. There may be none.
#[derive(Clone, Debug, Default)]
pub struct Ceilings(pub Arc<[Ceiling]>);

impl Ceilings {
    /// What a ceiling refuses of a plugin that comes from `source`, and whose table is on `disk`.
    pub fn source_excess(&self, source: &Source, disk: &OnDisk<'_>) -> Option<Excess<'_>> {
        self.0
            .iter()
            .find_map(|ceiling| ceiling.source_excess(source, disk))
    }

    /// What a ceiling refuses of the grants in `plugin`. Its source plays no part.
    pub fn grant_excess<'a>(
        &'a self,
        plugin: &'a PluginConfig,
        disk: &OnDisk<'_>,
    ) -> Option<Excess<'a>> {
        self.0
            .iter()
            .find_map(|ceiling| ceiling.grant_excess(plugin, disk))
    }

    /// What a ceiling refuses of these paths, whose `read` entries come first.
    pub fn path_excess(&self, paths: &PathList) -> Option<Excess<'_>> {
        self.0.iter().find_map(|ceiling| ceiling.path_excess(paths))
    }

    /// Whether a grant of this one real path, rule or name would be within every ceiling.
    pub fn allow(&self, capability: Capability, value: &str) -> bool {
        self.0
            .iter()
            .all(|ceiling| ceiling.allows(capability, value))
    }
}
