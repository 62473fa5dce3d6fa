//! Describes what each tool can really do, from the same authority that its calls run under.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::Serialize;
use toolcell_core::{Capability, Denial, Sandbox, Tool, ToolError};
use toolcell_policy::{Access, Ask, Authority, FileAuthority, Need, Target};
use toolcell_project::{Entry, LoadedPlugin, Project};
use toolcell_schema::description::Kind;

use super::flow::{Judgement, judgement};
use crate::entries::project_path;

/// A tool that belongs to a plugin, and so has a table and a grant.
#[derive(Clone, Copy)]
pub struct PluginTool<'a> {
    pub entry: &'a Entry,
    pub plugin: &'a LoadedPlugin,
}

impl<'a> PluginTool<'a> {
    pub fn of(entry: &'a Entry) -> Option<Self> {
        Some(Self {
            entry,
            plugin: entry.plugin.as_deref()?,
        })
    }
}

/// The most that any call of one tool could do.
#[derive(Debug, Serialize)]
pub struct ToolAuthority {
    pub tool: String,
    pub plugin: String,
    pub sandbox: Sandbox,
    /// The needs that the tool declares, or None if the grant alone decides.
    pub needs: Option<Vec<Need>>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Vec<String>,
    pub http: Vec<String>,
    pub env: Vec<String>,
    /// The other tools that it may call, as `PATTERN of PLUGIN`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    /// Whether no model is offered it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unlisted: bool,
    /// Each secret's name, and where it is sent.
    pub secrets: Vec<String>,
    pub ask: bool,
    /// Whether the person is asked only about the changes that a call would make.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub asks_about_changes: bool,
    /// The tool's access to state: `read` or `write`.
    pub state: Option<&'static str>,
    /// The entries that each call's arguments fill in, which narrow it further.
    pub bound: Vec<String>,
    /// What keeps every call from starting.
    pub lacking: Vec<Denial>,
    /// How the rule across calls judges it.
    pub flow: Judgement,
}

impl ToolAuthority {
    /// Each entry after its label, with paths as they are written in the project at `root`. Entries with the same
    /// label come together.
    pub fn reach(&self, root: &Path) -> Vec<(&'static str, String)> {
        let relative = |path: &String| project_path(root, Path::new(path));
        let written: HashSet<_> = self.write.iter().collect();
        let ask = format!(
            "a person approves each {}",
            if self.asks_about_changes {
                "change"
            } else {
                "call"
            }
        );
        let lack = |lack: &Denial| {
            format!(
                "{} {} ({})",
                lack.capability,
                relative(&lack.resource),
                lack.cause
            )
        };
        let lists: [(_, Vec<String>); 12] = [
            (
                "read",
                self.read
                    .iter()
                    .filter(|it| !written.contains(it))
                    .map(relative)
                    .collect(),
            ),
            ("write", self.write.iter().map(relative).collect()),
            (
                "deny",
                self.deny
                    .iter()
                    .filter(|_| !self.read.is_empty())
                    .cloned()
                    .collect(),
            ),
            ("http", self.http.clone()),
            (
                "bound",
                self.bound
                    .iter()
                    .map(|it| format!("{it}, filled in for each call"))
                    .collect(),
            ),
            ("secret", self.secrets.clone()),
            ("state", Vec::from_iter(self.state.map(str::to_owned))),
            ("env", self.env.clone()),
            ("calls", self.calls.clone()),
            (
                "listed",
                Vec::from_iter(
                    self.unlisted
                        .then(|| "no: only for other tools to call".into()),
                ),
            ),
            ("ask", Vec::from_iter(self.ask.then_some(ask))),
            ("lacks", self.lacking.iter().map(lack).collect()),
        ];
        (lists.into_iter())
            .flat_map(|(label, entries)| entries.into_iter().map(move |it| (label, it)))
            .collect()
    }
}

#[derive(Debug, Serialize)]
pub struct PluginSummary {
    pub name: String,
    pub source: String,
    pub digest: String,
    pub kind: Kind,
    pub sandbox: Sandbox,
    pub tools: Vec<String>,
    /// Grants that wait for approval.
    pub waiting: Vec<String>,
}

