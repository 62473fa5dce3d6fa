//! Reads the values of a plugin's secrets.

use std::path::Path;
use std::sync::Arc;

use toolcell_core::config::{PluginConfig, SecretConfig, SecretSource};
use toolcell_core::policy::secret::{Missing, PLACEHOLDER, Route, Secret};
use toolcell_core::policy::{Grant, Need, Reach};
use toolcell_core::scrub::Scrubber;
use toolcell_runtime::Description;
use toolcell_schema::contract::Described;

use crate::project::Project;
use crate::{Capability, Error};

const MAX_SECRET_BYTES: u64 = 16 << 10;

/// Adds the secrets to `grant`. One that is not approved is not even read.
pub fn add(
    grant: &mut Grant,
    project: &Project,
    config: &PluginConfig,
    description: &Description,
    is_approved: impl Fn(&Reach) -> bool,
) -> Result<(), Error> {
    for SecretConfig { name, source, delivery, placeholder_env } in &config.secrets {
        let mut needs = description.tools.iter().flat_map(|tool| tool.needs.iter().flatten());
        let declared = needs.find(|need| need.capability == Capability::Secret && need.target == *name);
        let sends_it = |tool: &Described| {
            let covers = |need: &Need| {
                need.capability == Capability::Secret && (need.target == *name || need.target == "*")
            };
            tool.needs.as_ref().is_none_or(|needs| needs.iter().any(covers))
        };
        if !description.tools.iter().any(sends_it) {
            return Err(Error::new(format!(
                "`secrets.{name}`: none of its tools declares that secret, so it would never be sent; `toolcell plugin:inspect` shows their needs"
            )));
        }
        let route = Route::new(delivery, declared.map(|need| &need.delivery))
            .map_err(|error| error.context(format!("`secrets.{name}`")))?;
        let place = match source {
            SecretSource::Env(variable) => format!("the variable {variable}"),
            SecretSource::File(path) => format!("the file {}", project.resolve(path).real.display()),
        };
        let reach = Secret::reach(name, place.clone(), &route);
        let value = if is_approved(&reach) {
            value(project, source).map_err(|problem| Missing::Unset(format!("{place} {problem}")))
        } else {
            grant.pending.push(reach);
            Err(Missing::Untrusted)
        };
        if let Some(variable) = placeholder_env {
            grant.env.retain(|(name, _)| name != variable);
            grant.env.push((variable.clone(), PLACEHOLDER.into()));
        }
        grant.secrets.push(Arc::new(Secret {
            name: name.clone(),
            route,
            placeholder_env: placeholder_env.clone(),
            value,
        }));
    }
    grant.scrubber = Scrubber::new(values(grant))?;
    Ok(())
}

pub fn values(grant: &Grant) -> impl Iterator<Item = &str> {
    grant.secrets.iter().filter_map(|secret| secret.value.as_deref().ok())
}

fn value(project: &Project, source: &SecretSource) -> Result<String, String> {
    let text = match source {
        SecretSource::Env(variable) => std::env::var(variable).map_err(|_| "is not set")?,
        SecretSource::File(path) => read(&project.absolute(path))?,
    };
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err("is empty".into()),
        value if value.contains(char::is_control) || value.len() as u64 > MAX_SECRET_BYTES => {
            Err("must hold one line of UTF-8, of at most 16 KiB".into())
        }
        value => Ok(value.to_owned()),
    }
}

fn read(path: &Path) -> Result<String, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > MAX_SECRET_BYTES {
        return Err("is not a regular file of at most 16 KiB".into());
    }
    std::fs::read_to_string(path).map_err(unreadable)
}
