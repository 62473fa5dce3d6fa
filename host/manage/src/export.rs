//! Copies a project for a container image, without its credentials.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use toolcell_config::FILE_NAME;
use toolcell_core::Error;
use toolcell_policy::{Access, FileAuthority, PluginConfig, Remedy};
use toolcell_project::{Host, Options, Settings, grant};
use toolcell_store::files::cannot;

/// Copies into `destination` what a grant of the whole project could read, and what the project's own grants
/// name. Gives the paths that were left out.
pub fn export(options: Options, destination: &Path) -> Result<Vec<PathBuf>, Error> {
    let settings = Settings::read(&Host::open(options)?)?;
    let location = &settings.host.location;
    let config = settings.config()?;
    if config.has_password() {
        return Err(Error::new(format!(
            "{FILE_NAME} holds a password, which would be copied; give the state server in TOOLCELL_STATE_URL, and the proxy in a ceiling"
        )));
    }
    let named = config
        .plugins
        .iter()
        .flat_map(|plugin| plugin.read.iter().chain(&plugin.write));
    let named = named
        .filter(|path| location.resolve(path).kind.is_some())
        .cloned();
    let everything = PluginConfig {
        read: named.chain([".".to_owned()]).collect(),
        ..PluginConfig::default()
    };
    let off_limits = settings.off_limits(config)?;
    let files = FileAuthority::new(
        grant::resolve(
            location,
            &everything,
            off_limits,
            None,
            &Remedy::None,
            |_| true,
        )?
        .files,
    );

    fs::create_dir_all(destination).map_err(cannot("create", destination))?;
    let destination = destination
        .canonicalize()
        .map_err(cannot("open", destination))?;
    if destination.starts_with(&location.root) {
        return Err(Error::new(format!(
            "{} is inside the project; name a directory outside it",
            destination.display()
        )));
    }
    let mut pending = vec![PathBuf::new()];
    let mut left_out = Vec::new();
    while let Some(directory) = pending.pop() {
        let listed = location.root.join(&directory);
        for entry in fs::read_dir(&listed).map_err(cannot("list", &listed))? {
            let entry = entry.map_err(cannot("list", &listed))?;
            let name = directory.join(entry.file_name());
            let from = location.root.join(&name);
            let to = destination.join(&name);
            let kind = entry.file_type().map_err(cannot("read", &from))?;
            let is_open = files.check(&from, kind.is_dir(), Access::Read).is_ok()
                || files.leads_to_grant(&from);
            let copied = if kind.is_symlink() && files.may_follow(&from).is_ok() {
                fs::read_link(&from).and_then(|target| symlink(target, &to))
            } else if kind.is_dir() && is_open {
                pending.push(name);
                fs::create_dir_all(&to)
            } else if kind.is_file() && is_open {
                fs::copy(&from, &to).map(drop)
            } else {
                left_out.push(name);
                Ok(())
            };
            copied.map_err(cannot("copy", &from))?;
        }
    }
    left_out.sort();
    Ok(left_out)
}
