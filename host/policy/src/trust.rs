//! Which parts of a plugin's grant need a person's approval, and whether a stored approval still holds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::protected::{holds_history, is_protected};
use crate::terms::denies_as_much;
use crate::{Access, ByPath, HttpRule, PathEntry, PathList, PluginConfig, Terms, ToolPattern};

/// One thing that reaches past the project's own unprotected files. Approvals are stored in this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Approvable {
    Read(ApprovablePath),
    Write(ApprovablePath),
    Http(String),
    PrivateNetwork(IpNet),
    /// An entry of `origins`.
    Origin(String),
    PassEnv(String),
    Secret {
        name: String,
        source: String,
        route: String,
    },
    /// Calling the tools of one plugin that match a pattern.
    Calls {
        pattern: String,
        plugin: String,
    },
    /// The remote MCP server at this URL.
    Server(String),
    /// State under an `id` that another project on this machine has too.
    SharedState(String),
    /// State and open questions, kept on the server at this address.
    StateServer(String),
    /// `[network]`: the proxy without its credentials, and the digest of the `ca-file`.
    Network {
        proxy: Option<String>,
        authorities: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ApprovablePath {
    path: PathBuf,
    /// The protected name that the path opens, as in [`PathEntry`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lifts: Option<PathBuf>,
    /// Version 1 of the stored approvals has no terms, and keeps the `deny` patterns with each path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    deny: Vec<String>,
}

impl Approvable {
    /// What has to be approved for `entry`, or None if it stays within the project at `root` and
    /// lifts no protection.
    pub fn of_path(entry: &PathEntry, root: &Path) -> Option<Self> {
        if entry.is_own(root) {
            return None;
        }
        let path = ApprovablePath {
            path: entry.real.clone(),
            lifts: entry.lifts.clone(),
            deny: Vec::new(),
        };
        Some(if entry.access == Access::Write {
            Self::Write(path)
        } else {
            Self::Read(path)
        })
    }

    /// What the lists of `table` ask for. `paths` are its `read` and `write` entries.
    pub fn listed_in(table: &PluginConfig, paths: &PathList, root: &Path) -> Vec<Self> {
        (paths
            .entries
            .iter()
            .filter_map(|entry| Self::of_path(entry, root)))
        .chain(table.http.iter().map(|rule| Self::Http(rule.to_string())))
        .chain(
            table
                .private_networks
                .iter()
                .copied()
                .map(Self::PrivateNetwork),
        )
        .chain((table.origins.0.iter()).map(|moved| Self::Origin(moved.to_string())))
        .chain(table.pass_env.iter().cloned().map(Self::PassEnv))
        .collect()
    }

    /// What has to be approved for `pattern`. `owners` has the name of each tool that could be called, and its plugin.
    pub fn of_calls<'a>(
        pattern: &ToolPattern,
        owners: impl Iterator<Item = (&'a String, &'a String)>,
    ) -> impl Iterator<Item = Self> {
        let matched = owners.filter(|(tool, _)| pattern.matches(tool));
        let plugins = BTreeSet::from_iter(matched.map(|(_, plugin)| plugin));
        plugins.into_iter().map(|plugin| Self::Calls {
            pattern: pattern.to_string(),
            plugin: plugin.clone(),
        })
    }

    /// The pattern and the plugin of an approval of `calls`.
    pub fn calls(&self) -> Option<(ToolPattern, &String)> {
        let Self::Calls { pattern, plugin } = self else {
            return None;
        };
        Some((pattern.parse().ok()?, plugin))
    }

    /// Whether `table` still asks for it, though in none of the lists that [`Self::listed_in`] reads.
    fn is_asked_beside_lists(&self, table: &PluginConfig) -> bool {
        match self {
            Self::Read(_)
            | Self::Write(_)
            | Self::Http(_)
            | Self::PrivateNetwork(_)
            | Self::Origin(_)
            | Self::PassEnv(_) => false,
            Self::Secret { name, .. } => table.secrets.iter().any(|secret| secret.name == *name),
            Self::Calls { .. } => {
                (self.calls()).is_some_and(|(it, _)| it.is_covered_by(&table.calls))
            }
            Self::Server(_) => table.source.is_server(),
            Self::SharedState(_) => table.state,
            Self::StateServer(_) | Self::Network { .. } => true,
        }
    }

    fn path_entry(&self) -> Option<PathEntry> {
        let (access, ApprovablePath { path, lifts, .. }) = match self {
            Self::Read(path) => (Access::Read, path),
            Self::Write(path) => (Access::Write, path),
            _ => return None,
        };
        Some(PathEntry {
            access,
            real: path.clone(),
            lifts: lifts.clone(),
        })
    }

    /// Whether approving this also approves `other`. Paths are judged as a whole list, and not here.
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Http(ours), Self::Http(theirs)) if ours != theirs => {
                matches!((ours.parse::<HttpRule>(), theirs.parse()), (Ok(ours), Ok(theirs)) if ours.covers(&theirs))
            }
            (Self::PrivateNetwork(ours), Self::PrivateNetwork(theirs)) => ours.contains(theirs),
            (Self::Calls { .. }, Self::Calls { .. }) => (self.calls().zip(other.calls()))
                .is_some_and(|(ours, theirs)| ours.1 == theirs.1 && ours.0.covers(&theirs.0)),
            _ => self == other,
        }
    }
}

