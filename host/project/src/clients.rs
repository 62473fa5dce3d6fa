//! A server's clients as they are on this machine: where their paths lead, and what their tokens are.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use toolcell_broker::files::resolve_on_disk;
use toolcell_core::{Error, ProblemKind};
use toolcell_policy::{ClientBounds, Config, Credential, DEFAULT_CLIENT, Roster, ServerConfig};

use crate::location::Location;
use crate::text_file::read_text;

#[derive(Default)]
pub struct Clients {
    /// The server's settings, as far as they are approved.
    pub server: Arc<ServerConfig>,
    /// By each client's name. It is None for one that is not narrowed.
    bounds: HashMap<String, Option<ClientBounds>>,
    /// Made only for a server, so that no other command reads a token.
    roster: OnceLock<Arc<Roster>>,
}

impl Clients {
    pub(crate) fn new(location: &Location, server: Arc<ServerConfig>) -> Self {
        let bounds = server.clients.iter().map(|client| {
            let bounds = ClientBounds::of(client, &|path, access| location.locate(path, access));
            (client.name.clone(), bounds)
        });
        Self {
            bounds: bounds.chain([(DEFAULT_CLIENT.into(), None)]).collect(),
            server,
            roster: OnceLock::new(),
        }
    }

    /// What the client of this name is narrowed to, or None if there is no such client.
    pub fn bounds_of(&self, client: &str) -> Option<&Option<ClientBounds>> {
        self.bounds.get(client)
    }

    pub fn roster(&self, location: &Location) -> Arc<Roster> {
        let read = |credential: &Credential| match credential {
            Credential::TokenEnv(name) => Ok(std::env::var_os(name)
                .unwrap_or_default()
                .to_string_lossy()
                .into()),
            Credential::TokenFile(file) => read_text(&location.absolute(file)),
            Credential::Claims(_) => Ok(String::new()),
        };
        let roster = || Arc::new(Roster::new(self.server.clone(), read));
        self.roster.get_or_init(roster).clone()
    }
}

/// Each `token-file` of `server`, as an absolute path.
pub(crate) fn token_files(
    location: &Location,
    server: &ServerConfig,
) -> impl Iterator<Item = PathBuf> {
    (server.clients.iter()).filter_map(|client| Some(location.absolute(client.token_file()?)))
}

/// `file` in its real directory. A link at its end is not followed, since Kubernetes points that elsewhere at each rotation.
pub(crate) fn in_real_directory(file: &Path) -> PathBuf {
    let directory = resolve_on_disk(Path::new("/"), file.parent().unwrap_or(file)).real;
    directory.join(file.file_name().unwrap_or_default())
}

/// Refuses a secret whose file is a client's token, which a request would carry to another server.
pub(crate) fn check_tokens_stay_here(location: &Location, config: &Config) -> Result<(), Error> {
    let secrets = config.secrets().filter_map(|secret| secret.source.file());
    let secrets = Vec::from_iter(secrets.map(|file| location.resolve(file).real));
    let is_a_secret = |file: &PathBuf| {
        !secrets.is_empty() && secrets.contains(&resolve_on_disk(&location.root, file).real)
    };
    match token_files(location, &config.server).find(is_a_secret) {
        Some(file) => Err(Error::of_kind(
            ProblemKind::Configuration,
            format!(
                "{} holds a client's token, so no secret may name it",
                file.display()
            ),
        )),
        None => Ok(()),
    }
}
