use std::path::Path;
use std::sync::Arc;

use url::Url;

use super::{Access, FileAuthority, FileGrant, HttpAuthority, HttpGrant, HttpRule, Remedy, request_line};
use crate::{Capability, Cause, Denial, Limits};

/// All that the operator grants to one plugin.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    pub files: Arc<FileGrant>,
    pub http: Arc<HttpGrant>,
    pub env: Vec<(String, String)>,
    pub remedy: Remedy,
}

/// All that one call may do.
#[derive(Clone, Debug)]
pub struct Authority {
    pub files: FileAuthority,
    pub http: HttpAuthority,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    grant: Arc<Grant>,
}

impl Authority {
    /// The whole of `grant`.
    pub fn new(grant: Arc<Grant>, limits: Limits) -> Self {
        let (files, http) = (FileAuthority::new(grant.files.clone()), HttpAuthority::new(grant.http.clone()));
        Self { files, http, env: grant.env.clone(), limits, grant }
    }

    pub fn is_read_only(&self) -> bool {
        self.files.reach().iter().all(|(access, _)| *access == Access::Read)
            && self.http.reach().iter().all(HttpRule::is_read_only)
    }

    pub fn is_open_world(&self) -> bool {
        !self.http.reach().is_empty()
    }

    /// The record of a refused path. Its fix grants `grantable`, which is the path or a directory above it.
    pub fn file_denial(&self, access: Access, path: &Path, grantable: Option<&Path>, cause: Cause) -> Denial {
        let flag = if access == Access::Write { "--allow-write" } else { "--allow-read" };
        // No hint leads a user to open a credential.
        let fixable =
            matches!(cause, Cause::NotGranted | Cause::Untrusted) && self.files.can_be_granted(path, access);
        let fix = grantable
            .and_then(Path::to_str)
            .filter(|_| fixable)
            .and_then(|path| self.grant.remedy.fix(cause, flag, Some(path)));
        Denial { fix, ..Denial::new(access.into(), path.to_string_lossy(), cause) }
    }

    pub fn http_denial(&self, method: &str, url: &Url, cause: Cause) -> Denial {
        let resource = request_line(method, url);
        let fixable = matches!(cause, Cause::NotGranted | Cause::Untrusted)
            && resource.parse::<HttpRule>().is_ok_and(|rule| rule.names_host() && rule.matches(method, url));
        let fix = self.grant.remedy.fix(cause, "--allow-http", Some(&resource)).filter(|_| fixable);
        let note =
            if HttpRule::is_ambiguous(url) { " (with an encoded slash or dot in its path)" } else { "" };
        Denial { fix, ..Denial::new(Capability::Http, resource + note, cause) }
    }
}
