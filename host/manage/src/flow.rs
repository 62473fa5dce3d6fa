//! `flow:clear`: a person's word that a conversation has started afresh, or that a file holds no strangers' text.

use std::path::PathBuf;

use toolcell_core::{Error, text};
use toolcell_project::{Host, Options, state};
use toolcell_store::Markable;

use crate::entries::project_path;
use crate::{edit, on_record};

/// With neither paths nor states, it clears the project's running stdio connections.
pub struct ClearRequest {
    /// Absolute.
    pub paths: Vec<PathBuf>,
    /// The names of plugins.
    pub states: Vec<String>,
}

/// Gives a line for each thing that it has done.
pub fn clear(
    options: Options,
    ClearRequest { paths, states }: &ClearRequest,
) -> Result<Vec<String>, Error> {
    // A project that is served from flags has no file.
    let host = Host::open(Options {
        may_be_new: true,
        ..options
    })?;
    let location = &host.location;
    let mut wanted = Vec::new();
    for path in paths {
        let real = location.resolve(&path.to_string_lossy()).real;
        wanted.push((
            project_path(&location.root, &real),
            vec![Markable::path(&real)],
        ));
    }
    for plugin in states {
        let config = location.config()?;
        if !location.is_new {
            edit::find(&config, plugin)?;
        }
        let owners = config.id.into_iter().chain([state::directory(location)]);
        let marks = owners.map(|owner| Markable::state(&owner, plugin));
        wanted.push((format!("the state of {plugin}"), marks.collect()));
    }
    let mut lines = Vec::new();
    if wanted.is_empty() {
        host.clearings.clear()?;
        lines.push("Cleared this project's stdio connections. That is safe only if the client has started a new chat.".to_owned());
    }
    for (name, tops) in wanted {
        let count = host.marks.remove(&tops)?;
        lines.push(format!(
            "Removed {} from {name}.",
            text::counted(count, "mark")
        ));
    }
    on_record::rights(&host, "flow:clear", None, lines.clone());
    Ok(lines)
}
