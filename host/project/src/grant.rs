//! Turns what the configuration asks for into the grant that is in force.
//!
//! What nobody has approved is left out of the grant, and is listed as pending.

use std::path::Path;
use std::sync::Arc;

use toolcell_broker::files::{Kind, looks_like_pattern, resolve_on_disk};
use toolcell_core::Error;
use toolcell_policy::{
    Access, Anchors, Approvable, DenyRules, FileGrant, Grant, GrantedPath, HttpGrant, OffLimits,
    PathEntry, PathList, PluginConfig, Remedy, RemoteServer, SCRATCH_DIRECTORY,
};
use toolcell_schema::description::{Description, Kind as PluginKind};

use crate::links::LinkSearch;
use crate::location::Location;

/// An entry of `read` or `write` as it is on disk now, whether or not anything is there.
pub fn path_entry(location: &Location, access: Access, path: &str) -> PathEntry {
    let found = location.resolve(path);
    PathEntry::new(access, found.real, &found.aliases, &location.root)
}

/// The [`path_entry`] of each entry of `table`: first its `read` list, and then its `write` list.
pub fn path_list(location: &Location, table: &PluginConfig) -> PathList {
    let reads = table
        .read
        .iter()
        .map(|path| path_entry(location, Access::Read, path));
    reads
        .chain(
            table
                .write
                .iter()
                .map(|path| path_entry(location, Access::Write, path)),
        )
        .collect()
}

/// Gives `compile` the places at which the project's patterns start.
pub(crate) fn with_anchors<T>(location: &Location, compile: impl FnOnce(&Anchors<'_>) -> T) -> T {
    let home = std::env::home_dir();
    let real = |path: &Path| resolve_on_disk(&location.root, path).real;
    compile(&Anchors {
        root: &location.root,
        home: home.as_deref(),
        real: &real,
    })
}

pub fn deny_rules(location: &Location, table: &PluginConfig) -> Result<DenyRules, Error> {
    with_anchors(location, |anchors| DenyRules::new(&table.deny, anchors))
}

pub fn granted_path(location: &Location, access: Access, path: &str) -> Result<GrantedPath, Error> {
    let found = location.resolve(path);
    let new_name = path
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path);
    let problem = match (found.kind, found.broken) {
        (Some(Kind::Special), _) => "is neither a regular file nor a directory".to_owned(),
        (Some(_), _) => String::new(),
        (None, None) if access == Access::Write && !looks_like_pattern(new_name) && new_name != toolcell_policy::SUBJECT => String::new(),
        (None, _) if path.contains(['*', '?']) => {
            "does not exist; a grant is a directory or a file, not a pattern".into()
        }
        (None, _) if path.contains(toolcell_policy::SUBJECT) => {
            "does not exist; `{subject}` belongs in a client's table, so grant the folder above it here".into()
        }
        (None, _) if path.contains('\\') => "does not exist; separate directories with `/`".into(),
        (None, Some(error)) if error.kind() != std::io::ErrorKind::NotFound => {
            format!("cannot be reached: {error}")
        }
        (None, _) => "does not exist; create it, or correct the grant".into(),
    };
    if !problem.is_empty() {
        let key = toolcell_core::Capability::from(access);
        return Err(Error::new(format!(
            "{key}: {} {problem}",
            found.real.display()
        )));
    }
    let entry = PathEntry::new(access, found.real, &found.aliases, &location.root);
    Ok(GrantedPath {
        entry,
        named: location.absolute(path),
        links: found.links,
    })
}

