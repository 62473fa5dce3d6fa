//! Holds a project against what a person has approved for it.

use toolcell_core::config::{Config, PluginConfig};
use toolcell_core::policy::{OnDisk, ProjectReach, Terms};
use toolcell_store::sources::Remote;
use toolcell_store::{Approvals, Digest, Home};

use crate::ceiling::read_text;
use crate::project::{self, Origin, Project};
use crate::{Builder, Cause, Error, grant};

/// The restrictions in the table `plugin`, as they are on disk now.
pub fn terms(project: &Project, config: &Config, plugin: &PluginConfig) -> Terms {
    // A key that cannot be read stops the plugin from loading, with a better message than one from here.
    let key_digest =
        |file: &String| Digest::of(read_text(&project.absolute(file)).unwrap_or_default().trim());
    let disk = OnDisk {
        root: &project.root,
        paths: &grant::path_list(project, plugin),
        verify_key: plugin.verify_key.as_ref().map(|file| key_digest(file).to_string()),
        real: &|path| project.resolve(path).real,
    };
    Terms::new(config, plugin, disk)
}

/// What has to be approved before anything is sent to the source of `plugin`. None if it is on this machine.
pub fn source_reach(plugin: &PluginConfig) -> Option<ProjectReach> {
    let place = match Remote::parse(&plugin.source).ok()?? {
        // A query can change what a request does, so it is part of what is approved.
        Remote::Web(url) => url.to_string(),
        registry @ Remote::Registry(_) => registry.identity(),
    };
    Some(ProjectReach::Source { plugin: plugin.name.clone(), place })
}

/// What has to be approved before a file that nobody named is used. None if it is this user's own.
pub fn owner_reach(project: &Project) -> Option<ProjectReach> {
    let file = project.file().filter(|_| matches!(project.origin, Origin::Search(_)))?;
    project::foreign_owner(&file).map(ProjectReach::Owner)
}

/// The stored approvals, or None if this project needs none: it has no file, or it is trusted for this run.
pub fn load(builder: &Builder, home: &Home, project: &Project) -> Result<Option<Approvals>, Error> {
    let needs_approval = project.file().is_some() && !builder.trust;
    needs_approval.then(|| Approvals::load(home, &project.root)).transpose()
}

/// Opens the builder's project, unless the search came upon another user's file that nobody has approved.
pub fn open_project(builder: &Builder, home: &Home) -> Result<Project, Error> {
    let project = Project::open(builder.origin.clone())?;
    if let Some(reach) = owner_reach(&project)
        && load(builder, home, &project)?
            .is_some_and(|approvals| !reach.is_covered_by(&approvals.project_grants))
    {
        return Err(Error::new(format!(
            "the toolcell.toml in {} belongs to another user; to use it, name that directory with --project-root or run `toolcell policy:trust`, and otherwise run `toolcell init` here",
            project.root.display()
        )));
    }
    Ok(project)
}

/// Refuses to send anything to the source of `plugin`, unless a person has typed or approved it.
pub fn check_may_fetch(
    builder: &Builder,
    home: &Home,
    project: &Project,
    plugin: &PluginConfig,
) -> Result<(), Error> {
    let Some(reach) = source_reach(plugin).filter(|_| builder.typed_source.as_ref() != Some(&plugin.source))
    else {
        return Ok(());
    };
    if load(builder, home, project)?.is_none_or(|approvals| reach.is_covered_by(&approvals.project_grants)) {
        return Ok(());
    }
    let command = project.remedy(&plugin.name).fix(Cause::Untrusted, "", None).unwrap_or_default();
    Err(Error::new(format!("nobody has approved fetching it yet; to review that, run: {command}")))
}
