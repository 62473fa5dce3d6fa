//! What policy has to be told about the disk, since it looks at none itself.

use std::path::{Path, PathBuf};

use crate::{Access, PathList};

/// Where a path leads, as the user's shell would find it.
#[derive(Clone, Debug)]
pub struct Located {
    pub real: PathBuf,
    pub exists: bool,
    pub is_dir: bool,
    /// The names that the path had on its way through links.
    pub aliases: Vec<PathBuf>,
    /// The links that were followed.
    pub links: Vec<PathBuf>,
    /// The real path of the link itself, if the path's last name is a link.
    pub link: Option<PathBuf>,
    /// The nearest path that a grant could name.
    pub grantable: Option<PathBuf>,
}

impl Located {
    /// A path at which nothing is.
    pub(crate) fn nowhere(path: &Path) -> Self {
        Self {
            real: path.to_owned(),
            exists: false,
            is_dir: false,
            aliases: Vec::new(),
            links: Vec::new(),
            link: None,
            grantable: None,
        }
    }
}

/// Finds where a path leads. It is the only question that narrowing asks of the disk.
pub type Locate<'a> = &'a dyn Fn(&str, Access) -> Located;

/// What the disk says about a plugin's table.
pub struct OnDisk<'a> {
    pub root: &'a Path,
    /// The table's `read` entries, and then its `write` entries.
    pub paths: PathList,
    /// The digest of the table's `verify-key`, if it has one that can be read.
    pub verify_key: Option<String>,
    /// Where a path in the table really leads.
    pub real: Box<dyn Fn(&str) -> PathBuf + 'a>,
}
