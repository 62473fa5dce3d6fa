//! A server on loopback that answers as a test tells it to, and keeps what it was sent.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolcell_store::Digest;

use super::{bytes_of, using};
use crate::support::{Project, Request, Server, head};

/// `me:pw`, as `Authorization: Basic` has it.
pub const PASSWORD: &str = "bWU6cHc=";

pub struct Mock {
    pub address: String,
    server: Server,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    /// The start of a path, and its status and body. The last one that fits is used.
    answers: Vec<(String, String, Vec<u8>)>,
    /// What a request below `/v2/` has to hold, and the challenge for one that does not.
    demand: Option<(String, String)>,
}

impl Mock {
    pub fn start() -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = script.clone();
        let server = Server::answering(move |request, stream| {
            let (script, path) = (shared.lock().unwrap(), request.path());
            if let Some((proof, challenge)) = &script.demand
                && path.starts_with("/v2/")
                && !request.contains(proof)
            {
                return head(
                    stream,
                    &format!("401 Unauthorized\r\nwww-authenticate: {challenge}"),
                    0,
                );
            }
            match script
                .answers
                .iter()
                .rfind(|(start, ..)| path.starts_with(start))
            {
                Some((_, status, body)) => {
                    head(stream, status, body.len()).and_then(|()| stream.write_all(body))
                }
                None => head(stream, "404 Not Found", 0),
            }
        });
        Self {
            address: server.address(),
            server,
            script,
        }
    }

    /// A registry that has the `contract` fixture as `tool:1`.
    pub fn registry() -> Self {
        let registry = Self::start();
        let manifest = registry.publish("contract");
        registry.serve("/v2/tool/manifests/1", manifest);
        registry
    }

    /// Puts a fixture in the repository `tool` with no tag, and gives its manifest.
    pub fn publish(&self, fixture: &str) -> String {
        let bytes = bytes_of(fixture);
        let layer = json!({"mediaType": "application/wasm", "digest": Digest::of(&bytes), "size": bytes.len()});
        self.serve(&format!("/v2/tool/blobs/{}", Digest::of(&bytes)), bytes);
        self.keep(&json!({"schemaVersion": 2, "config": layer, "layers": [layer]}))
    }

    /// Serves a manifest or an index by its digest, and gives its text.
    pub fn keep(&self, document: &Value) -> String {
        let text = document.to_string();
        self.serve(&format!("/v2/tool/manifests/{}", Digest::of(&text)), &text);
        text
    }

    /// `status` may go on with header lines.
    pub fn answer(&self, path: &str, status: &str, body: impl AsRef<[u8]>) {
        self.script.lock().unwrap().answers.push((
            path.into(),
            status.into(),
            body.as_ref().into(),
        ));
    }

    pub fn serve(&self, path: &str, body: impl AsRef<[u8]>) {
        self.answer(path, "200 OK", body);
    }

    pub fn redirect(&self, path: &str, status: u16, location: &str) {
        self.answer(path, &format!("{status} Moved\r\nlocation: {location}"), "");
    }

    pub fn demand(&self, proof: &str, challenge: &str) {
        self.script.lock().unwrap().demand = Some((proof.into(), challenge.into()));
    }

    pub fn url(&self, path: &str) -> String {
        self.server.url(path)
    }

    pub fn reference(&self) -> String {
        format!("oci://{}/tool:1", self.address)
    }

    /// A project that uses `tool:1`, and has `login` as this registry's entry in Docker's configuration.
    pub fn project(&self, login: Value) -> Project {
        let project = using(&self.reference(), "");
        project.write(
            "../home/.docker/config.json",
            json!({"auths": {&self.address: login}}).to_string(),
        );
        project
    }

    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }

    /// How many requests so far have held `text`.
    pub fn count(&self, text: &str) -> usize {
        self.requests()
            .iter()
            .filter(|request| request.contains(text))
            .count()
    }
}
