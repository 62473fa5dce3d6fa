//! Where a project is, and where the paths in its configuration lead.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use toolcell_broker::files::{Resolved, locate_on_disk, resolve_on_disk};
use toolcell_config::FILE_NAME;
use toolcell_core::{Error, ProblemKind};
use toolcell_policy::{Access, Config, Located, Remedy};
use toolcell_store::files::cannot;

use crate::text_file::{MAX_FILE_BYTES, Unreadable, read_as_saved};

/// Where the configuration comes from.
#[derive(Clone, Default)]
pub enum Origin {
    /// Nowhere: there are only an embedder's own tools.
    #[default]
    None,
    /// The `toolcell.toml` in this directory, or in the nearest one above it.
    Search(PathBuf),
    /// The `toolcell.toml` in just this directory.
    Root(PathBuf),
    /// An embedder's text, as if it were the file in `root`.
    Text { root: PathBuf, toml: String },
    /// `--plugin` and the grant flags.
    Flags {
        root: PathBuf,
        config: Box<Result<Config, Error>>,
    },
}

#[derive(Clone)]
pub struct Location {
    /// The project's directory, as a real path.
    pub root: PathBuf,
    pub origin: Origin,
    /// Whether the project's `toolcell.toml` had yet to be written when it was opened.
    pub is_new: bool,
}

/// What a project that has no file yet reads as.
const NEW_FILE: &str = "version = 1\n";

fn real_directory(path: &Path) -> Result<PathBuf, Error> {
    let real = path
        .canonicalize()
        .map_err(cannot("open the project directory", path))?;
    if real.is_dir() {
        Ok(real)
    } else {
        Err(Error::of_kind(
            ProblemKind::NoProject,
            format!(
                "{} is not a directory; name the one that holds {FILE_NAME}",
                path.display()
            ),
        ))
    }
}

fn search(start: &Path) -> Option<&Path> {
    start
        .ancestors()
        .find(|directory| directory.join(FILE_NAME).symlink_metadata().is_ok())
}

/// The user who owns `file`, or the link that it is, unless that is this user or root.
pub fn foreign_owner(file: &Path) -> Option<u32> {
    let mut owners = [file.symlink_metadata(), file.metadata()]
        .into_iter()
        .flatten()
        .map(|found| found.uid());
    owners.find(|owner| ![0, rustix::process::geteuid().as_raw()].contains(owner))
}

impl Location {
    pub fn open(origin: Origin) -> Result<Self, Error> {
        let missing = |place: String| {
            Error::of_kind(
                ProblemKind::NoProject,
                format!(
                    "there is no {FILE_NAME} in {place}; run `toolcell init` or `toolcell plugin:add`, or give a command that runs tools a --plugin"
                ),
            )
        };
        let root = match &origin {
            Origin::None => real_directory(Path::new("."))?,
            Origin::Search(start) => {
                let start = real_directory(start)?;
                search(&start)
                    .ok_or_else(|| missing(format!("{} or above it", start.display())))?
                    .to_owned()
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
        Ok(Self {
            root,
            origin,
            is_new: false,
        })
    }

    /// Opens the project or, where there is none, the directory that is to become one.
    pub(crate) fn open_or_begin(origin: Origin) -> Result<Self, Error> {
        match (Self::open(origin.clone()), &origin) {
            (Err(error), Origin::Search(directory) | Origin::Root(directory))
                if error.kind() == ProblemKind::NoProject =>
            {
                Ok(Self {
                    root: real_directory(directory)?,
                    origin,
                    is_new: true,
                })
            }
            (opened, _) => opened,
        }
    }

    /// The project in `root`, which is a real path.
    pub(crate) fn at(root: PathBuf) -> Self {
        Self {
            origin: Origin::Root(root.clone()),
            root,
            is_new: false,
        }
    }

    /// Whether there is a project with this `id` at `root`. One whose file does not parse may have it.
    pub(crate) fn has_id(root: &Path, id: &str) -> bool {
        match Self::open(Origin::Root(root.into())) {
            // A link may have been left in the place of a project that has moved.
            Ok(there) if there.root == root => {
                (there.config()).map_or(true, |config| config.id.as_deref() == Some(id))
            }
            _ => false,
        }
    }

    /// The configuration's file, if it comes from one. Only a file's grants need approval.
    pub fn file(&self) -> Option<PathBuf> {
        matches!(self.origin, Origin::Search(_) | Origin::Root(_))
            .then(|| self.root.join(FILE_NAME))
    }

    pub fn read_file(&self) -> Result<String, Error> {
        let file = self.root.join(FILE_NAME);
        if self.is_new && file.symlink_metadata().is_err() {
            return Ok(NEW_FILE.to_owned());
        }
        // The editor needs the file's byte order mark.
        read_as_saved(&file, MAX_FILE_BYTES).map_err(|why| match why {
            Unreadable::Unfit if file.is_file() => Error::of_kind(
                ProblemKind::Configuration,
                format!(
                    "{FILE_NAME} is larger than the limit of {} MiB",
                    MAX_FILE_BYTES >> 20
                ),
            ),
            why => why.into_error(&file, "a regular file"),
        })
    }

    /// The configuration as it is written, with no ceiling applied.
    pub fn config(&self) -> Result<Config, Error> {
        match &self.origin {
            Origin::None => Ok(Config::default()),
            Origin::Search(_) | Origin::Root(_) => {
                toolcell_config::parse(FILE_NAME, &self.read_file()?)
            }
            Origin::Text { toml, .. } => toolcell_config::parse("the configuration", toml),
            Origin::Flags { config, .. } => (**config).clone(),
        }
    }

    /// Replaces the text of `toolcell.toml`.
    pub fn write_file(&self, text: &str) -> Result<(), Error> {
        toolcell_store::files::write_shared(&self.resolve(FILE_NAME).real, text.as_bytes())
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
        // A server that was given its root is not running in the user's directory, so the fix has
        // to name the root.
        let project_root = match &self.origin {
            Origin::None | Origin::Text { .. } => return Remedy::None,
            Origin::Flags { .. } => return Remedy::Flag,
            Origin::Search(_) => None,
            Origin::Root(_) => Some(self.root.display().to_string()),
        };
        Remedy::Command {
            plugin: plugin.to_owned(),
            project_root,
        }
    }
}

/// `path` from `base`, with `~` as the home directory.
pub fn absolute_from(base: &Path, path: &str) -> PathBuf {
    let in_home = Path::new(path)
        .strip_prefix("~")
        .ok()
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home
        .unwrap_or_else(|| base.join(path))
        .components()
        .collect()
}
