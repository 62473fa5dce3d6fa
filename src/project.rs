//! Finds and reads a project's configuration.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use toolcell_core::Error;
use toolcell_core::config::{Config, FILE_NAME};
use toolcell_core::policy::{Access, Located, Remedy};
use toolcell_runtime::{Resolved, locate_on_disk, resolve_on_disk};
use toolcell_store::files::cannot;

/// Where the configuration comes from.
#[derive(Clone, Default)]
pub enum Origin {
    /// Nowhere: there are only native tools.
    #[default]
    None,
    Search(PathBuf),
    Root(PathBuf),
    Text {
        root: PathBuf,
        toml: String,
    },
    /// `--plugin` and the grant flags.
    Flags {
        root: PathBuf,
        config: Result<Config, Error>,
    },
}

pub struct Project {
    /// A real path.
    pub root: PathBuf,
    pub origin: Origin,
}

fn real_directory(path: &Path) -> Result<PathBuf, Error> {
    let real = path.canonicalize().map_err(cannot("open the project directory", path))?;
    if real.is_dir() {
        Ok(real)
    } else {
        Err(Error::new(format!("{} is not a directory; name the one that holds {FILE_NAME}", path.display())))
    }
}

fn search(start: &Path) -> Option<&Path> {
    start.ancestors().find(|directory| directory.join(FILE_NAME).symlink_metadata().is_ok())
}

/// The user who owns `file`, or the link that it is, unless that is this user or root.
pub fn foreign_owner(file: &Path) -> Option<u32> {
    let mut owners =
        [file.symlink_metadata(), file.metadata()].into_iter().flatten().map(|found| found.uid());
    owners.find(|owner| ![0, rustix::process::geteuid().as_raw()].contains(owner))
}

impl Project {
    pub fn open(origin: Origin) -> Result<Self, Error> {
        let missing = |place: String| {
            Error::new(format!(
                "there is no {FILE_NAME} in {place}; run `toolcell init` or `toolcell plugin:add`, or give a command that runs tools a --plugin"
            ))
        };
        let root = match &origin {
            Origin::None => real_directory(Path::new("."))?,
            Origin::Search(start) => {
                let start = real_directory(start)?;
                search(&start).ok_or_else(|| missing(format!("{} or above it", start.display())))?.to_owned()
            }
            Origin::Root(root) => {
                let root = real_directory(root)?;
                if search(&root) != Some(&root) {
                    return Err(missing(root.display().to_string()));
                }
                root
            }
            Origin::Text { root, .. } | Origin::Flags { root, .. } => real_directory(root)?,
        };
        Ok(Self { root, origin })
    }

    /// The configuration's file, if it comes from one. Only a file's grants need approval.
    pub fn file(&self) -> Option<PathBuf> {
        matches!(self.origin, Origin::Search(_) | Origin::Root(_)).then(|| self.root.join(FILE_NAME))
    }

    pub fn read_file(&self) -> Result<String, Error> {
        let file = self.root.join(FILE_NAME);
        // A cloned repository could make it a link to a device that never ends.
        if !fs::metadata(&file).map_err(cannot("read", &file))?.is_file() {
            return Err(Error::new(format!("{} is not a regular file", file.display())));
        }
        String::from_utf8(fs::read(&file).map_err(cannot("read", &file))?)
            .map_err(|_| Error::new(format!("{} is not UTF-8 text; save it again as UTF-8", file.display())))
    }

    pub fn config(&self) -> Result<Config, Error> {
        match &self.origin {
            Origin::None => Ok(Config::default()),
            Origin::Search(_) | Origin::Root(_) => Config::parse(FILE_NAME, &self.read_file()?),
            Origin::Text { toml, .. } => Config::parse("the configuration", toml),
            Origin::Flags { config, .. } => config.clone(),
        }
    }

    /// A path as the configuration has it, made absolute.
    pub fn absolute(&self, path: &str) -> PathBuf {
        absolute_from(&self.root, path)
    }

    pub fn resolve(&self, path: &str) -> Resolved {
        resolve_on_disk(&self.root, &self.absolute(path))
    }

    pub fn locate(&self, path: &str, access: Access) -> Located {
        locate_on_disk(&self.root, &self.absolute(path), access)
    }

    pub fn remedy(&self, plugin: &str) -> Remedy {
        // A server that was given its root is not running in the user's directory.
        let project_root = match &self.origin {
            Origin::None | Origin::Text { .. } => return Remedy::None,
            Origin::Flags { .. } => return Remedy::Flag,
            Origin::Search(_) => None,
            Origin::Root(_) => Some(self.root.display().to_string()),
        };
        Remedy::Command { plugin: plugin.to_owned(), project_root }
    }
}

/// `path` from `base`, with `~` as the home directory.
pub fn absolute_from(base: &Path, path: &str) -> PathBuf {
    let in_home =
        Path::new(path).strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| base.join(path)).components().collect()
}