/// What a person approved for one plugin, as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    /// The plugin's digest or, for one that is not pinned, its source.
    subject: String,
    grants: Vec<Approvable>,
    /// The restrictions that were in force at approval. Version 1 stored none, and such an approval
    /// gets the terms of the table with which it is next loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    terms: Option<Terms>,
}

impl Approved {
    pub fn new(subject: String, grants: Vec<Approvable>, terms: Terms) -> Self {
        Self {
            subject,
            grants,
            terms: Some(terms),
        }
    }

    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Whether `wanted` was among the grants, whatever has become of the table since.
    pub fn lists(&self, subject: &str, wanted: &Approvable) -> bool {
        self.subject == subject && self.grants.contains(wanted)
    }

    pub fn is_version_1_of(&self, subject: &str) -> bool {
        self.terms.is_none() && self.subject == subject
    }

    /// A version 1 approval, with the terms that are in force `now`. None if it has its own.
    pub fn with_first_terms(&self, now: &Terms) -> Option<Self> {
        if self.terms.is_some() {
            return None;
        }
        let mut grants = self.grants.clone();
        grants.retain_mut(|grant| {
            let (Approvable::Read(path) | Approvable::Write(path)) = grant else {
                return true;
            };
            // Version 1 compared real paths alone, so its approval holds for a protected name that leads there.
            let is_lifting = now.lifting.contains(&path.path)
                || is_protected(&path.path, Path::new(""), Access::Write);
            path.lifts = is_lifting.then(|| path.path.clone());
            denies_as_much(&now.deny, &std::mem::take(&mut path.deny))
        });
        Some(Self::new(self.subject.clone(), grants, now.clone()))
    }

    /// What this approval comes to for the bytes `subject`, under the terms that are in force `now`.
    pub fn in_force(&self, subject: &str, now: &Terms) -> InForce {
        if self.subject != subject {
            return InForce::default();
        }
        let Some(terms) = &self.terms else {
            return self
                .with_first_terms(now)
                .map(|first| first.in_force(subject, now))
                .unwrap_or_default();
        };
        let mut paths = terms.own_paths.clone();
        paths
            .entries
            .extend(self.grants.iter().filter_map(Approvable::path_entry));
        if let Some(key) = terms.first_loosened(now, &paths) {
            return InForce {
                loosened: Some(key),
                ..InForce::default()
            };
        }
        InForce {
            grants: self.grants.clone(),
            paths,
            reads_now: now.own_paths.reads.clone(),
            loosened: None,
        }
    }
}

/// The approved grants that hold for a plugin's table as it is now. The default is none.
#[derive(Debug, Default)]
pub struct InForce {
    grants: Vec<Approvable>,
    paths: PathList,
    reads_now: ByPath<PathBuf>,
    /// The key that has become less strict since the approval, so that nothing holds.
    pub loosened: Option<String>,
}

impl InForce {
    pub fn covers(&self, wanted: &Approvable) -> bool {
        match wanted.path_entry() {
            Some(entry) => self.paths.covers(&entry, &self.reads_now),
            None => {
                self.grants.contains(wanted) || self.grants.iter().any(|grant| grant.covers(wanted))
            }
        }
    }

    /// What stays approved once a command has changed the table into `table`, whose lists ask for `listed`.
    /// What the table no longer asks for is dropped, so that it cannot come back beside a later grant.
    pub fn carried_to(&self, table: &PluginConfig, listed: Vec<Approvable>) -> Vec<Approvable> {
        let beside_lists = self
            .grants
            .iter()
            .filter(|grant| grant.is_asked_beside_lists(table))
            .cloned();
        listed
            .into_iter()
            .filter(|approvable| self.covers(approvable))
            .chain(beside_lists)
            .collect()
    }
}

impl std::fmt::Display for ApprovablePath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(name) = self.lifts.as_ref().filter(|name| **name != self.path) {
            write!(f, " (as {})", name.display())?;
        }
        if self.lifts.as_deref().is_some_and(holds_history) {
            write!(f, " ({HISTORY_WARNING})")?;
        }
        Ok(())
    }
}

/// What a person is told of a path that [`holds_history`].
pub const HISTORY_WARNING: &str = "it holds every committed file, denied and protected ones too";

impl std::fmt::Display for Approvable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read {path}"),
            Self::Write(path) => write!(f, "write {path}"),
            Self::Http(rule) => write!(f, "http {rule}"),
            Self::PrivateNetwork(range) => write!(f, "private-networks {range}"),
            Self::Origin(moved) => write!(f, "origins: {moved}"),
            Self::PassEnv(name) => write!(f, "pass-env {name}"),
            Self::Secret {
                name,
                source,
                route,
            } => write!(f, "secret {name}: {source}, sent {route}"),
            Self::Calls { pattern, plugin } => write!(f, "calls {pattern} of {plugin}"),
            Self::Server(url) => write!(f, "send calls to {url}, which runs outside the sandbox"),
            Self::StateServer(url) => write!(f, "keep state and approvals at {url}"),
            Self::SharedState(id) => {
                write!(f, "state, shared with another project whose id is {id}")
            }
            Self::Network { proxy, authorities } => {
                f.write_str("network")?;
                proxy
                    .iter()
                    .try_for_each(|proxy| write!(f, " through the proxy {proxy}"))?;
                authorities
                    .iter()
                    .try_for_each(|digest| write!(f, " trusting the ca-file {digest}"))
            }
        }
    }
}
