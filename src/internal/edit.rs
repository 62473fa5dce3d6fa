//! Adding grants to `toolcell.toml`, and removing them.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use toolcell_core::config::edit::PluginEditor;
use toolcell_core::config::{Config, FILE_NAME, PluginConfig};
use toolcell_core::policy::{
    Access, Approved, FileGrant, HISTORY_WARNING, HttpRule, OffLimits, Reach, Remedy, holds_history,
};
use toolcell_core::text;
use toolcell_store::{Approvals, files};

use super::{GrantFlags, revoke};
use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::project::Project;
use crate::{Builder, Cause, Error, approvals, closed, grant};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrantEdit {
    Grant,
    Revoke,
}

/// Edits the file, approves or withdraws just that change, and returns a line for each entry changed.
pub async fn edit_grants(
    builder: Builder,
    plugin: &str,
    edit: GrantEdit,
    flags: GrantFlags,
) -> Result<Vec<String>, Error> {
    let (host, change) = (Host::new(builder)?, flags.parse()?);
    let project = &host.project;
    let lock = lock(&host)?;
    let before = project.read_file()?;
    let config = Config::parse(FILE_NAME, &before)?;
    let current = find(&config, plugin)?;

    if edit == GrantEdit::Grant {
        let ceilings = Ceilings::load(&host.builder)?;
        // The table's own `read` paths keep parts of a new `write` path read-only, as a ceiling may demand.
        let is_inside_change = |read: &&String| {
            change
                .write
                .iter()
                .any(|write| project.resolve(read).real.starts_with(project.resolve(write).real))
        };
        let reads = change.read.iter().chain(current.read.iter().filter(is_inside_change)).cloned().collect();
        ceilings.check_flags(project, &PluginConfig { read: reads, ..change.clone() })?;
        let off_limits = closed::off_limits(&host, &config, &ceilings)?.into();
        let mut granting = Granting::new(before);
        let lines = granting.add(project, off_limits, current, host.subject_now(current).await?, change)?;
        return granting.save(&host, &lock).map(|()| lines);
    }
    let mut editor = PluginEditor::new(&before, plugin)?;
    let lines = revoke::remove(project, &mut editor, current, &change)?;
    let after = editor.finish();
    let stored = Approvals::load(&host.home, &project.root)?;
    write(project, &after)?;
    // Whichever bytes were approved lose the grant, so the source is not asked, and may be gone.
    if let Some(approved) = stored.plugins.get(plugin) {
        let subject = approved.subject().to_owned();
        renew_approval(&host, (&config, &Config::parse(FILE_NAME, &after)?), plugin, subject, Vec::new())?;
    }
    Ok(lines)
}

/// Stores the approval of a table that a command has changed: what was in force `before` and is still asked
/// for `after`, and what the command `added`.
fn renew_approval(
    host: &Host,
    (before, after): (&Config, &Config),
    plugin: &str,
    subject: String,
    added: Vec<Reach>,
) -> Result<(), Error> {
    let (project, table) = (&host.project, find(after, plugin)?);
    let terms_before = approvals::terms(project, before, find(before, plugin)?);
    let listed = Reach::listed_in(table, &grant::path_list(project, table), &project.root);
    Approvals::update(&host.home, &project.root, |stored| {
        let mut grants = stored.in_force(plugin, &subject, &terms_before).carried_to(table, listed);
        grants.retain(|carried| !added.contains(carried));
        grants.extend(added);
        stored.plugins.insert(
            plugin.to_owned(),
            Approved::new(subject, grants, approvals::terms(project, after, table)),
        );
    })
}

pub(super) fn find<'a>(config: &'a Config, plugin: &str) -> Result<&'a PluginConfig, Error> {
    config.plugins.iter().find(|found| found.name == plugin).ok_or_else(|| {
        let nearest = text::nearest(plugin, config.plugins.iter().map(|found| found.name.as_str()));
        let nearest = nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        Error::new(format!("{FILE_NAME} has no plugin `{plugin}`{nearest}"))
    })
}

/// The right to edit the project's file.
pub(super) fn lock(host: &Host) -> Result<File, Error> {
    files::lock(&Approvals::path(&host.home, &host.project.root).with_extension("edit"))
}

pub(super) fn changed_meanwhile() -> Error {
    Error::new(format!("{FILE_NAME} has changed meanwhile, so nothing was granted; run the command again"))
}

fn write(project: &Project, text: &str) -> Result<(), Error> {
    Config::parse(FILE_NAME, text)?;
    files::write_shared(&project.resolve(FILE_NAME).real, text.as_bytes())
}

