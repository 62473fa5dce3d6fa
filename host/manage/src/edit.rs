//! Adds grants to `toolcell.toml`, and removes them. An edit approves only what it adds, and never
//! what was already waiting in the file.

use std::fs::File;
use std::sync::Arc;

use toolcell_config::FILE_NAME;
use toolcell_config::edit::PluginEditor;
use toolcell_core::{Cause, Error, text};
use toolcell_policy::{
    Access, Approvable, Approved, Config, FileGrant, Grant, OffLimits, PluginConfig, Remedy,
    check_remote_table,
};
use toolcell_project::{
    Host, Location, Options, Settings, check_fit, component, flow, grant, secrets,
};
use toolcell_store::Approvals;

use crate::flags::GrantFlags;
use crate::plugins::review;
use crate::{entries, on_record, revoke};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrantEdit {
    Grant,
    Revoke,
}

/// Edits the file, approves or withdraws just that change, and returns a line for each entry changed.
pub async fn edit_grants(
    options: Options,
    plugin: &str,
    edit: GrantEdit,
    flags: GrantFlags,
) -> Result<Vec<String>, Error> {
    apply(&Host::open(options)?, plugin, edit, flags.parse()?).await
}

pub(crate) async fn apply(
    host: &Arc<Host>,
    plugin: &str,
    edit: GrantEdit,
    change: PluginConfig,
) -> Result<Vec<String>, Error> {
    // A plugin may have to be downloaded or compiled, which must not keep another command from revoking a grant.
    if edit == GrantEdit::Grant {
        let settings = Settings::read(host)?;
        let table = find(&settings.written, plugin)?;
        if table.source.is_downloaded() && settings.pin_of(table)?.is_some() {
            settings.approval_subject(table).await?;
        }
        approvable_secrets(&settings, table, &change).await?;
        approvable_calls(&settings, table, &change).await?;
    }
    let turn = lock(host)?;
    let settings = Settings::read(host)?;
    let location = &host.location;
    let current = find(&settings.written, plugin)?;

    if edit == GrantEdit::Grant {
        if current.source.is_server() {
            check_remote_table(&change, &change.limits)?;
        }
        // The table's own `read` paths keep parts of a new `write` path read-only, as a ceiling may demand.
        let is_inside_change = |read: &&String| {
            let read = grant::path_entry(location, Access::Read, read);
            change
                .write
                .iter()
                .any(|write| grant::path_entry(location, Access::Write, write).contains(&read))
        };
        let reads = change
            .read
            .iter()
            .chain(current.read.iter().filter(is_inside_change))
            .cloned()
            .collect();
        settings.check_flags(&PluginConfig {
            read: reads,
            ..change.clone()
        })?;
        let off_limits = settings.off_limits(&settings.written)?;
        let subject = settings.approval_subject(current).await?;
        let mut granting = Granting::new(settings.text.clone());
        let mut others = approvable_secrets(&settings, current, &change).await?;
        others.extend(approvable_calls(&settings, current, &change).await?);
        let lines = granting.add(location, off_limits, current, subject, change)?;
        (granting.approvals.iter_mut()).for_each(|(.., added)| added.extend(others.clone()));
        return granting.save(host, "policy:grant", &turn).map(|()| lines);
    }
    let mut editor = PluginEditor::new(&settings.text, plugin)?;
    let lines = revoke::remove(location, &mut editor, current, &change)?;
    let text = editor.finish();
    let after = toolcell_config::parse(FILE_NAME, &text)?;
    let approved = settings.approvals()?.plugins.get(plugin);
    location.write_file(&text)?;
    on_record::rights(host, "policy:revoke", Some(plugin), lines.clone());
    // Whichever bytes were approved lose the grant, so the source is not asked, and may be gone.
    if let Some(approved) = approved {
        renew_approval(
            &settings,
            &after,
            plugin,
            approved.subject().to_owned(),
            Vec::new(),
        )?;
    }
    Ok(lines)
}

/// What has to be approved for the secrets of `change`. The plugin's own declarations say where they go.
async fn approvable_secrets(
    settings: &Settings,
    current: &PluginConfig,
    change: &PluginConfig,
) -> Result<Vec<Approvable>, Error> {
    if change.secrets.is_empty() {
        return Ok(Vec::new());
    }
    let plugin = component::find(settings, current, None).await?.plugin;
    let table = PluginConfig {
        secrets: change.secrets.clone(),
        ..current.clone()
    };
    let (mut grant, location) = (Grant::default(), &settings.host.location);
    secrets::add(&mut grant, location, &table, &plugin.description, |_| false)?;
    Ok(grant.pending)
}

/// What has to be approved for the `calls` of `change`, which depends on the other plugins' tools.
async fn approvable_calls(
    settings: &Settings,
    current: &PluginConfig,
    change: &PluginConfig,
) -> Result<Vec<Approvable>, Error> {
    if change.calls.is_empty() {
        return Ok(Vec::new());
    }
    let table = PluginConfig {
        calls: change.calls.clone(),
        ..current.clone()
    };
    let plugin = component::find(settings, current, None).await?.plugin;
    check_fit(&settings.written, &table, &plugin)?;
    let owners =
        review::taken_names(settings, &settings.written, settings.lock()?, &current.name).await;
    Ok(review::approvable_calls(&table, &owners))
}

