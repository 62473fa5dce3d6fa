//! Says which records of the audit log a person wants.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use toolcell_core::{AuditRecord, ChangeKind, ErrorKind};
use toolcell_store::Sieve;

/// A record has to match all that is set.
#[derive(Default)]
pub struct AuditFilter {
    pub id: Option<String>,
    pub run: Option<String>,
    pub tool: Option<String>,
    pub plugin: Option<String>,
    pub client: Option<String>,
    pub subject: Option<String>,
    /// The real path of a file, or of a folder for all that is in it.
    pub path: Option<PathBuf>,
    pub denied: bool,
    pub failed: bool,
    /// Only calls that changed something or, with `path`, that changed that.
    pub changes: bool,
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
}

/// Whether `pattern`, which is `FOLDER/*` or `FOLDER/**`, can stand for `path` or for something in it.
fn may_stand_for(pattern: &str, path: &Path) -> bool {
    let (folder, stars) = pattern.rsplit_once('/').unwrap_or_default();
    let folder = Path::new(if folder.is_empty() { "/" } else { folder });
    folder.starts_with(path)
        || path.parent() == Some(folder)
        || (stars == "**" && path.starts_with(folder))
}

impl AuditFilter {
    pub(super) fn matches(&self, record: &AuditRecord, time: SystemTime) -> bool {
        let is = |wanted: &Option<String>, found: Option<&String>| {
            wanted.is_none() || wanted.as_ref() == found
        };
        is(&self.id, Some(&record.id))
            && is(&self.run, Some(&record.run))
            && is(&self.tool, Some(&record.tool))
            && is(&self.plugin, record.plugin.as_ref())
            && is(&self.client, record.client.as_ref())
            && is(&self.subject, record.subject.as_ref())
            && self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time < until)
            && (!self.denied
                || !record.denials.is_empty()
                || record.error == Some(ErrorKind::Denied))
            && !(self.failed && record.ok)
            && (!self.changes || record.has_changed_something())
            && self
                .path
                .as_deref()
                .is_none_or(|path| self.touches(record, path))
    }

    fn touches(&self, record: &AuditRecord, path: &Path) -> bool {
        let is_in = |entry: &String| Path::new(entry).starts_with(path);
        let is_changed = record.changes.iter().any(|change| {
            let mut places = change.from.iter().chain([&change.path]);
            let takes_all_along = change.directory && change.kind != ChangeKind::Create;
            places.any(|place| is_in(place) || (takes_all_along && path.starts_with(place)))
        });
        let is_written = record.written.iter().any(is_in)
            || record
                .written_folders
                .iter()
                .any(|it| may_stand_for(it, path));
        if self.changes {
            return is_changed || (is_written && !record.discarded);
        }
        let mut looked_at = (record.read.iter().chain(&record.tried))
            .chain(record.denials.iter().map(|it| &it.resource));
        is_changed
            || is_written
            || looked_at.any(is_in)
            || record.read_folders.iter().any(|it| may_stand_for(it, path))
    }

    /// What a line must hold to match, in a project that is at `root` and has been at `former_roots`.
    pub(super) fn sieve(&self, root: &Path, former_roots: &[&Path]) -> Sieve {
        let mut sieve = Sieve::between(self.since, self.until);
        let fields = [
            ("id", &self.id),
            ("run", &self.run),
            ("tool", &self.tool),
            ("plugin", &self.plugin),
            ("client", &self.client),
            ("subject", &self.subject),
        ];
        for (key, value) in fields
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_ref()?)))
        {
            sieve.need_one_of([format!(r#""{key}":"{}""#, Sieve::written(value))]);
        }
        if self.denied {
            sieve.need_one_of([r#""denials":"#, r#""error":"denied""#]);
        }
        if self.failed {
            sieve.need_one_of([r#""error":"#, r#""ok":false"#]);
        }
        if self.changes {
            sieve.need_one_of([r#""written":"#, r#""changes":"#, r#""state_changed":"#]);
        }
        // The project's own folder has had other names, so only a path inside it, or elsewhere, has a telling one.
        if let Some(path) = self.path.as_deref().filter(|path| !root.starts_with(path)) {
            let last_name = |path: &Path| {
                format!(
                    "/{}",
                    Sieve::written(&path.file_name().unwrap_or_default().to_string_lossy())
                )
            };
            let name = last_name(path);
            // The first list is short, and spares most lines the second.
            sieve.need_one_of([&*name, "/*", r#""directory":"#]);
            let former = former_roots.iter().flat_map(|root| root.ancestors());
            let folders = path.ancestors().skip(1).chain(former).map(last_name);
            // The top folder has no name, and a pattern for it begins its string.
            let as_folders = folders.flat_map(|folder| match &*folder {
                "/" => vec![r#""/*"#.to_owned()],
                _ => vec![format!("{folder}/*"), format!("{folder}\"")],
            });
            sieve.need_one_of(as_folders.chain([name]));
        }
        sieve
    }
}
