//! What each tool can really do.

use serde::Serialize;
use toolcell_core::config::Ask;
use toolcell_core::policy::{Access, Need};

use crate::registry::{Runner, Sandboxed};
use crate::{Denial, Tool, ToolError, Toolcell};

/// The most that any call of one tool could do.
#[derive(Debug, Serialize)]
pub struct ToolAuthority {
    pub tool: String,
    pub plugin: String,
    /// None if the grant alone decides.
    pub needs: Option<Vec<Need>>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub deny: Vec<String>,
    pub http: Vec<String>,
    pub env: Vec<String>,
    /// Each one's name, and where it is sent.
    pub secrets: Vec<String>,
    pub ask: bool,
    /// `read` or `write`.
    pub state: Option<&'static str>,
    /// The entries that each call's arguments fill in, which narrow it further.
    pub bound: Vec<String>,
    /// What keeps every call from starting.
    pub lacking: Vec<Denial>,
}

#[derive(Debug, Serialize)]
pub struct PluginSummary {
    pub name: String,
    pub source: String,
    pub digest: String,
    pub kind: &'static str,
    pub tools: Vec<String>,
    /// Grants that wait for approval.
    pub waiting: Vec<String>,
}

pub fn plugins(toolcell: &Toolcell) -> Vec<PluginSummary> {
    let registry = toolcell.registry();
    let summaries = registry.plugins.iter().map(|loaded| {
        let own = registry.tools.iter().filter(|tool| tool.plugin.as_ref() == Some(&loaded.config.name));
        PluginSummary {
            name: loaded.config.name.clone(),
            source: loaded.config.source.clone(),
            digest: loaded.plugin.digest.to_string(),
            kind: loaded.plugin.description.kind(),
            tools: own.map(|tool| tool.name.clone()).collect(),
            waiting: loaded.grant.pending.iter().map(ToString::to_string).collect(),
        }
    });
    summaries.collect()
}

/// A native tool has no authority to show, since nothing confines it.
pub fn explain(toolcell: &Toolcell, name: &str) -> Result<(Tool, Option<ToolAuthority>), ToolError> {
    let registry = toolcell.registry();
    let (tool, entry) = registry.find(name)?;
    match &entry.runner {
        Runner::Sandboxed(sandboxed) => Ok((tool.clone(), Some(authority(name, sandboxed)))),
        Runner::Native(_) => Ok((tool.clone(), None)),
    }
}

pub(super) fn authority(
    name: &str,
    Sandboxed { plugin, policy, widest, lacking, ask, .. }: &Sandboxed,
) -> ToolAuthority {
    let paths = |access| widest.files.tops(access).iter().map(|path| path.display().to_string()).collect();
    ToolAuthority {
        tool: name.to_owned(),
        plugin: plugin.config.name.clone(),
        needs: policy.declared().map(<[Need]>::to_vec),
        read: paths(Access::Read),
        write: paths(Access::Write),
        deny: plugin.config.deny.clone(),
        http: widest.http.reach().iter().map(ToString::to_string).collect(),
        env: widest.env.iter().map(|(name, _)| name.clone()).collect(),
        secrets: widest.secrets.iter().map(|secret| format!("{} {}", secret.name, secret.route)).collect(),
        ask: *ask != Ask::Nothing,
        state: widest.state.map(|access| if access == Access::Write { "write" } else { "read" }),
        bound: policy.bound().map(|need| format!("{} {}", need.capability, need.target)).collect(),
        lacking: lacking.clone(),
    }
}
