//! An HTTPS server on loopback, and projects that trust it.

use std::io;

use super::using;
use crate::support::{Project, Request, Server, Stream};

pub struct Site {
    pub server: Server,
    certificate: String,
}

impl Site {
    pub fn start(
        answer: impl Fn(&Request, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (server, certificate) = Server::answering_tls(answer);
        Self {
            server,
            certificate,
        }
    }

    /// A project that trusts this server, with a plugin at `path`.
    pub fn project(&self, path: &str, table: &str) -> Project {
        let project = using(&self.server.url(path), table);
        project.write("../outside/ca.pem", &self.certificate);
        let file = project.beside("outside/ca.pem");
        project.with_env("SSL_CERT_FILE", &file)
    }
}
