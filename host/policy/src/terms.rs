//! The restrictions under which a person approved a plugin's grants. An approval holds only while the plugin's
//! table is at least as strict.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolcell_core::{Capability, Limits};

use crate::{
    Access, Ask, CommandLine, Config, HttpRule, Need, OnDisk, PathEntry, PathList, PluginConfig,
    Target, ToolTable, path_covers,
};

/// All in a plugin's table that decides what it can do, apart from the grants that are approved one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Terms {
    /// The grants of the project's own files. By themselves they need no approval, but they decide what an
    /// approved host can be sent.
    pub(crate) own_paths: PathList,
    /// The real paths of the entries that lift a protection. Only a version 1 approval needs to be told.
    #[serde(skip)]
    pub(crate) lifting: Vec<PathBuf>,
    pub(crate) deny: Vec<String>,
    /// The real paths of secrets' files, of any plugin, and of the `deny` patterns that name one path. They are
    /// closed only while the configuration names them and their links still lead there.
    sealed: Vec<PathBuf>,
    only: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unlisted: bool,
    #[serde(default, skip_serializing_if = "Ask::is_nothing")]
    ask: Ask,
    direct_writes: bool,
    state: bool,
    /// The digest of the key that must have signed the plugin.
    verify_key: Option<String>,
    proxy: Option<String>,
    /// Taking an entry away sends requests, and secrets, back to where the author wrote.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    origins: BTreeSet<String>,
    /// Any word can be what holds a program back, such as `--check`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
    limits: Limits,
    tools: BTreeMap<String, ToolTerms>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ToolTerms {
    ask: Ask,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    command_line: Option<CommandLine>,
    /// The tool's bounds on files, with fixed paths in their real form.
    files: Option<Vec<Need>>,
    http: Option<Vec<Need>>,
    limits: Limits,
}

/// `path` in a form that can be stored. Terms are stored as JSON, which cannot hold a name that is
/// not UTF-8.
fn storable(path: &Path) -> PathBuf {
    path.to_string_lossy().as_ref().into()
}

impl Terms {
    pub fn new(config: &Config, plugin: &PluginConfig, disk: &OnDisk<'_>) -> Self {
        // Every key is named, so that a new one does not compile until it has been put in one of these groups.
        let PluginConfig {
            // These give no authority.
            name: _,
            place: _,
            prefix: _,
            env: _,
            mounts: _,
            // These choose the bytes, to which the approval is tied.
            source: _,
            unpinned: _,
            // These are approved one by one.
            http: _,
            private_networks: _,
            pass_env: _,
            secrets: _,
            calls: _,
            // These come from `disk`.
            read: _,
            write: _,
            verify_key: _,
            args,
            origins,
            only,
            unlisted,
            ask,
            direct_writes,
            deny,
            state,
            limits,
            tools,
        } = plugin;
        let own = disk
            .paths
            .entries
            .iter()
            .filter(|entry| entry.is_own(disk.root));
        let own_paths = PathList {
            entries: own
                .map(|entry| PathEntry {
                    real: storable(&entry.real),
                    ..entry.clone()
                })
                .collect(),
            reads: disk.paths.reads.iter().map(|path| storable(path)).collect(),
        };
        let lifting = disk
            .paths
            .entries
            .iter()
            .filter(|entry| entry.lifts.is_some());
        let denied_paths = deny
            .iter()
            .map(String::as_str)
            .filter(|pattern| !pattern.contains(['!', '*', '?', '[', '{']));
        let secret_files = config.secrets().filter_map(|secret| secret.source.file());
        Self {
            own_paths,
            lifting: lifting.map(|entry| entry.real.clone()).collect(),
            deny: deny.clone(),
            sealed: secret_files
                .chain(denied_paths)
                .map(|file| storable(&(disk.real)(file)))
                .collect(),
            only: only.clone(),
            unlisted: *unlisted,
            ask: *ask,
            direct_writes: *direct_writes,
            state: *state,
            proxy: config.network.proxy.as_ref().map(ToString::to_string),
            origins: origins.0.iter().map(ToString::to_string).collect(),
            args: args.clone(),
            limits: *limits,
            tools: tools
                .iter()
                .map(|table| (table.name.clone(), ToolTerms::new(table, *ask, &disk.real)))
                .collect(),
            verify_key: disk.verify_key.clone(),
        }
    }

    /// The first key that is less strict in `now` than here. `approved` is every path that these terms came with.
    pub(crate) fn first_loosened(&self, now: &Self, approved: &PathList) -> Option<String> {
        let Self {
            own_paths: _,
            lifting: _,
            deny,
            sealed,
            only,
            unlisted,
            ask,
            direct_writes,
            state,
            verify_key,
            proxy,
            origins,
            args,
            limits,
            tools,
        } = self;
        let has_new_path = !approved.covers_all(&now.own_paths);
        let still_sealed: HashSet<_> = now.sealed.iter().collect();
        let is_unsealed = |file: &PathBuf| {
            !still_sealed.contains(file) && approved.opener(file, Access::Read).is_some()
        };
        let keys = [
            ("`read` or `write`", has_new_path),
            ("`deny`", !denies_as_much(&now.deny, deny)),
            (
                "a secret's file or a denied link",
                sealed.iter().any(is_unsealed),
            ),
            ("`only`", !is_subset(&now.only, only, PartialEq::eq)),
            ("`listed`", *unlisted && !now.unlisted),
            ("`ask`", !asks_as_much(now.ask, *ask)),
            ("`writes`", now.direct_writes && !direct_writes),
            ("`state`", now.state && !state),
            (
                "`verify-key`",
                verify_key.is_some() && *verify_key != now.verify_key,
            ),
            ("`network.proxy`", proxy.is_some() && now.proxy.is_none()),
            ("`origins`", *origins != now.origins),
            ("`args`", *args != now.args),
            ("`limits`", now.limits.first_above(limits).is_some()),
        ];
        if let Some((key, _)) = keys.into_iter().find(|(_, is_looser)| *is_looser) {
            return Some(key.to_owned());
        }
        let is_let_off = |(name, tool): &(&String, &ToolTerms)| {
            !tools.contains_key(*name) && !asks_as_much(tool.ask, *ask)
        };
        if let Some((name, _)) = now.tools.iter().find(is_let_off) {
            return Some(format!("`tools.{name}`"));
        }
        if self.has_command_lines() || now.has_command_lines() {
            return self.first_loosened_command(now);
        }
        let no_table = ToolTerms {
            ask: now.ask,
            command_line: None,
            files: None,
            http: None,
            limits: now.limits,
        };
        let mut offered = tools
            .iter()
            .filter(|(name, _)| now.only.as_ref().is_none_or(|only| only.contains(name)));
        let looser =
            offered.find(|(name, then)| !then.covers(now.tools.get(*name).unwrap_or(&no_table)));
        looser.map(|(name, _)| format!("`tools.{name}`"))
    }

