use std::fs::{self, File};
use std::process::{Child, Command};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use super::{Project, system_program, wait_until};

/// Docker's registry, on loopback.
pub struct Registry {
    /// `127.0.0.1:PORT`
    pub address: String,
    directory: TempDir,
    process: Mutex<Child>,
}

impl Registry {
    pub const USER: &str = "publisher";
    pub const PASSWORD: &str = "correct-horse-battery";

    pub fn start() -> Self {
        Self::launch(TempDir::new().unwrap(), "")
    }

    /// One that answers only to a project after [`Registry::log_in`].
    pub fn with_password() -> Self {
        let directory = TempDir::new().unwrap();
        let line = Command::new(system_program("htpasswd"))
            .args(["-Bbn", Self::USER, Self::PASSWORD])
            .output();
        fs::write(
            directory.path().join("htpasswd"),
            line.expect("run tests/setup").stdout,
        )
        .unwrap();
        Self::launch(
            directory,
            "auth: {htpasswd: {realm: tests, path: htpasswd}}",
        )
    }

    fn launch(directory: TempDir, auth: &str) -> Self {
        let storage = format!(
            "storage: {{filesystem: {{rootdirectory: '{}'}}}}",
            directory.path().display()
        );
        let config = format!("version: 0.1\n{storage}\nhttp: {{addr: '127.0.0.1:0'}}\n{auth}\n");
        fs::write(directory.path().join("config.yml"), config).unwrap();
        let log = directory.path().join("log");
        let file = File::create(&log).unwrap();
        let mut command = Command::new(system_program("docker-registry"));
        command
            .args(["serve", "config.yml"])
            .current_dir(&directory)
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        let process = Mutex::new(command.spawn().expect("run tests/setup"));
        let mut registry = Self {
            address: String::new(),
            directory,
            process,
        };
        wait_until("the registry listens", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(
                registry.process.lock().try_wait().unwrap().is_none(),
                "{log}"
            );
            let address = log
                .split_once("listening on ")
                .and_then(|(_, rest)| rest.split_once('"'));
            address
                .map(|(address, _)| registry.address = address.into())
                .is_some()
        });
        registry
    }

    pub fn reference(&self, name_and_tag: &str) -> String {
        format!("oci://{}/{name_and_tag}", self.address)
    }

    /// Does what `docker login` would in the project's `HOME`.
    pub fn log_in(&self, project: &Project) {
        project.write(
            "../home/.docker/config.json",
            self.docker_config(Self::PASSWORD),
        );
    }

    pub fn docker_config(&self, password: &str) -> String {
        json!({"auths": {&self.address: {"auth": STANDARD.encode(format!("{}:{password}", Self::USER))}}})
            .to_string()
    }

    /// Changes a blob or a manifest in the registry's storage.
    pub fn alter(&self, digest: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let hex = digest.strip_prefix("sha256:").unwrap();
        let path = self.directory.path().join(format!(
            "docker/registry/v2/blobs/sha256/{}/{hex}/data",
            &hex[..2]
        ));
        let mut bytes = fs::read(&path).unwrap();
        change(&mut bytes);
        fs::write(path, bytes).unwrap();
    }

    pub fn stop(&self) {
        let mut process = self.process.lock();
        // It may have been stopped already.
        let _ = process.kill().and_then(|()| process.wait());
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}
