//! Turns what the configuration asks for into the grant that is in force.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::Error;
use toolcell_core::config::{Config, PluginConfig};
use toolcell_core::policy::{
    Access, DenyRules, FileGrant, Grant, GrantedPath, HttpGrant, OffLimits, Reach, Remedy,
};
use toolcell_runtime::{Kind, looks_like_pattern, resolve_on_disk};
use toolcell_store::Home;

use crate::host::Host;
use crate::project::Project;

/// toolcell's own files, plugins' sources and keys, secrets' files, and the links that lead to them.
pub fn off_limits(host: &Host, config: &Config) -> OffLimits {
    let mut off_limits = OffLimits::default();
    // Another run may use the platform's directories even though this one does not.
    let homes = [Some(host.home.clone()), Home::platform().ok()].into_iter().flatten();
    let secret_files =
        config.secrets().filter_map(|secret| Some(host.project.absolute(secret.source.file()?)));
    let sealed = (homes.flat_map(|home| [home.data, home.cache]))
        .chain(secret_files)
        .chain(host.builder.sealed.iter().cloned())
        .map(|path| (path, true));
    let sources = (config.plugins.iter())
        .flat_map(|plugin| plugin.verify_key.iter().chain([&plugin.source]))
        .map(|path| host.project.absolute(path));
    let own = [host.project.file(), std::env::current_exe().ok(), host.builder.compiler.clone()]
        .into_iter()
        .flatten();
    for (path, seal) in sealed.chain(sources.chain(own).map(|path| (path, false))) {
        let found = resolve_on_disk(&host.project.root, &path);
        found.links.iter().for_each(|link| off_limits.freeze(link));
        if seal { off_limits.seal(&found.real) } else { off_limits.freeze(&found.real) }
    }
    off_limits
}

pub fn granted_path(project: &Project, access: Access, path: &str) -> Result<GrantedPath, Error> {
    let found = project.resolve(path);
    let new_name = path.trim_end_matches('/').rsplit('/').next().unwrap_or(path);
    let problem = match (found.kind, found.broken) {
        (Some(Kind::Special), _) => "is neither a regular file nor a directory".to_owned(),
        (Some(_), _) => String::new(),
        (None, None) if access == Access::Write && !looks_like_pattern(new_name) => String::new(),
        (None, _) if path.contains(['*', '?']) => {
            "does not exist; a grant is a directory or a file, not a pattern".into()
        }
        (None, _) if path.contains('\\') => "does not exist; separate directories with `/`".into(),
        (None, Some(error)) if error.kind() != std::io::ErrorKind::NotFound => {
            format!("cannot be reached: {error}")
        }
        (None, _) => "does not exist; create it, or correct the grant".into(),
    };
    if !problem.is_empty() {
        let key = toolcell_core::Capability::from(access);
        return Err(Error::new(format!("{key}: {} {problem}", found.real.display())));
    }
    Ok(GrantedPath { access, real: found.real, named: project.absolute(path), links: found.links })
}

/// The grant, with the parts that `is_approved` does not pass held back. `shared_id` is the project's
/// `id`, if another project has it too. `stored` says how to drop a path that is already in the file.
pub fn resolve(
    project: &Project,
    config: &PluginConfig,
    off_limits: Arc<OffLimits>,
    shared_id: Option<&str>,
    stored: &Remedy,
    is_approved: impl Fn(&Reach) -> bool,
) -> Result<Grant, Error> {
    let mut pending = Vec::new();
    let mut in_force = |reach: Option<Reach>| {
        let waiting = reach.filter(|reach| !is_approved(reach));
        let allowed = waiting.is_none();
        pending.extend(waiting);
        allowed
    };

    let deny = DenyRules::new(&config.deny, &project.root, std::env::home_dir().as_deref())?;
    let mut files = FileGrant { root: project.root.clone(), deny, off_limits, ..FileGrant::default() };
    for (access, paths) in [(Access::Read, &config.read), (Access::Write, &config.write)] {
        for path in paths {
            let granted = granted_path(project, access, path).map_err(|error| {
                match stored.revocation(access, path) {
                    Some(command) => Error::new(format!("{error}; to drop the grant, run: {command}")),
                    None => error,
                }
            })?;
            let allowed = in_force(Reach::of_path(&granted, &files, &config.deny));
            (if allowed { &mut files.paths } else { &mut files.untrusted }).push(granted);
        }
    }

    let (rules, untrusted) =
        config.http.iter().cloned().partition(|rule| in_force(Some(Reach::Http(rule.to_string()))));
    let private_networks = config
        .private_networks
        .iter()
        .copied()
        .filter(|range| in_force(Some(Reach::PrivateNetwork(*range))))
        .collect();

    let mut env = config.env.clone();
    let mut pass_env = config.pass_env.clone();
    pass_env.retain(|name| in_force(Some(Reach::PassEnv(name.clone()))));
    for name in &pass_env {
        if let Ok(value) = std::env::var(name) {
            env.retain(|(set, _)| set != name);
            env.push((name.clone(), value));
        }
    }

    let state = config.state && in_force(shared_id.map(|id| Reach::SharedState(id.to_owned())));
    let http = Arc::new(HttpGrant { rules, private_networks, untrusted, ..HttpGrant::default() });
    Ok(Grant {
        files: Arc::new(files),
        http,
        env,
        pass_env,
        state,
        pending,
        direct_writes: config.direct_writes,
        remedy: project.remedy(&config.name),
        ..Grant::default()
    })
}

/// Entries of the project that a guest cannot name, because the same words are a real path.
pub fn hidden_entries(files: &FileGrant) -> Vec<PathBuf> {
    let anchors = files.paths.iter().map(|granted| &granted.real).chain([&files.root]);
    let relative =
        anchors.filter_map(|anchor| anchor.strip_prefix("/").ok()).filter(|path| *path != Path::new(""));
    let hidden = relative.filter(|path| files.root.parent().is_some() && files.root.join(path).exists());
    hidden.map(Path::to_owned).collect()
}