/// The grant, with the parts that `is_approved` does not pass held back. `shared_id` is the project's
/// `id`, if another project has it too. `stored` says how to drop a path that is already in the file.
pub fn resolve(
    location: &Location,
    config: &PluginConfig,
    off_limits: Arc<OffLimits>,
    shared_id: Option<&str>,
    stored: &Remedy,
    is_approved: impl Fn(&Approvable) -> bool,
) -> Result<Grant, Error> {
    let mut pending = Vec::new();
    let mut in_force = |approvable: Option<Approvable>| {
        let waiting = approvable.filter(|approvable| !is_approved(approvable));
        let allowed = waiting.is_none();
        pending.extend(waiting);
        allowed
    };

    let deny = deny_rules(location, config)?;
    let mut files = FileGrant {
        root: location.root.clone(),
        deny,
        off_limits,
        ..FileGrant::default()
    };
    for (access, paths) in [(Access::Read, &config.read), (Access::Write, &config.write)] {
        for path in paths {
            let granted = granted_path(location, access, path).map_err(|error| {
                match stored.revocation(access, path) {
                    Some(command) => {
                        let message = format!("{error}; to drop the grant, run: {command}");
                        error.with_message(message)
                    }
                    None => error,
                }
            })?;
            let allowed = in_force(Approvable::of_path(&granted, &location.root));
            (if allowed {
                &mut files.paths
            } else {
                &mut files.untrusted
            })
            .push(granted);
        }
    }

    let tops = Vec::from_iter(
        files
            .paths
            .iter()
            .chain(&files.untrusted)
            .map(|granted| granted.real.clone()),
    );
    if !tops.is_empty() {
        files.links = Some(Arc::new(LinkSearch::new(
            location.root.clone(),
            tops,
            files.off_limits.clone(),
        )));
    }

    // While a move waits, every rule waits with it: none was approved for requests that were meant for another place.
    let moves = config.origins.0.iter();
    let waiting_moves = moves
        .filter(|moved| !in_force(Some(Approvable::Origin(moved.to_string()))))
        .count();
    let (mut rules, mut untrusted): (Vec<_>, Vec<_>) = (config.http.iter().cloned())
        .partition(|rule| in_force(Some(Approvable::Http(rule.to_string()))) && waiting_moves == 0);
    if let Some(server) = RemoteServer::of(&config.source)? {
        let is_allowed = in_force(Some(server.approvable()));
        (if is_allowed {
            &mut rules
        } else {
            &mut untrusted
        })
        .push(server.rule);
    }
    let private_networks = config
        .private_networks
        .iter()
        .copied()
        .filter(|range| in_force(Some(Approvable::PrivateNetwork(*range))))
        .collect();

    let mut env = config.env.clone();
    let mut pass_env = config.pass_env.clone();
    pass_env.retain(|name| in_force(Some(Approvable::PassEnv(name.clone()))));
    for name in &pass_env {
        if let Ok(value) = std::env::var(name) {
            env.retain(|(set, _)| set != name);
            env.push((name.clone(), value));
        }
    }

    let state =
        config.state && in_force(shared_id.map(|id| Approvable::SharedState(id.to_owned())));
    let http = Arc::new(HttpGrant {
        rules,
        private_networks,
        untrusted,
        origins: config.origins.clone(),
        ..HttpGrant::default()
    });
    Ok(Grant {
        plugin: config.name.clone(),
        args: config.args.clone(),
        files: Arc::new(files),
        http,
        env,
        pass_env,
        state,
        pending,
        direct_writes: config.direct_writes,
        remedy: location.remedy(&config.name),
        ..Grant::default()
    })
}

/// Adds the places that need no grant of their own: the scratch directory, and a command's mounts.
pub(crate) fn add_places(
    files: &mut FileGrant,
    location: &Location,
    config: &PluginConfig,
    description: &Description,
) -> Result<(), Error> {
    files.has_scratch = description.has_scratch;
    if description.kind == PluginKind::Command {
        files.mounts.push(("/tmp".into(), SCRATCH_DIRECTORY.into()));
    }
    for (place, path) in &config.mounts {
        let in_mounts = |error: Error| error.context(format!("`mounts.{place:?}`"));
        let real = (granted_path(location, Access::Read, path)
            .map_err(in_mounts)?
            .entry)
            .real;
        let mut around = files.paths.above(&real).chain(files.untrusted.above(&real));
        if around.next().is_none() {
            let problem = format!("a mount grants nothing, so add {path:?} to `read` too");
            return Err(in_mounts(Error::new(problem)));
        }
        drop(around);
        files.mounts.push((place.into(), real));
    }
    Ok(())
}
