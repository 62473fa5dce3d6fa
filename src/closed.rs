//! Works out the files that no grant opens: toolcell's own, and those on which a configuration rests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolcell_core::config::{Config, FILE_NAME};
use toolcell_core::policy::OffLimits;
use toolcell_runtime::resolve_on_disk;
use toolcell_store::{Home, LOCK_FILE};

use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::project::{self, Origin, Project};
use crate::{Error, network};

/// Absolute paths, which may still pass through links.
#[derive(Default)]
pub struct Closed {
    /// Closed to all access.
    pub sealed: Vec<PathBuf>,
    /// Closed to writing.
    pub frozen: Vec<PathBuf>,
}

impl Closed {
    /// A file that holds a password cannot be read either.
    pub fn add_configuration(&mut self, file: PathBuf, has_password: bool) {
        (if has_password { &mut self.sealed } else { &mut self.frozen }).push(file);
    }

    fn add_project(&mut self, project: &Project, config: &Config) {
        if let Some(file) = project.file() {
            self.add_configuration(file, config.has_password());
            self.frozen.push(project.root.join(LOCK_FILE));
        }
        let secret_files = config.secrets().filter_map(|secret| secret.source.file());
        self.sealed.extend(secret_files.map(|file| project.absolute(file)));
        let sources =
            config.plugins.iter().flat_map(|plugin| plugin.verify_key.iter().chain([&plugin.source]));
        self.frozen.extend(sources.map(|path| project.absolute(path)));
        self.frozen.extend(network::ca_file(&config.network, &project.root));
    }
}

/// The links that lead to these files are frozen with them.
pub fn off_limits(host: &Host, config: &Config, ceilings: &Ceilings) -> Result<OffLimits, Error> {
    let mut closed = Closed::default();
    // Another run may use the platform's directories even though this one does not.
    let homes = [Some(host.home.clone()), Home::platform().ok()].into_iter().flatten();
    closed.sealed.extend(homes.flat_map(|home| [home.data, home.cache]));
    closed.sealed.extend(host.builder.sealed.iter().cloned());
    closed.frozen.extend(std::env::current_exe().ok().into_iter().chain(host.builder.compiler.clone()));
    closed.add_project(&host.project, config);
    for root in enclosing_projects(&host.project, config) {
        let other = Project { origin: Origin::Root(root.clone()), root };
        let config = other.config().map_err(|error| {
            error.context(format!(
                "cannot tell which files the project in {} closes to tools",
                other.root.display()
            ))
        })?;
        closed.add_project(&other, &config);
    }
    ceilings.add_files(&mut closed);

    let mut off_limits = OffLimits::default();
    let sealed = closed.sealed.iter().map(|path| (path, true));
    for (path, is_sealed) in sealed.chain(closed.frozen.iter().map(|path| (path, false))) {
        let found = resolve_on_disk(&host.project.root, path);
        found.links.iter().for_each(|link| off_limits.freeze(link));
        if is_sealed { off_limits.seal(&found.real) } else { off_limits.freeze(&found.real) }
    }
    Ok(off_limits)
}

/// The other projects that a granted path lies in. What they close stays closed, under `--plugin` too.
pub fn enclosing_projects(project: &Project, config: &Config) -> BTreeSet<PathBuf> {
    let granted = config.plugins.iter().flat_map(|plugin| plugin.read.iter().chain(&plugin.write));
    let granted = Vec::from_iter(granted.map(|path| project.resolve(path).real));
    let around: BTreeSet<&Path> = granted.iter().flat_map(|path| path.ancestors()).collect();
    let is_other_project = |directory: &&Path| {
        let file = directory.join(FILE_NAME);
        // Another user must not be able to stop this one's tools with a file in `/tmp`.
        Some(&file) != project.file().as_ref() && file.is_file() && project::foreign_owner(&file).is_none()
    };
    around.into_iter().filter(is_other_project).map(Path::to_owned).collect()
}