pub fn plugins(project: &Project) -> Vec<PluginSummary> {
    let snapshot = project.last_snapshot();
    let mut tools = HashMap::<_, Vec<String>>::new();
    for tool in snapshot.tools.iter() {
        tools
            .entry(tool.plugin.as_ref())
            .or_default()
            .push(tool.name.clone());
    }
    let summaries = snapshot.plugins.iter().map(|loaded| PluginSummary {
        name: loaded.config.name.clone(),
        source: loaded.config.source.to_string(),
        digest: loaded.plugin.digest.to_string(),
        kind: loaded.plugin.description.kind,
        sandbox: loaded.config.source.sandbox(),
        tools: tools.remove(&Some(&loaded.config.name)).unwrap_or_default(),
        waiting: loaded
            .grant
            .pending
            .iter()
            .map(ToString::to_string)
            .collect(),
    });
    summaries.collect()
}

/// The tool of this name, and its authority. A native tool has none to show, since nothing confines
/// it.
pub fn explain(project: &Project, name: &str) -> Result<(Tool, Option<ToolAuthority>), ToolError> {
    let snapshot = project.last_snapshot();
    let (tool, entry) = snapshot.find(name)?;
    Ok((
        tool.clone(),
        PluginTool::of(entry)
            .map(|of_plugin| authority(name, of_plugin, &entry.widest, &entry.lacking)),
    ))
}

/// The tops of what a tool can access, without those that a protection or a `deny` pattern closes.
pub(super) fn open_paths(files: &FileAuthority, access: Access) -> Vec<&Path> {
    files
        .tops(access)
        .into_iter()
        .filter(|path| files.check(path, path.is_dir(), access).is_ok())
        .collect()
}

/// `widest` and `lacking` are the entry's own, or what is left of those for one client.
pub(super) fn authority(
    name: &str,
    PluginTool { entry, plugin }: PluginTool<'_>,
    widest: &Authority,
    lacking: &[Denial],
) -> ToolAuthority {
    let Entry { policy, ask, .. } = entry;
    let paths = |access| {
        open_paths(&widest.files, access)
            .iter()
            .map(|path| path.display().to_string())
            .collect()
    };
    // A variable that is unset here may be set where the tools are served.
    let passed = plugin.grant.pass_env.iter().filter(|name| {
        let names = |need: &Need| [Target::Granted, Target::Fixed(name)].contains(&need.target());
        policy.declared().is_none_or(|needs| {
            needs
                .iter()
                .any(|need| need.capability == Capability::Env && names(need))
        })
    });
    let env: BTreeSet<_> = widest
        .env
        .iter()
        .map(|(name, _)| name)
        .chain(passed)
        .cloned()
        .collect();
    let bound: BTreeSet<_> = policy
        .bound()
        .map(|need| format!("{} {}", need.capability, need.target))
        .collect();
    ToolAuthority {
        tool: name.to_owned(),
        plugin: plugin.config.name.clone(),
        sandbox: plugin.config.source.sandbox(),
        needs: policy.declared().map(<[Need]>::to_vec),
        read: paths(Access::Read),
        write: paths(Access::Write),
        deny: plugin.config.deny.clone(),
        http: widest
            .http
            .reach()
            .iter()
            .map(ToString::to_string)
            .collect(),
        env: Vec::from_iter(env),
        calls: widest.callable(),
        unlisted: !entry.is_listed(),
        secrets: widest
            .secrets
            .iter()
            .map(|secret| format!("{} {}", secret.name, secret.route))
            .collect(),
        ask: *ask != Ask::Nothing,
        asks_about_changes: *ask == Ask::Changes,
        state: widest.state.map(|access| {
            if access == Access::Write {
                "write"
            } else {
                "read"
            }
        }),
        bound: Vec::from_iter(bound),
        lacking: lacking.to_vec(),
        flow: judgement(entry),
    }
}
