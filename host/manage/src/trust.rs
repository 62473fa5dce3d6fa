//! `policy:trust`: what waits for a person, and storing their yes.

use std::sync::Arc;

use serde::Serialize;
use toolcell_core::{Error, Sandbox, Tool, text};
use toolcell_policy::flow::FlowApprovals;
use toolcell_policy::{
    Approvable, Approved, Config, PluginConfig, ProjectApprovable, approved_server,
};
use toolcell_project::{Host, Options, Project, Settings, approvals, flow};
use toolcell_store::Approvals;

use crate::on_record;

/// What one plugin's table grants, and nobody has approved.
#[derive(Clone, Debug, Serialize)]
pub struct PendingTrust {
    pub plugin: String,
    pub source: String,
    pub digest: String,
    pub sandbox: Sandbox,
    /// False if the approval is for whatever bytes are at the source, now or later.
    pub pinned: bool,
    pub grants: Vec<String>,
    /// The key that has become less strict since these grants were approved, if that is why they wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loosened: Option<String>,
    #[serde(skip)]
    whole: Approved,
}

pub fn pending_trust(project: &Project) -> Vec<PendingTrust> {
    let snapshot = project.last_snapshot();
    let waiting = snapshot
        .plugins
        .iter()
        .filter_map(|loaded| Some((loaded, loaded.to_approve.as_deref()?)));
    waiting
        .map(|(loaded, whole)| PendingTrust {
            plugin: loaded.config.name.clone(),
            source: loaded.config.source.to_string(),
            digest: loaded.plugin.digest.to_string(),
            sandbox: loaded.config.source.sandbox(),
            pinned: !loaded.config.unpinned,
            grants: loaded
                .grant
                .pending
                .iter()
                .map(Approvable::to_string)
                .collect(),
            loosened: loaded.loosened.clone(),
            whole: whole.clone(),
        })
        .collect()
}

/// Refuses a name that is not that of a loaded plugin.
pub fn check_plugin_is_loaded(project: &Project, plugin: &str) -> Result<(), Error> {
    let snapshot = project.last_snapshot();
    let mut loaded = snapshot
        .plugins
        .iter()
        .map(|loaded| loaded.config.name.as_str());
    let advice = match text::nearest(plugin, loaded.clone()) {
        _ if loaded.any(|name| name == plugin) => return Ok(()),
        _ if snapshot.withheld.iter().any(|name| name == plugin) => {
            "mend what the warning names".to_owned()
        }
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "add it to toolcell.toml, or see `toolcell plugin:list`".to_owned(),
    };
    Err(Error::new(format!(
        "no plugin named `{plugin}` is loaded: {advice}"
    )))
}

/// Approves the table as it was when it was shown, even if the file has changed since.
pub async fn approve(project: &Project, pending: &PendingTrust) -> Result<(), Error> {
    let host = &project.host;
    let config = host.location.config();
    Approvals::update(&host.home, &host.location.root, |approvals| {
        config
            .iter()
            .for_each(|config| flow::keep_restrictions(approvals, config));
        approvals
            .plugins
            .insert(pending.plugin.clone(), pending.whole.clone());
    })?;
    on_record::rights(
        host,
        "policy:trust",
        Some(&pending.plugin),
        approved(&pending.grants),
    );
    let snapshot = project.snapshot().await;
    // What `calls` matches is known only once a server that was just approved has listed its tools.
    let is_caller = |tool: &&Tool| {
        snapshot
            .plugin_of(&tool.name)
            .is_some_and(|it| it.grant.calls.is_caller)
    };
    match snapshot.tools.iter().find(is_caller) {
        Some(caller) => project.snapshot_for(&caller.name).await.check_loaded(),
        None => snapshot.check_loaded(),
    }
}

/// One question about a project that comes before its plugins can be loaded.
#[derive(Clone, Debug, Serialize)]
pub struct PendingProjectTrust {
    /// The plugin whose source or labels the question is about, or None for a question about the whole
    /// project.
    pub plugin: Option<String>,
    pub grants: Vec<String>,
    #[serde(skip)]
    pub topic: Topic,
}

/// What a question is about, with what a yes stores.
#[derive(Clone, Debug)]
pub enum Topic {
    One(ProjectApprovable),
    /// All that the server's tables ask for.
    Server(Vec<ProjectApprovable>),
    /// The `[flow]` table, or the labels of the question's plugin.
    Flow,
}

/// The questions about a project, and where their answers are stored.
pub struct ProjectTrust {
    pub pending: Vec<PendingProjectTrust>,
    host: Arc<Host>,
    config: Arc<Config>,
}

impl ProjectTrust {
    /// Finds the questions. This fetches nothing, and reads no variable that the file names.
    pub fn read(options: Options) -> Result<Self, Error> {
        let host = Host::open_unapproved(options)?;
        let settings = Settings::read(&host)?;
        let config = settings.config()?;
        let approved = &settings.approvals()?.project_grants;
        let single = |plugin: Option<&PluginConfig>, approvable: ProjectApprovable| {
            (!approved.contains(&approvable)).then(|| PendingProjectTrust {
                plugin: plugin.map(|plugin| plugin.name.clone()),
                grants: vec![approvable.to_string()],
                topic: Topic::One(approvable),
            })
        };
        let mut pending = Vec::from_iter(
            approvals::of_owner(&host.location).and_then(|approvable| single(None, approvable)),
        );
        let sources = config.plugins.iter();
        pending.extend(
            sources.filter_map(|plugin| single(Some(plugin), approvals::of_source(plugin)?)),
        );
        let (_, waiting) = approved_server(&config.server, approved);
        pending.extend((!waiting.is_empty()).then(|| PendingProjectTrust {
            plugin: None,
            grants: waiting.iter().map(ToString::to_string).collect(),
            topic: Topic::Server(ProjectApprovable::of_server(&config.server)),
        }));
        let stored = &settings.approvals()?.flow;
        let in_force = stored.in_force(config);
        let of_flow = |(plugin, grants)| PendingProjectTrust {
            plugin,
            grants,
            topic: Topic::Flow,
        };
        pending.extend(in_force.waiting(config).into_iter().map(of_flow));
        // A restriction needs no yes, but lifting it later will.
        if in_force != *stored {
            Approvals::update(&host.home, &host.location.root, |it| {
                flow::keep_restrictions(it, config)
            })?;
        }
        let config = settings.written.clone();
        Ok(Self {
            pending,
            host,
            config,
        })
    }

    pub fn approve(&self, pending: &PendingProjectTrust) -> Result<(), Error> {
        Approvals::update(
            &self.host.home,
            &self.host.location.root,
            |approvals| match &pending.topic {
                Topic::One(approvable) => approvals.add_project_grant(approvable.clone()),
                Topic::Server(whole) => {
                    approvals.project_grants.retain(|it| !it.is_for_server());
                    approvals.project_grants.extend_from_slice(whole);
                }
                Topic::Flow => (approvals.flow).approve(
                    &FlowApprovals::asked_by(&self.config),
                    pending.plugin.as_deref(),
                ),
            },
        )?;
        on_record::rights(
            &self.host,
            "policy:trust",
            pending.plugin.as_deref(),
            approved(&pending.grants),
        );
        Ok(())
    }
}

fn approved(grants: &[String]) -> impl Iterator<Item = String> {
    grants.iter().map(|grant| format!("approved {grant}"))
}
