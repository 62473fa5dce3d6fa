use std::path::Path;

use super::{Access, HttpRule, PathEntry, PathList};
use crate::Capability;

/// What one ceiling lets a project grant by flag, with real paths.
#[derive(Debug, Default)]
pub struct Grantable {
    pub paths: PathList,
    pub http: Vec<HttpRule>,
    pub pass_env: Vec<String>,
    pub state: bool,
}

impl Grantable {
    fn opens(&self, path: &Path, access: Access) -> bool {
        self.paths.covers(&PathEntry { access, real: path.to_owned(), lifts: None }, &[])
    }

    pub fn covers(&self, rule: &HttpRule) -> bool {
        self.http.iter().any(|top| top.covers(rule))
    }

    pub(super) fn allows(&self, capability: Capability, value: &str) -> bool {
        match capability {
            Capability::Read => self.opens(Path::new(value), Access::Read),
            Capability::Write => self.opens(Path::new(value), Access::Write),
            Capability::Http => value.parse().is_ok_and(|rule| self.covers(&rule)),
            Capability::Env => self.pass_env.iter().any(|name| name == value),
            Capability::State => self.state,
            _ => false,
        }
    }
}