/// Stores the approval of a table that a command has changed: what was in force `before` and is still asked
/// for `after`, and what the command `added`.
fn renew_approval(
    before: &Settings,
    after: &Config,
    plugin: &str,
    subject: String,
    added: Vec<Approvable>,
) -> Result<(), Error> {
    let location = &before.host.location;
    let table = find(after, plugin)?;
    let terms_before = before.terms(&before.written, find(&before.written, plugin)?);
    let listed = Approvable::listed_in(table, &grant::path_list(location, table), &location.root);
    Approvals::update(&before.host.home, &location.root, |stored| {
        flow::keep_restrictions(stored, after);
        let mut grants = stored
            .in_force(plugin, &subject, &terms_before)
            .carried_to(table, listed);
        grants.retain(|carried| !added.contains(carried));
        grants.extend(added);
        stored.plugins.insert(
            plugin.to_owned(),
            Approved::new(subject, grants, before.terms(after, table)),
        );
    })
}

pub(crate) fn find<'a>(config: &'a Config, plugin: &str) -> Result<&'a PluginConfig, Error> {
    config
        .plugins
        .iter()
        .find(|found| found.name == plugin)
        .ok_or_else(|| {
            let names = config.plugins.iter().map(|found| found.name.as_str());
            let advice = text::suggestion(plugin, names);
            Error::new(format!("{FILE_NAME} has no plugin `{plugin}`; {advice}"))
        })
}

/// Takes the lock on editing the project's file, which is held until the returned file is dropped.
pub(crate) fn lock(host: &Host) -> Result<File, Error> {
    Approvals::lock_for_editing(&host.home, &host.location.root)
}

pub(crate) fn changed_meanwhile() -> Error {
    Error::new(format!(
        "{FILE_NAME} has changed meanwhile, so nothing was granted; run the command again"
    ))
}

/// New grants, worked out and not yet saved.
pub(crate) struct Granting {
    pub before: String,
    pub after: String,
    /// Each plugin, its subject, and the real paths and rules to approve for it.
    approvals: Vec<(String, String, Vec<Approvable>)>,
    /// Each plugin, and a line for each of its new entries.
    lines: Vec<(String, Vec<String>)>,
}

impl Granting {
    pub fn new(before: String) -> Self {
        Self {
            after: before.clone(),
            before,
            approvals: Vec::new(),
            lines: Vec::new(),
        }
    }

    /// Adds `change` to the table `current`, and returns a line for each entry.
    pub fn add(
        &mut self,
        location: &Location,
        off_limits: Arc<OffLimits>,
        current: &PluginConfig,
        subject: String,
        change: PluginConfig,
    ) -> Result<Vec<String>, Error> {
        let change = PluginConfig {
            deny: current.deny.clone(),
            ..change
        };
        let granted = grant::resolve(location, &change, off_limits, None, &Remedy::None, |_| {
            false
        })?;
        refuse_futile(&granted.files)?;
        let mut editor = PluginEditor::new(&self.after, &current.name)?;
        let lines = entries::add(location, &mut editor, current, &change)?;
        self.after = editor.finish();
        self.approvals
            .push((current.name.clone(), subject, granted.pending));
        let lines = Vec::from_iter(lines.iter().map(|entry| format!("granted {entry}")));
        self.lines.push((current.name.clone(), lines.clone()));
        Ok(lines)
    }

    /// Writes the file, unless it has changed, and approves just what was added.
    pub fn save(self, host: &Arc<Host>, command: &str, _turn: &File) -> Result<(), Error> {
        let settings = Settings::read(host)?;
        if settings.text != self.before {
            return Err(changed_meanwhile());
        }
        let after = toolcell_config::parse(FILE_NAME, &self.after)?;
        settings.check_text(FILE_NAME, &self.after, &after)?;
        host.location.write_file(&self.after)?;
        for (plugin, lines) in self.lines {
            on_record::rights(host, command, Some(&plugin), lines);
        }
        let mut approvals = self.approvals.into_iter();
        approvals.try_for_each(|(plugin, subject, added)| {
            renew_approval(&settings, &after, &plugin, subject, added)
        })
    }
}

/// Refuses a grant that could open nothing, since that is most likely a mistake.
pub(crate) fn refuse_futile(files: &FileGrant) -> Result<(), Error> {
    for granted in files.paths.iter().chain(&files.untrusted) {
        let Some(cause) = files.futility(granted, granted.real.is_dir()) else {
            continue;
        };
        let reason = match files.protected_name_of(&granted.real, granted.access) {
            _ if cause == Cause::DenyRule => {
                "it matches one of the plugin's `deny` patterns; remove that first".to_owned()
            }
            Some(name) if !files.off_limits.covers(&granted.real, granted.access) => {
                format!(
                    "the protected name {} leads there; grant it by that name",
                    name.display()
                )
            }
            _ => "no grant opens it".to_owned(),
        };
        return Err(Error::new(format!(
            "{} was not granted: {reason}",
            granted.real.display()
        )));
    }
    Ok(())
}
