//! `toolcell.lock`: what each plugin was when it was pinned.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolcell_core::{Error, text};

use crate::files::{self, cannot};
use crate::{Digest, Home};

pub const LOCK_FILE: &str = "toolcell.lock";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;
const HEADING: &str =
    "# Written by toolcell, and meant to be committed. `toolcell plugin:update` changes it.\n";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    /// In the order in which they were first pinned, which decides who keeps a contested tool name.
    #[serde(default)]
    pub plugins: IndexMap<String, Pin>,
    /// The WIT packages that `schema:add` fetched, by name and version. Each comes after those that it uses.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub types: IndexMap<String, PinnedTypes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedTypes {
    pub source: String,
    /// Of the package's text in the project, with LF line endings.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pin {
    /// As `toolcell.toml` has it.
    pub source: String,
    /// Of the component.
    pub digest: Digest,
    /// Of the registry's manifest or image index, by which it is fetched again whatever its tag has become.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    #[serde(default)]
    pub tools: IndexMap<String, PinnedTool>,
}

/// All in text for a reviewer, with invisible characters written as escapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PinnedTool {
    pub description: String,
    /// None if it declares none, so that the grant alone decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Vec<String>>,
    pub input_schema: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<String>,
}

impl Lock {
    /// Empty if the project has none.
    pub fn load(root: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = root.join(LOCK_FILE);
        match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            // A cloned repository could make it a link to a device that never ends.
            Ok(found) if !found.is_file() || found.len() > MAX_FILE_BYTES => {
                return Err(Error::new(format!(
                    "{} is not a regular file of at most 64 MiB",
                    path.display()
                )));
            }
            _ => {}
        }
        let text = fs::read_to_string(&path).map_err(cannot("read", &path))?.replace("\r\n", "\n");
        let parsed = toml::from_str::<Self>(&text);
        let version = parsed
            .as_ref()
            .map(|lock| lock.version)
            .or_else(|_| toml::from_str(&text).map(|Versioned { version }| version));
        if let Ok(other) = version
            && other != VERSION
        {
            return Err(Error::new(format!(
                "{LOCK_FILE} has version {other}, and this toolcell reads {VERSION}; upgrade toolcell"
            )));
        }
        parsed.map_err(|error| {
            let line = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default().split('\n').count();
            let problem = if text::has_merge_conflict(&text) {
                format!("it has a merge conflict; keep one side whole (git checkout --ours {LOCK_FILE})")
            } else {
                format!("{}; restore it from version control, or delete it", text::shorten(error.message(), 300))
            };
            Error::new(format!(
                "{LOCK_FILE} line {line}: {problem}, and then run `toolcell plugin:update` to review whatever has lost its pin"
            ))
        })
    }

    /// Changes the file as it is now, under a lock that holds across processes.
    pub fn update<T>(
        home: &Home,
        root: &Path,
        change: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let name = Digest::of(root.as_os_str().as_encoded_bytes()).hex();
        let _lock = files::lock(&home.data.join("locks").join(name))?;
        let before = Self::load(root)?;
        let mut lock = before.clone();
        let result = change(&mut lock)?;
        if lock != before {
            lock.version = VERSION;
            let (path, mut text) = (root.join(LOCK_FILE), format!("{HEADING}{}", to_toml(&lock)?));
            if fs::read_to_string(&path).is_ok_and(|old| old.contains("\r\n")) {
                text = text.replace('\n', "\r\n");
            }
            files::write_shared(&path, text.as_bytes())?;
        }
        Ok(result)
    }
}

impl Pin {
    /// As the file has it, for showing how two differ.
    pub fn to_toml(&self) -> Result<String, Error> {
        to_toml(self)
    }
}

fn to_toml(value: &impl Serialize) -> Result<String, Error> {
    toml_edit::ser::to_string_pretty(value)
        .map_err(|error| Error::new(format!("cannot write {LOCK_FILE}: {error}")))
}
