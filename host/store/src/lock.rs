//! Reads and writes `toolcell.lock`, which records what each plugin was when it was pinned.
//!
//! The file comes with the project, so its size is bounded and a version that this release does not
//! know is refused.

use std::io::{self, ErrorKind};
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolcell_core::{Error, text};

use crate::files::{self, cannot};
use crate::uses::KnownProject;
use crate::{Digest, Home};

pub const LOCK_FILE: &str = "toolcell.lock";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;
const HEADING: &str =
    "# Written by toolcell, and meant to be committed. `toolcell plugin:update` changes it.\n";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    /// The pins by plugin name, in the order in which they were first made. That order decides
    /// which plugin keeps a tool name that two of them want.
    #[serde(default)]
    pub plugins: IndexMap<String, Pin>,
    /// The WIT packages that `schema:add` fetched, by name and version. Each comes after those that it uses.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub types: IndexMap<String, PinnedTypes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedTypes {
    pub source: String,
    /// The digest of the package's text in the project, with LF line endings.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pin {
    /// The plugin's source, as `toolcell.toml` gives it.
    pub source: String,
    /// The digest of the component or, for a remote server, of its tools.
    pub digest: Digest,
    /// Whether it is a WASI command. The configuration says what tools such a plugin has, so none are pinned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub command: bool,
    /// The digest of the registry's manifest or image index. The plugin is fetched again by this,
    /// wherever its tag has moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    #[serde(default)]
    pub tools: IndexMap<String, PinnedTool>,
}

/// A tool as it was pinned. Every field is text for a reviewer to read, with invisible characters
/// written as escapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PinnedTool {
    /// What a remote server calls it, if that is not a name that every client takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    pub description: String,
    /// The tool's needs, or None if it declares none, so that the grant alone decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Vec<String>>,
    pub input_schema: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<String>,
}

impl Lock {
    /// Reads the lock file of the project at `root`. A project without one gets an empty lock.
    pub fn load(root: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = root.join(LOCK_FILE);
        let text = match read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            // A cloned repository could make it a link to a device that never ends.
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                return Err(Error::new(format!(
                    "{} is not a regular file of at most 64 MiB",
                    path.display()
                )));
            }
            text => text.map_err(cannot("read", &path))?.replace("\r\n", "\n"),
        };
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
            let path = root.join(LOCK_FILE);
            let mut text = format!("{HEADING}{}", to_toml(&lock)?);
            if read_text(&path).is_ok_and(|old| old.contains("\r\n")) {
                text = text.replace('\n', "\r\n");
            }
            files::write_shared(&path, text.as_bytes())?;
            lock.make_known(home, root);
        }
        Ok(result)
    }

    /// Records that the project in `root` has this lock file, so that what it pins is never tidied away.
    pub fn make_known(&self, home: &Home, root: &Path) {
        let pins = self.plugins.values();
        KnownProject::note(home, root, pins.map(|pin| (&*pin.source, pin.digest)));
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    String::from_utf8(files::read_at_most(path, MAX_FILE_BYTES)?)
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, error.utf8_error()))
}

impl Pin {
    /// The pin as the lock file has it, for showing how two pins differ.
    pub fn to_toml(&self) -> Result<String, Error> {
        to_toml(self)
    }
}

fn to_toml(value: &impl Serialize) -> Result<String, Error> {
    toml_edit::ser::to_string_pretty(value)
        .map_err(|error| Error::new(format!("cannot write {LOCK_FILE}: {error}")))
}
