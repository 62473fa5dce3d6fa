//! What a person has approved in one project, as it is stored.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolcell_core::Error;
use toolcell_policy::flow::FlowApprovals;
use toolcell_policy::{Approved, InForce, ProjectApprovable, Terms};

use crate::files::{self, cannot};
use crate::{Digest, Home};

/// Version 1 had no `project_grants` and no `flow`, and its plugins had no terms.
const VERSION: u32 = 2;
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Approvals {
    version: u32,
    project: String,
    #[serde(default, rename = "project-grants")]
    pub project_grants: Vec<ProjectApprovable>,
    #[serde(default, skip_serializing_if = "FlowApprovals::is_default")]
    pub flow: FlowApprovals,
    pub plugins: BTreeMap<String, Approved>,
}

impl Approvals {
    pub fn path(home: &Home, project: &Path) -> PathBuf {
        home.data.join(format!(
            "approvals/{}.json",
            Digest::of(project.as_os_str().as_encoded_bytes()).hex()
        ))
    }

    pub fn load(home: &Home, project: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = Self::path(home, project);
        let bytes = match files::read_at_most(&path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                return Err(Error::new(format!(
                    "{} is damaged ({error}); delete it and run `toolcell policy:trust`",
                    path.display()
                )));
            }
            bytes => bytes.map_err(cannot("read", &path))?,
        };
        let unusable = |problem: String| Error::new(format!("{} {problem}", path.display()));
        let damaged = |error| {
            unusable(format!(
                "is damaged ({error}); delete it and run `toolcell policy:trust`"
            ))
        };
        match serde_json::from_slice::<Versioned>(&bytes)
            .map_err(damaged)?
            .version
        {
            1..=VERSION => serde_json::from_slice(&bytes).map_err(damaged),
            version => Err(unusable(format!("has version {version}; upgrade toolcell"))),
        }
    }

    /// The directory of the project whose approvals are in `file`.
    pub(crate) fn project_of(file: &Path) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct Owned {
            project: PathBuf,
        }
        let bytes = files::read_at_most(file, MAX_FILE_BYTES).ok()?;
        Some(serde_json::from_slice::<Owned>(&bytes).ok()?.project)
    }

    /// What holds for the bytes `subject` of `plugin`, whose table has the terms `now`.
    pub fn in_force(&self, plugin: &str, subject: &str, now: &Terms) -> InForce {
        self.plugins
            .get(plugin)
            .map(|approved| approved.in_force(subject, now))
            .unwrap_or_default()
    }

    /// Adds `reach`. A plugin has one approved source, so an earlier one is dropped.
    pub fn add_project_grant(&mut self, reach: ProjectApprovable) {
        if let ProjectApprovable::Source { plugin, .. } = &reach {
            self.forget_source(plugin);
        }
        self.project_grants.push(reach);
    }

    /// Drops all that was approved under a plugin's name.
    pub fn forget(&mut self, plugin: &str) {
        self.plugins.remove(plugin);
        self.flow.labels.remove(plugin);
        self.forget_source(plugin);
    }

    fn forget_source(&mut self, name: &str) {
        self.project_grants.retain(
            |reach| !matches!(reach, ProjectApprovable::Source { plugin, .. } if plugin == name),
        );
    }

    /// Takes the lock on editing the project's `toolcell.toml`, which is held until the returned file is dropped.
    pub fn lock_for_editing(home: &Home, project: &Path) -> Result<std::fs::File, Error> {
        files::lock(&Self::path(home, project).with_extension("edit"))
    }

    /// Changes what is stored, while no other process can.
    pub fn update(
        home: &Home,
        project: &Path,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Error> {
        let path = Self::path(home, project);
        let _lock = files::lock(&path.with_extension("lock"))?;
        let mut approvals = Self {
            version: VERSION,
            project: project.display().to_string(),
            ..Self::load(home, project)?
        };
        change(&mut approvals);
        let json = serde_json::to_vec_pretty(&approvals)
            .map_err(|error| Error::new(format!("cannot store the approval: {error}")))?;
        files::write_atomically(&path, &json)
    }
}
