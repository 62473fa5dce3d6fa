//! `config:check`: all that would be wrong with a server that started on the project now.

use std::sync::Arc;

use toolcell_config::FILE_NAME;
use toolcell_core::Error;
use toolcell_policy::secret::Missing;
use toolcell_project::{Options, Project};

use crate::show;

/// The project, if it loads, and the problems that its files have, wherever it is served.
pub async fn load(options: Options) -> Result<(Option<Arc<Project>>, Vec<String>), Error> {
    let text = options.find_location()?.read_file()?;
    let errors = toolcell_config::all_problems(FILE_NAME, &text);
    if !errors.is_empty() {
        return Ok((None, errors.iter().map(Error::to_string).collect()));
    }
    let project = match Project::load(options).await {
        Ok(project) => project,
        // Such an error has a line for each table that is at fault.
        Err(error) => return Ok((None, error.to_string().lines().map(str::to_owned).collect())),
    };
    let mut problems = show::problems(&project);
    for loaded in &project.last_snapshot().plugins {
        let compiled = loaded.plugin.compile().await;
        problems.extend(
            compiled
                .err()
                .map(|error| format!("plugin `{}`: {error}", loaded.config.name)),
        );
    }
    Ok((Some(project), problems))
}

/// The problems with what only the place of serving has: tokens, secrets and the state server.
pub async fn environment(project: &Project) -> Result<Vec<String>, Error> {
    let (roster, shared) = show::serving(project).await?;
    let mut problems = roster.problems.clone();
    let snapshot = project.last_snapshot();
    for loaded in &snapshot.plugins {
        // A secret that waits for approval has been reported as that.
        let unset = loaded
            .grant
            .secrets
            .iter()
            .filter(|it| matches!(it.value, Err(Missing::Unset(_))));
        let denials = unset.filter_map(|secret| secret.denial(&loaded.grant.remedy));
        problems.extend(denials.map(|denial| format!("plugin `{}`: {denial}", loaded.config.name)));
    }
    if let Some(server) = shared {
        // No ticket has this name, so asking for it changes nothing.
        let answer = tokio::task::spawn_blocking(move || server.take("config:check")).await;
        problems.extend(
            answer
                .ok()
                .and_then(Result::err)
                .map(|error| error.to_string()),
        );
    }
    Ok(problems)
}
