//! Removes a plugin's table, pin and approvals, and on request its state. If that fails, the
//! project's files stay as they were.

use serde::Serialize;
use toolcell_config::edit::PluginEditor;
use toolcell_core::{Error, text};
use toolcell_policy::{Approvable, PluginConfig, RemoteServer};
use toolcell_project::{Host, Location, Options, Origin, Settings, state};
use toolcell_store::{Approvals, Lock, StateStore};

use super::{files, source};
use crate::{edit, on_record};

#[derive(Debug, Serialize)]
pub struct Removed {
    pub name: String,
    /// What was taken out of `toolcell.toml`.
    pub table: Option<String>,
    pub state_deleted: bool,
    pub state_kept: bool,
    /// The command that adds it again. It holds no grants, since nobody may have approved them.
    pub add_again: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    Plugin,
    PluginAndState,
    State,
}

/// Removes the plugin `name`, or what it left behind if its table is already gone.
pub fn remove(options: Options, name: &str, removal: Removal) -> Result<Removed, Error> {
    let with_plugin = removal != Removal::State;
    let with_state = removal != Removal::Plugin;
    let host = Host::open(options)?;
    let location = &host.location;
    let states = StateStore::new(&host.home);
    let _turn = edit::lock(&host)?;
    let settings = Settings::read(&host)?;
    let config = &*settings.written;
    let lock = settings.lock()?;
    let owner = state::key(location, config, &PluginConfig::default()).project;
    // State that has not yet moved to the project's id would come back with the next call.
    let owners: Vec<_> = state::former_owner(location, &owner)
        .into_iter()
        .chain([owner])
        .collect();
    let is_pinned = lock.plugins.contains_key(name);
    // The state server needs approval here too, so that a cloned repository cannot choose where
    // toolcell connects.
    let subject = lock
        .plugins
        .get(name)
        .map(|pin| pin.digest.to_string())
        .unwrap_or_default();
    let approvals = settings.approvals()?;
    let is_approved = |approvable: &Approvable| {
        host.options.trust
            || approvals
                .plugins
                .get(name)
                .is_some_and(|approved| approved.lists(&subject, approvable))
    };
    let server = host.state_homes.server(config)?;
    // The server is asked only to delete, so that a plugin can be removed while the server is down.
    let keeps_state_on_server =
        server.is_some() && edit::find(config, name).is_ok_and(|table| table.state);
    let server = server.filter(|_| with_state);
    if let Some((_, Some(approvable))) = &server
        && !is_approved(approvable)
    {
        return Err(Error::new(format!(
            "nobody has approved `{approvable}` for `{name}`; to delete its state there, add --trust"
        )));
    }
    let server = server.map(|(server, _)| server);
    let mut has_state = false;
    for owner in &owners {
        has_state |= states.has_any(owner, name)?;
        has_state |= server
            .as_ref()
            .map_or(Ok(false), |server| server.has_any(owner, name))?;
    }
    let deletes_state = with_state && has_state;
    let table = match edit::find(config, name) {
        Err(error) if !is_pinned && !deletes_state => return Err(error),
        found => found.ok().filter(|_| with_plugin),
    };
    if is_pinned && with_plugin {
        files::check_not_locked(&host, &format!("remove `{name}`"))?;
    }
    if let Some(id) = config.id.as_deref().filter(|_| deletes_state)
        && !host.state_homes.claim_id(location, id)?
    {
        return Err(Error::new(format!(
            "that state belongs to another project with the id {id}; delete it from there, or give this project its own `id`"
        )));
    }
    let mut editor = PluginEditor::new(&settings.text, name)?;
    let add_again = table.and_then(|table| add_command(location, table, editor.get("verify-key")));
    let table = table.map(|_| editor.delete()).transpose()?;
    let had_results = files::all_or_nothing(&host, || {
        if table.is_some() {
            location.write_file(&editor.finish())?;
        }
        if with_plugin {
            Lock::update(&host.home, &location.root, |lock| {
                Ok(lock.plugins.shift_remove(name))
            })?;
            Approvals::update(&host.home, &location.root, |stored| stored.forget(name))?;
        }
        for owner in owners.iter().filter(|_| deletes_state) {
            server
                .as_ref()
                .map_or(Ok(()), |server| server.delete_all(owner, name))?;
            states.delete_all(owner, name)?;
        }
        // A plugin without state keeps its results under the project's directory, whatever the id.
        let had_results = with_state && states.delete_results(&state::directory(location), name)?;
        Ok((with_state && host.history.forget_state(name)?) || had_results)
    })?;
    let removed = table.is_some().then_some("removed, with all its grants");
    let done = removed
        .into_iter()
        .chain(deletes_state.then_some("deleted its state"));
    on_record::rights(&host, "plugin:remove", Some(name), done.map(str::to_owned));
    // Tokens must not outlast the only plugin that they were for.
    if let Some(removed) = edit::find(config, name).ok().filter(|_| with_plugin)
        && let Some(server) = RemoteServer::of(&removed.source)?
        && (config.plugins.iter()).all(|it| it.name == name || it.source != removed.source)
    {
        host.login_file(&server).forget()?;
    }
    let state_deleted = deletes_state || had_results;
    let state_kept = !with_state && (has_state || keeps_state_on_server);
    Ok(Removed {
        name: name.to_owned(),
        table,
        state_deleted,
        state_kept,
        add_again,
    })
}

fn add_command(
    location: &Location,
    table: &PluginConfig,
    verify_key: Option<String>,
) -> Option<String> {
    let is_at_root = std::env::current_dir().is_ok_and(|here| here == location.root);
    let path = |path: &str| match is_at_root && !path.starts_with('-') {
        true => path.to_owned(),
        false => location.absolute(path).display().to_string(),
    };
    let source = table
        .source
        .file()
        .map_or_else(|| table.source.to_string(), path);
    let mut command = format!("toolcell plugin:add {}", text::shell_word(&source)?);
    for (flag, value) in [
        (
            "--name",
            Some(table.name.clone()).filter(|name| *name != source::default_name(&table.source)),
        ),
        ("--prefix", table.prefix.clone()),
        ("--verify-key", verify_key.as_deref().map(path)),
        (
            "--project-root",
            matches!(location.origin, Origin::Root(_)).then(|| location.root.display().to_string()),
        ),
    ] {
        if let Some(value) = value {
            command += &format!(" {flag} {}", text::shell_word(&value)?);
        }
    }
    Some(command)
}
