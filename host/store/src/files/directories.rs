//! Makes directories, and makes their entries outlast a power cut.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use toolcell_core::Error;

/// Makes the directory and those above it, so that they outlast a power cut.
pub fn create_private_dir(path: &Path) -> Result<(), Error> {
    let missing = path.ancestors().take_while(|above| !above.is_dir()).count();
    if missing == 0 {
        return Ok(());
    }
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let created = created.and_then(|()| path.ancestors().take(missing).try_for_each(sync_name));
    created.map_err(|error| {
        let message = format!(
            "cannot create {}: {error}; set TOOLCELL_HOME to a writable directory",
            path.display()
        );
        Error::io(message, error)
    })
}

/// Makes it outlast a power cut that `path` has been made, replaced or deleted.
pub fn sync_name(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    match File::open(parent.unwrap_or(Path::new("."))) {
        // A directory that may be written and not read cannot be opened for this.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        directory => sync_directory(&directory?),
    }
}

/// Makes an open directory's entries outlast a power cut, unless its file system has no way to.
pub fn sync_directory(directory: &File) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    match directory.sync_all() {
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        synced => synced,
    }
}
