//! The few of git's settings that the host passes on from the closed `config`.

use common::show::Attempt;
use gix_attributes::glob::pattern::Case;
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::layout::Layout;

pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// Fails for a repository in a format that would be misread.
    pub fn read(layout: &Layout) -> Result<Self> {
        let settings = Self(files::git_settings(&layout.shared).attempt("read", &layout.shared)?);
        if settings
            .get("extensions.objectformat")
            .is_some_and(|format| format != "sha1")
        {
            bail!("this repository uses SHA-256, and only SHA-1 repositories can be read");
        }
        if settings
            .get("extensions.refstorage")
            .is_some_and(|format| format != "files")
        {
            bail!("this repository keeps its branches in a reftable, which cannot be read");
        }
        Ok(settings)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let found = self.0.iter().rfind(|(name, _)| name == key);
        found.map(|(_, value)| &**value)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        let value = self.get(key)?.to_ascii_lowercase();
        Some(!matches!(&*value, "false" | "no" | "off" | "0"))
    }

    pub fn case(&self) -> Case {
        match self.flag("core.ignorecase") {
            Some(true) => Case::Fold,
            _ => Case::Sensitive,
        }
    }

    pub fn is_partial_clone(&self) -> bool {
        let mut keys = self.0.iter().map(|(key, _)| key);
        keys.any(|key| key == "extensions.partialclone" || key.ends_with(".promisor"))
    }
}
