use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use toolcell_core::Error;
use toolcell_core::policy::Reach;

use crate::files::{self, cannot};
use crate::{Digest, Home};

const VERSION: u32 = 1;

/// What a person has approved in one project.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Approvals {
    version: u32,
    project: String,
    plugins: BTreeMap<String, Approved>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Approved {
    /// The plugin's digest or, for one that is not pinned, its source.
    subject: String,
    grants: IndexSet<Reach>,
}

impl Approvals {
    pub fn path(home: &Home, project: &Path) -> PathBuf {
        home.data.join(format!("approvals/{}.json", Digest::of(project.as_os_str().as_encoded_bytes()).hex()))
    }

    pub fn load(home: &Home, project: &Path) -> Result<Self, Error> {
        let path = Self::path(home, project);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            bytes => bytes.map_err(cannot("read", &path))?,
        };
        let unusable = |problem: String| Error::new(format!("{} {problem}", path.display()));
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(approvals) if approvals.version == VERSION => Ok(approvals),
            Ok(approvals) => Err(unusable(format!("has version {}; upgrade toolcell", approvals.version))),
            Err(error) => {
                Err(unusable(format!("is damaged ({error}); delete it and run `toolcell policy:trust`")))
            }
        }
    }

    pub fn covers(&self, plugin: &str, subject: &str, wanted: &Reach) -> bool {
        let approved = self.plugins.get(plugin).filter(|approved| approved.subject == subject);
        approved.is_some_and(|Approved { grants, .. }| {
            grants.contains(wanted) || grants.iter().any(|grant| grant.covers(wanted))
        })
    }

    /// Changes what is stored for one plugin. Approvals of another subject under its name are dropped.
    pub fn update(
        home: &Home,
        project: &Path,
        plugin: &str,
        subject: &str,
        change: impl FnOnce(&mut IndexSet<Reach>),
    ) -> Result<(), Error> {
        Self::rewrite(home, project, |plugins| {
            let approved = plugins.entry(plugin.to_owned()).or_default();
            if approved.subject != subject {
                *approved = Approved { subject: subject.to_owned(), grants: IndexSet::new() };
            }
            change(&mut approved.grants);
        })
    }

    /// Drops all that was approved under a plugin's name.
    pub fn forget(home: &Home, project: &Path, plugin: &str) -> Result<(), Error> {
        Self::rewrite(home, project, |plugins| _ = plugins.remove(plugin))
    }

    fn rewrite(
        home: &Home,
        project: &Path,
        change: impl FnOnce(&mut BTreeMap<String, Approved>),
    ) -> Result<(), Error> {
        let path = Self::path(home, project);
        let _lock = files::lock(&path.with_extension("lock"))?;
        let mut plugins = Self::load(home, project)?.plugins;
        change(&mut plugins);
        let approvals = Self { version: VERSION, project: project.display().to_string(), plugins };
        let json = serde_json::to_vec_pretty(&approvals)
            .map_err(|error| Error::new(format!("cannot store the approval: {error}")))?;
        files::write_atomically(&path, &json)
    }
}
