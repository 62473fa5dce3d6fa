//! Adding grants to `toolcell.toml`, and removing them.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use toolcell_core::config::edit::PluginEditor;
use toolcell_core::config::{Config, FILE_NAME, PluginConfig};
use toolcell_core::policy::{Access, FileGrant, GrantedPath, HttpRule, OffLimits, Reach, Remedy};
use toolcell_core::text;
use toolcell_store::{Approvals, files};

use super::GrantFlags;
use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::project::Project;
use crate::{Builder, Error, grant};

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
    let subject = host.subject_now(current).await;

    if edit == GrantEdit::Grant {
        Ceilings::load(&host.builder)?.check_flags(project, &change)?;
        let mut granting = Granting::new(before);
        let lines =
            granting.add(project, grant::off_limits(&host, &config).into(), current, subject?, change)?;
        return granting.save(&host, &lock).map(|()| lines);
    }
    let mut editor = PluginEditor::new(&before, plugin)?;
    let lines = remove(project, &mut editor, current, &change)?;
    write(project, &editor.finish())?;
    // A plugin whose source is gone can still lose its grants.
    if let Ok(subject) = subject {
        Approvals::update(&host.home, &project.root, plugin, &subject, |approved| {
            approved.retain(|old| !is_revoked(project, &change, old))
        })?;
    }
    Ok(lines)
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
    files::write_atomically(&project.resolve(FILE_NAME).real, text.as_bytes())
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
        self.approvals.into_iter().try_for_each(|(plugin, subject, reach)| {
            Approvals::update(&host.home, &host.project.root, &plugin, &subject, |approved| {
                approved.retain(|old| !reach.contains(old));
                approved.extend(reach);
            })
        })
    }
}

/// A grant that could open nothing is more likely a mistake than a wish.
pub(super) fn refuse_futile(files: &FileGrant) -> Result<(), Error> {
    for GrantedPath { access, real, .. } in files.paths.iter().chain(&files.untrusted) {
        let reason = if files.off_limits.covers(real, *access) {
            "no grant opens it"
        } else if files.deny.covers(real, real.is_dir()) {
            "it matches one of the plugin's `deny` patterns; remove that first"
        } else {
            continue;
        };
        return Err(Error::new(format!("{} was not granted: {reason}", real.display())));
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
    project_path(&project.root, &found.link.unwrap_or(found.real))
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
            lines.push(format!("{key} {entry}"));
            present.push(entry);
        }
    }
    if change.state {
        editor.switch("state", true)?;
        lines.push("state".into());
    }
    Ok(lines)
}

/// Removes each entry at or below what `change` names. A wider entry that would keep it granted is an error.
fn remove(
    project: &Project,
    editor: &mut PluginEditor,
    current: &PluginConfig,
    change: &PluginConfig,
) -> Result<Vec<String>, Error> {
    let real = |path: &str| project.resolve(path).real;
    let mut lines = Vec::new();
    let mut take = |keys: &[(&str, Vec<String>)], named: &str, covers: &dyn Fn(&str, &str) -> bool| {
        let count = lines.len();
        for (key, entries) in keys {
            lines.extend(
                editor
                    .remove(key, |entry| covers(named, entry))?
                    .iter()
                    .map(|entry| format!("revoked {key} {entry}")),
            );
            let stays = |entry: &&String| covers(entry, named) && !covers(named, entry);
            if let Some(wider) = entries.iter().find(stays).filter(|_| lines.len() == count) {
                return Err(Error::new(format!(
                    "{named} is part of the wider grant `{key} = [{wider:?}]`; revoke that, or add a `deny` pattern"
                )));
            }
        }
        if lines.len() == count {
            Err(Error::new(format!("plugin `{}` has no grant of {named}", current.name)))
        } else {
            Ok(())
        }
    };
    let below = |outer: &str, inner: &str| real(inner).starts_with(real(outer));
    let lists = [("read", current.read.clone()), ("write", current.write.clone())];
    // Writing implies reading, so taking reading away takes both.
    change.read.iter().try_for_each(|path| take(&lists, path, &below))?;
    change.write.iter().try_for_each(|path| take(&lists[1..], path, &below))?;
    let http = [("http", current.http.iter().map(HttpRule::to_string).collect())];
    let within = |outer: &str, inner: &str| Reach::Http(outer.into()).covers(&Reach::Http(inner.into()));
    change.http.iter().try_for_each(|rule| take(&http, &rule.to_string(), &within))?;
    change.pass_env.iter().try_for_each(|name| take(&[("pass-env", Vec::new())], name, &|a, b| a == b))?;
    if change.state {
        if !current.state {
            return Err(Error::new(format!("plugin `{}` has no grant of state", current.name)));
        }
        editor.switch("state", false)?;
        lines.push("revoked state".into());
    }
    Ok(lines)
}

fn is_revoked(project: &Project, change: &PluginConfig, approved: &Reach) -> bool {
    let below = |access: Access, path: &Path| {
        let named = change.read.iter().chain(change.write.iter().filter(|_| access == Access::Write));
        named.into_iter().any(|named| path.starts_with(project.resolve(named).real))
    };
    match approved {
        Reach::Read { path, .. } => below(Access::Read, path),
        Reach::Write { path, .. } => below(Access::Write, path),
        Reach::Http(_) => change.http.iter().any(|rule| Reach::Http(rule.to_string()).covers(approved)),
        Reach::PassEnv(name) => change.pass_env.contains(name),
        Reach::SharedState(_) | Reach::StateServer(_) => change.state,
        Reach::PrivateNetwork(_) | Reach::Secret { .. } | Reach::Network { .. } => false,
    }
}