/// New grants, worked out and not yet saved.
pub(super) struct Granting {
    pub before: String,
    pub after: String,
    /// Each plugin, its subject, and the real paths and rules to approve for it.
    approvals: Vec<(String, String, Vec<Reach>)>,
}

impl Granting {
    pub fn new(before: String) -> Self {
        Self { after: before.clone(), before, approvals: Vec::new() }
    }

    /// Adds `change` to the table `current`, and returns a line for each entry.
    pub fn add(
        &mut self,
        project: &Project,
        off_limits: Arc<OffLimits>,
        current: &PluginConfig,
        subject: String,
        change: PluginConfig,
    ) -> Result<Vec<String>, Error> {
        let change = PluginConfig { deny: current.deny.clone(), ..change };
        let granted = grant::resolve(project, &change, off_limits, None, &Remedy::None, |_| false)?;
        refuse_futile(&granted.files)?;
        let mut editor = PluginEditor::new(&self.after, &current.name)?;
        let lines = add(project, &mut editor, current, &change)?;
        self.after = editor.finish();
        self.approvals.push((current.name.clone(), subject, granted.pending));
        Ok(lines.iter().map(|entry| format!("granted {entry}")).collect())
    }

    /// Writes the file, unless it has changed, and approves just what was added.
    pub fn save(self, host: &Host, _lock: &File) -> Result<(), Error> {
        if host.project.read_file()? != self.before {
            return Err(changed_meanwhile());
        }
        Ceilings::load(&host.builder)?.parse(&host.project, FILE_NAME, &self.after)?;
        write(&host.project, &self.after)?;
        let (before, after) =
            (Config::parse(FILE_NAME, &self.before)?, Config::parse(FILE_NAME, &self.after)?);
        let mut approvals = self.approvals.into_iter();
        approvals.try_for_each(|(plugin, subject, added)| {
            renew_approval(host, (&before, &after), &plugin, subject, added)
        })
    }
}

/// A grant that could open nothing is more likely a mistake than a wish.
pub(super) fn refuse_futile(files: &FileGrant) -> Result<(), Error> {
    for granted in files.paths.iter().chain(&files.untrusted) {
        let reason = match files.futility(granted, granted.real.is_dir()) {
            None => continue,
            Some(Cause::DenyRule) => "it matches one of the plugin's `deny` patterns; remove that first",
            Some(_) if files.off_limits.covers(&granted.real, granted.access) => "no grant opens it",
            Some(_) => "a link with a protected name leads there; grant it by that name",
        };
        return Err(Error::new(format!("{} was not granted: {reason}", granted.real.display())));
    }
    Ok(())
}

/// A real path as it is best written and read: relative if it is in the project.
pub fn project_path(root: &Path, path: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(inside) if inside == Path::new("") => ".".into(),
        Ok(inside) if inside.starts_with("~") => format!("./{}", inside.display()),
        Ok(inside) => inside.display().to_string(),
        Err(_) => path.display().to_string(),
    }
}

/// A link keeps its own name, since a grant of its target alone would not let a tool follow it.
pub(super) fn portable(project: &Project, path: &str) -> String {
    let found = project.locate(path, Access::Read);
    // Only its protected name opens a protected place.
    let lifts = grant::path_entry(project, Access::Write, path).lifts.filter(|name| *name != found.real);
    project_path(&project.root, &found.link.or(lifts).unwrap_or(found.real))
}

/// Returns each entry that `change` grants.
pub(super) fn add(
    project: &Project,
    editor: &mut PluginEditor,
    current: &PluginConfig,
    change: &PluginConfig,
) -> Result<Vec<String>, Error> {
    let paths = |paths: &[String]| paths.iter().map(|path| portable(project, path)).collect::<Vec<_>>();
    let rules = |rules: &[HttpRule]| rules.iter().map(HttpRule::to_string).collect::<Vec<_>>();
    let mut lines = Vec::new();
    for (key, mut present, wanted) in [
        ("read", paths(&current.read), paths(&change.read)),
        ("write", paths(&current.write), paths(&change.write)),
        ("http", rules(&current.http), rules(&change.http)),
        ("pass-env", current.pass_env.clone(), change.pass_env.clone()),
    ] {
        for entry in wanted {
            if !present.contains(&entry) {
                editor.add(key, &entry)?;
            }
            let is_history = matches!(key, "read" | "write") && holds_history(&project.absolute(&entry));
            lines.push(if is_history {
                format!("{key} {entry} ({HISTORY_WARNING})")
            } else {
                format!("{key} {entry}")
            });
            present.push(entry);
        }
    }
    if change.state {
        editor.switch("state", true)?;
        lines.push("state".into());
    }
    Ok(lines)
}