    /// Whether the plugin is a WASI command whose tables have replaced its general tool.
    fn has_command_lines(&self) -> bool {
        self.tools.values().any(|tool| tool.command_line.is_some())
    }

    /// Such a plugin has just the tools of its tables, so each of those has to be within what was approved.
    fn first_loosened_command(&self, now: &Self) -> Option<String> {
        if !now.has_command_lines() {
            return Some("`args`".to_owned());
        }
        let is_covered = |name: &str, tool: &ToolTerms| {
            if !self.has_command_lines() {
                // The general tool could run any command line, within its own table if it had one.
                return self.tools.values().all(|general| general.covers(tool));
            }
            let then = self.tools.get(name);
            then.is_some_and(|then| then.command_line == tool.command_line && then.covers(tool))
        };
        let looser = now.tools.iter().find(|(name, it)| !is_covered(name, it));
        looser.map(|(name, _)| format!("`tools.{name}`"))
    }
}

impl ToolTerms {
    fn new(table: &ToolTable, plugins_ask: Ask, real: &dyn Fn(&str) -> PathBuf) -> Self {
        let ToolTable {
            name: _,
            description: _,
            exit_codes: _,
            // Labels are approved with the `[flow]` table.
            label: _,
            bounds,
            ask,
            command_line,
            limits,
        } = table;
        let resolved = |need: &Need| match need.target() {
            Target::Fixed(path) => Need {
                target: real(path).to_string_lossy().into_owned(),
                ..need.clone()
            },
            Target::Granted
            | Target::Argument(_)
            | Target::Above { .. }
            | Target::Beside { .. } => need.clone(),
        };
        let files = bounds
            .files
            .as_ref()
            .map(|needs| needs.iter().map(resolved).collect());
        Self {
            ask: ask.unwrap_or(plugins_ask),
            command_line: command_line.clone(),
            files,
            http: bounds.http.clone(),
            limits: *limits,
        }
    }

    fn covers(&self, now: &Self) -> bool {
        asks_as_much(now.ask, self.ask)
            && is_subset(&now.files, &self.files, bound_covers)
            && is_subset(&now.http, &self.http, bound_covers)
            && now.limits.first_above(&self.limits).is_none()
    }
}

/// Neither way of asking is within the other: one comes before the tool runs, and one shows the diff.
fn asks_as_much(now: Ask, approved: Ask) -> bool {
    approved == Ask::Nothing || approved == now
}

/// Whether each entry of `inner` is covered by one of `outer`. None stands for everything.
pub(crate) fn is_subset<T>(
    inner: &Option<Vec<T>>,
    outer: &Option<Vec<T>>,
    covers: impl Fn(&T, &T) -> bool,
) -> bool {
    let Some(outer) = outer else { return true };
    let is_covered = |entry: &T| outer.iter().any(|wider| covers(wider, entry));
    inner
        .as_ref()
        .is_some_and(|inner| inner.iter().all(is_covered))
}

/// Whether the entry `outer` of a tool's table lets through all that `inner` does, whatever the arguments.
fn bound_covers(outer: &Need, inner: &Need) -> bool {
    match (outer.target(), inner.target()) {
        (Target::Fixed(outer_rule), Target::Fixed(inner_rule))
            if outer.capability == Capability::Http =>
        {
            match (
                HttpRule::template(outer_rule),
                HttpRule::template(inner_rule),
            ) {
                (Ok(outer), Ok(inner)) => outer.narrow(&inner) == Some(inner),
                _ => false,
            }
        }
        (Target::Fixed(top), Target::Fixed(path)) => path_covers(
            (outer.access(), Path::new(top)),
            (inner.access(), Path::new(path)),
        ),
        (wider, narrower) => {
            outer.access() >= inner.access() && (wider == Target::Granted || wider == narrower)
        }
    }
}

/// Whether the patterns `now` deny at least what the `approved` ones did. Order matters once a
/// pattern is negated, so then patterns can only be appended.
pub(crate) fn denies_as_much(now: &[String], approved: &[String]) -> bool {
    let negated = |pattern: &String| pattern.starts_with('!');
    match now.strip_prefix(approved) {
        Some(added) => approved.is_empty() || !added.iter().any(negated),
        None => {
            let kept: HashSet<_> = now.iter().collect();
            !now.iter().any(negated)
                && approved
                    .iter()
                    .all(|pattern| negated(pattern) || kept.contains(pattern))
        }
    }
}
