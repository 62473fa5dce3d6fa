//! Works out the files that no grant opens: toolcell's own, and those on which a configuration rests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolcell_broker::files::resolve_on_disk;
use toolcell_config::FILE_NAME;
use toolcell_core::{Error, ProblemKind};
use toolcell_policy::{Access, Config, OffLimits, is_protected};
use toolcell_store::{Home, LOCK_FILE};

use crate::host::Host;
use crate::location::{Location, foreign_owner};
use crate::{clients, network, state};

/// The files that are closed to tools, as absolute paths that may still pass through links.
#[derive(Clone, Default)]
pub struct Closed {
    /// Closed to all access.
    pub sealed: Vec<PathBuf>,
    /// Closed to writing.
    pub frozen: Vec<PathBuf>,
}

impl Closed {
    /// Closes a configuration's file to writing, and to reading too if it holds a password.
    pub fn add_configuration(&mut self, file: PathBuf, has_password: bool) {
        (if has_password {
            &mut self.sealed
        } else {
            &mut self.frozen
        })
        .push(file);
    }

    /// Adds these files to `off_limits`. The links that lead to them are closed to writing too.
    fn add_to(&self, root: &Path, off_limits: &mut OffLimits) {
        let sealed = self.sealed.iter().map(|path| (path, true));
        for (path, is_sealed) in sealed.chain(self.frozen.iter().map(|path| (path, false))) {
            let found = resolve_on_disk(root, path);
            found.links.iter().for_each(|link| off_limits.freeze(link));
            if is_sealed {
                off_limits.seal(&found.real)
            } else {
                off_limits.freeze(&found.real)
            }
        }
    }

    fn add_project(&mut self, location: &Location, config: &Config) {
        if let Some(file) = location.file() {
            self.add_configuration(file, config.has_password());
            self.frozen.push(location.root.join(LOCK_FILE));
        }
        let secret_files = config.secrets().filter_map(|secret| secret.source.file());
        self.sealed
            .extend(secret_files.map(|file| location.absolute(file)));
        self.sealed
            .extend(clients::token_files(location, &config.server));
        for plugin in &config.plugins {
            let files = plugin
                .verify_key
                .as_deref()
                .into_iter()
                .chain(plugin.source.file());
            self.frozen
                .extend(files.map(|path| location.absolute(path)));
        }
        self.frozen
            .extend(network::ca_file(&config.network, &location.root));
    }
}

/// All that is closed to the tools of `config`, given the files of the `ceilings`.
pub(crate) fn off_limits(
    host: &Host,
    config: &Config,
    ceilings: &Closed,
) -> Result<OffLimits, Error> {
    let mut closed = ceilings.clone();
    // Another run may use the platform's directories even though this one does not.
    let homes = [Some(host.home.clone()), Home::platform().ok()]
        .into_iter()
        .flatten();
    closed
        .sealed
        .extend(homes.flat_map(|home| [home.data, home.cache]));
    closed.sealed.extend(host.options.sealed.iter().cloned());
    let [certificate, key] = state::identity_files();
    closed.frozen.extend(certificate);
    closed.sealed.extend(key);
    let binaries = std::env::current_exe()
        .ok()
        .into_iter()
        .chain(host.options.compiler.clone());
    closed.frozen.extend(binaries);
    closed.add_project(&host.location, config);
    for root in enclosing_projects(&host.location, config) {
        let other = Location::at(root);
        let config = other.config().map_err(|error| {
            error.context(format!(
                "cannot tell which files the project in {} closes to tools",
                other.root.display()
            ))
        })?;
        closed.add_project(&other, &config);
    }
    let mut off_limits = OffLimits::default();
    let root = &host.location.root;
    closed.add_to(root, &mut off_limits);
    for path in granted_paths(config).map(|path| host.location.absolute(path)) {
        if is_protected(&path, Path::new(""), Access::Write) && !root.starts_with(&path) {
            off_limits.note_lifted(&resolve_on_disk(root, &path).real);
        }
    }
    Ok(off_limits)
}

/// Adds what another project closes, whose `file` lies below a granted directory. A file there that
/// does not parse is most likely a sample or a test's, and closes nothing.
///
/// Gives false if the file could not be read, and should be tried again.
pub(crate) fn add_nested_project(file: &Path, off_limits: &mut OffLimits) -> bool {
    let Some(nested) = file.parent().map(|root| Location::at(root.to_owned())) else {
        return true;
    };
    let config = match nested.config() {
        Ok(config) => config,
        Err(error) => return error.kind() != ProblemKind::Io,
    };
    let mut closed = Closed::default();
    closed.add_project(&nested, &config);
    closed.add_to(&nested.root, off_limits);
    true
}

fn granted_paths(config: &Config) -> impl Iterator<Item = &String> {
    (config.plugins.iter()).flat_map(|plugin| plugin.read.iter().chain(&plugin.write))
}

/// The other projects that a granted path lies in. What they close stays closed, under `--plugin` too.
pub(crate) fn enclosing_projects(location: &Location, config: &Config) -> BTreeSet<PathBuf> {
    let granted = Vec::from_iter(granted_paths(config).map(|path| location.resolve(path).real));
    let around: BTreeSet<&Path> = granted.iter().flat_map(|path| path.ancestors()).collect();
    let is_other_project = |directory: &&Path| {
        let file = directory.join(FILE_NAME);
        // Another user must not be able to stop this one's tools with a file in `/tmp`.
        Some(&file) != location.file().as_ref() && file.is_file() && foreign_owner(&file).is_none()
    };
    around
        .into_iter()
        .filter(is_other_project)
        .map(Path::to_owned)
        .collect()
}
