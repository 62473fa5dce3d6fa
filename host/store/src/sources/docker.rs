//! Finds a registry's credential as Docker does: from the host's own helper, or else from the store for all hosts, and
//! only without either from `config.json` itself.
//!
//! What a helper prints is never passed on, since it may be the secret.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use toolcell_core::text::without_bom;

use super::web::MAX_DOCUMENT_BYTES;
use crate::files;

/// Long enough for a person to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);
const NONE: &str = "Docker has none for it";
const MALFORMED: &str = "Docker's config.json is malformed";
const NONE_FROM_HELPER: &str = "Docker's credential helper gave none";

pub enum Credential {
    IdentityToken(String),
    Password { user: String, password: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Entry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

/// The credential that Docker files under `key`, or why there is none.
pub async fn credential(key: &str) -> Result<Credential, &'static str> {
    let config = read_config()?;
    let own_helper = config.cred_helpers.unwrap_or_default().remove(key);
    if let Some(helper) = filled(own_helper.or(config.creds_store)) {
        let asked = tokio::time::timeout(HELPER_TIMEOUT, ask(&helper, key)).await;
        return asked.map_err(|_| "Docker's credential helper gave no answer in time")?;
    }
    let mut entries = config.auths.unwrap_or_default();
    let entry = entries.remove(key).or_else(|| {
        let mut others = entries.into_iter();
        others.find_map(|(other, entry)| (host_of(&other) == host_of(key)).then_some(entry))
    });
    entry.ok_or(NONE)?.credential()
}

fn read_config() -> Result<Config, &'static str> {
    let named = std::env::var_os("DOCKER_CONFIG").filter(|directory| !directory.is_empty());
    let directory = named
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let file = directory.ok_or(NONE)?.join("config.json");
    let bytes =
        files::read_at_most(&file, MAX_DOCUMENT_BYTES).map_err(|error| match error.kind() {
            ErrorKind::NotFound => NONE,
            ErrorKind::FileTooLarge => {
                "Docker's config.json is not a regular file of at most 4 MiB"
            }
            _ => "Docker's config.json cannot be read",
        })?;
    match without_bom(&bytes[..]).trim_ascii() {
        [] => Err(NONE),
        json => serde_json::from_slice(json).map_err(|_| MALFORMED),
    }
}

/// The host in a key of `auths`, which may be written as a URL.
fn host_of(key: &str) -> &str {
    let address = key.split_once("://").map_or(key, |(_, address)| address);
    match address.split('/').next().unwrap_or_default() {
        "docker.io" | "registry-1.docker.io" => "index.docker.io",
        host => host,
    }
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn password(user: String, password: String) -> Option<Credential> {
    (!user.is_empty() || !password.is_empty()).then_some(Credential::Password { user, password })
}

impl Entry {
    fn credential(self) -> Result<Credential, &'static str> {
        if let Some(token) = filled(self.identitytoken) {
            return Ok(Credential::IdentityToken(token));
        }
        let Some(auth) = filled(self.auth) else {
            let user = self.username.unwrap_or_default();
            return password(user, self.password.unwrap_or_default()).ok_or(NONE);
        };
        let decoded = STANDARD_NO_PAD.decode(auth.trim_end_matches('=')).ok();
        let pair = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
        let (user, secret) = (pair.as_deref())
            .and_then(|pair| pair.split_once(':'))
            .ok_or(MALFORMED)?;
        password(user.to_owned(), secret.to_owned()).ok_or(NONE)
    }
}

async fn ask(helper: &str, key: &str) -> Result<Credential, &'static str> {
    let mut child = Command::new(format!("docker-credential-{helper}"))
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                "the credential helper that Docker's config.json names is not on PATH"
            }
            _ => "the credential helper that Docker's config.json names cannot be started",
        })?;
    if let Some(mut stdin) = child.stdin.take() {
        // A helper may answer without reading the question.
        let _ = stdin.write_all(key.as_bytes()).await;
    }
    let mut printed = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        let mut bounded = stdout.take(MAX_DOCUMENT_BYTES);
        let read = bounded.read_to_end(&mut printed).await;
        read.map_err(|_| NONE_FROM_HELPER)?;
    }
    if !child.wait().await.is_ok_and(|status| status.success()) {
        return Err(NONE_FROM_HELPER);
    }
    let HelperAnswer { username, secret } = serde_json::from_slice(&printed).unwrap_or_default();
    let credential = if username == "<token>" {
        filled(Some(secret)).map(Credential::IdentityToken)
    } else {
        password(username, secret)
    };
    credential.ok_or(NONE_FROM_HELPER)
}
