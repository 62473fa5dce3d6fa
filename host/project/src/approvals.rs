//! What a project has to have approved before its file is used, or before anything is fetched for it.

use toolcell_core::{Error, ProblemKind};
use toolcell_policy::{PluginConfig, ProjectApprovable};
use toolcell_store::sources::Remote;
use toolcell_store::{Approvals, Home};

use crate::location::{Location, Origin, foreign_owner};
use crate::options::Options;

/// What has to be approved before anything is sent to the source of `plugin`. None if it is on this machine.
pub fn of_source(plugin: &PluginConfig) -> Option<ProjectApprovable> {
    let place = match Remote::parse(&plugin.source).ok()?? {
        // A query can change what a request does, so it is part of what is approved.
        Remote::Web(url) => url.to_string(),
        registry @ Remote::Registry(_) => registry.identity(),
    };
    Some(ProjectApprovable::Source {
        plugin: plugin.name.clone(),
        place,
    })
}

/// What has to be approved before a file that nobody named is used. None if it is this user's own.
pub fn of_owner(location: &Location) -> Option<ProjectApprovable> {
    let file = location
        .file()
        .filter(|_| matches!(location.origin, Origin::Search(_)))?;
    foreign_owner(&file).map(ProjectApprovable::Owner)
}

pub(crate) fn check_owner(
    options: &Options,
    home: &Home,
    location: &Location,
) -> Result<(), Error> {
    let Some(owner) = of_owner(location).filter(|_| !options.trust) else {
        return Ok(());
    };
    if (Approvals::load(home, &location.root)?.project_grants).contains(&owner) {
        return Ok(());
    }
    Err(Error::of_kind(
        ProblemKind::Unapproved,
        format!(
            "the toolcell.toml in {} belongs to another user; to use it, name that directory with --project-root or run `toolcell policy:trust`, and otherwise run `toolcell init` here",
            location.root.display()
        ),
    ))
}
