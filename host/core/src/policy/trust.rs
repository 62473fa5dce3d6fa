//! Which parts of a grant need a person's approval.

use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Access, FileGrant, GrantedPath, HttpRule, is_protected};

/// One thing that reaches past the project's own unprotected files. Approvals are stored in this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    /// With the `deny` patterns that hold for it, since dropping one widens it.
    Read {
        path: PathBuf,
        deny: Vec<String>,
    },
    Write {
        path: PathBuf,
        deny: Vec<String>,
    },
    Http(String),
    PrivateNetwork(IpNet),
    PassEnv(String),
    Secret {
        name: String,
        source: String,
        route: String,
    },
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

impl Reach {
    /// None if `granted` stays within the project and lifts no protection.
    pub fn of_path(granted: &GrantedPath, files: &FileGrant, deny: &[String]) -> Option<Self> {
        if granted.real.starts_with(&files.root) && !is_protected(&granted.real, &files.root, granted.access)
        {
            return None;
        }
        let (path, deny) = (granted.real.clone(), deny.to_vec());
        Some(if granted.access == Access::Write {
            Self::Write { path, deny }
        } else {
            Self::Read { path, deny }
        })
    }

    /// Whether approving this also approves `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Read { path, deny } | Self::Write { path, deny },
                Self::Read { path: inner, deny: now },
            ) => {
                inner.starts_with(path)
                    && !is_protected(inner, path, Access::Read)
                    && denies_as_much(now, deny)
            }
            (Self::Write { path, deny }, Self::Write { path: inner, deny: now }) => {
                inner.starts_with(path)
                    && !is_protected(inner, path, Access::Write)
                    && denies_as_much(now, deny)
            }
            (Self::Http(ours), Self::Http(theirs)) => match (ours.parse::<HttpRule>(), theirs.parse()) {
                (Ok(ours), Ok(theirs)) => ours.covers(&theirs),
                _ => false,
            },
            (Self::PrivateNetwork(ours), Self::PrivateNetwork(theirs)) => ours.contains(theirs),
            _ => self == other,
        }
    }
}

/// Order matters once a pattern is negated, so then patterns can only be appended.
fn denies_as_much(now: &[String], approved: &[String]) -> bool {
    let negated = |pattern: &String| pattern.starts_with('!');
    match now.strip_prefix(approved) {
        Some(added) => approved.is_empty() || !added.iter().any(negated),
        None => {
            !now.iter().any(negated)
                && approved.iter().all(|pattern| negated(pattern) || now.contains(pattern))
        }
    }
}

impl std::fmt::Display for Reach {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Read { path, .. } => write!(f, "read {}", path.display()),
            Self::Write { path, .. } => write!(f, "write {}", path.display()),
            Self::Http(rule) => write!(f, "http {rule}"),
            Self::PrivateNetwork(range) => write!(f, "private-networks {range}"),
            Self::PassEnv(name) => write!(f, "pass-env {name}"),
            Self::Secret { name, source, route } => write!(f, "secret {name}: {source}, sent {route}"),
            Self::StateServer(url) => write!(f, "keep state and approvals at {url}"),
            Self::SharedState(id) => write!(f, "state, shared with another project whose id is {id}"),
            Self::Network { proxy, authorities } => {
                f.write_str("network")?;
                proxy.iter().try_for_each(|proxy| write!(f, " through the proxy {proxy}"))?;
                authorities.iter().try_for_each(|digest| write!(f, " trusting the ca-file {digest}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &str, deny: &[&str]) -> Reach {
        Reach::Read { path: path.into(), deny: deny.iter().map(|pattern| pattern.to_string()).collect() }
    }

    #[test]
    fn narrowing_is_covered_and_widening_is_not() {
        let approved = read("/home/u", &["*.db"]);
        assert!(approved.covers(&read("/home/u/docs", &["tmp", "*.db"])));
        assert!(!approved.covers(&read("/home", &["*.db"])));
        assert!(!approved.covers(&read("/home/u/.ssh", &["*.db"])));
        assert!(!approved.covers(&read("/home/u", &[])));
        assert!(!approved.covers(&read("/home/u", &["*.db", "!a.db"])));
    }
}
