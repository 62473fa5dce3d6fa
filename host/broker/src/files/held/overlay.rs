//! The disk as one call sees it, with the call's own changes on top.
//!
//! No operation here changes a file of the project. The overlay also remembers how each file looked
//! when the call first saw it, so that the commit can detect a conflict.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{File, FileTimes};
use std::io::{self, Read};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use rustix::io::Errno;

use super::backups::Backups;
use super::recovery::Journals;
use super::scratch::Scratch;
use super::undoable::Undoable;
use crate::files::disk::{self, Disk};
use crate::files::quota::Quota;
use crate::files::tree::{Contents, Kind, OpenOptions, Stat, Times, Tree};

const MAX_NAME_BYTES: usize = 255;

/// What the call has put at a path. An *origin* is where something is on the disk.
#[derive(Clone)]
pub(super) enum Node {
    /// The call has deleted what was here, or moved it away.
    Gone,
    /// A directory that the call made, with a number that stands in for its inode. Nothing on the
    /// disk shows through it.
    Directory(u64),
    /// The file or directory that is at this origin on the disk, with everything below it.
    Existing(PathBuf),
    File(Draft),
}

#[derive(Clone)]
pub(super) struct Draft {
    pub file: PathBuf,
    /// The file on the disk that this draft began as a copy of.
    pub origin: Option<PathBuf>,
    pub was_written: Arc<AtomicBool>,
    /// Whether it is a new file that a tool has put in the place of an old one, in order to save that.
    pub is_save: bool,
}

/// The steps towards saving a file that one call has taken.
#[derive(Default)]
pub(super) struct SaveSteps {
    /// The files of the drafts that it has made.
    pub drafts: HashSet<PathBuf>,
    /// The origins that it has taken out of their places.
    pub cleared: HashSet<PathBuf>,
}

/// What is set aside of a call while one that it has made runs.
pub(super) struct OuterCall {
    /// These must not switch to a draft that may be taken back.
    pub readers: HashMap<PathBuf, Weak<Contents>>,
    pub save_steps: SaveSteps,
}

/// What a path stands for, once the call's changes are taken into account.
enum Found<'a> {
    Origin(PathBuf),
    Directory(u64),
    Draft(&'a Draft),
}

pub struct Overlay {
    pub(super) nodes: Undoable<Node>,
    /// Times that were set on something without a draft.
    pub(super) times: Undoable<Times>,
    /// Permission bits that were set on a draft or a new directory.
    pub(super) modes: Undoable<u32>,
    /// Origins that are closed to the tool, and were deleted with a directory above them.
    pub(super) swept: Undoable<()>,
    /// Origins that were deleted or replaced.
    pub(super) removed: Undoable<()>,
    /// The metadata of each origin when the call first saw it, or None if it found nothing there.
    pub(super) seen: HashMap<PathBuf, Option<Stat>>,
    /// An origin that the call first found missing, and later found there. That is a conflict.
    pub(super) appeared: Option<PathBuf>,
    pub(super) journals: Arc<Journals>,
    /// Whether its drafts are files or links in the history, which must stay as they are.
    pub(super) is_undo: bool,
    /// For each directory that an undo makes again, by its number: the old one in the history.
    restored: HashMap<u64, PathBuf>,
    scratch: Option<Scratch>,
    /// The origins that are open for reading. Their handles switch to the draft once there is one.
    pub(super) readers: HashMap<PathBuf, Weak<Contents>>,
    pub(super) save_steps: SaveSteps,
    /// For each savepoint, the call that waits there.
    pub(super) outer_calls: Vec<OuterCall>,
    pub(super) backups: Backups,
    /// The quota of the call that is using it.
    pub(crate) quota: Arc<Quota>,
    /// How many drafts and directories the call has made, which gives each a number.
    made_count: u64,
}

fn below<'a, T>(
    map: &'a BTreeMap<PathBuf, T>,
    top: &'a Path,
) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    let from_top = map.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    from_top.take_while(move |(path, _)| path.starts_with(top))
}

/// Removes `top` and all paths below it from `map`, and inserts them under `to` if that is given.
fn move_below<T: Clone>(map: &mut Undoable<T>, top: &Path, to: Option<&Path>) {
    for path in below(map, top)
        .map(|(path, _)| path.clone())
        .collect::<Vec<_>>()
    {
        if let (Some(value), Some(to), Ok(rest)) = (map.remove(&path), to, path.strip_prefix(top)) {
            map.insert(to.iter().chain(rest).collect(), value);
        }
    }
}

fn seconds(time: SystemTime) -> (i64, i64) {
    let since = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    (since.as_secs() as i64, since.subsec_nanos().into())
}

fn set_draft_times(draft: &Draft, (accessed, modified): Times) -> io::Result<()> {
    draft.was_written.store(true, Ordering::Relaxed);
    let times = accessed
        .into_iter()
        .fold(FileTimes::new(), FileTimes::set_accessed);
    File::open(&draft.file)?.set_times(modified.into_iter().fold(times, FileTimes::set_modified))
}

impl Overlay {
    pub fn new(journals: Arc<Journals>, quota: Arc<Quota>) -> Self {
        Self {
            nodes: Undoable::default(),
            times: Undoable::default(),
            modes: Undoable::default(),
            swept: Undoable::default(),
            removed: Undoable::default(),
            seen: HashMap::new(),
            appeared: None,
            journals,
            is_undo: false,
            restored: HashMap::new(),
            scratch: None,
            readers: HashMap::new(),
            save_steps: SaveSteps::default(),
            outer_calls: Vec::new(),
            backups: Backups::default(),
            quota,
            made_count: 0,
        }
    }

    /// Puts an empty directory at `path`, whatever the disk has there or above it.
    pub fn add_directory(&mut self, path: &Path) {
        self.made_count += 1;
        self.nodes
            .insert(path.to_owned(), Node::Directory(self.made_count));
    }

    /// Does the same, for a directory that is to be like the one at `kept`.
    pub(super) fn restore_directory(&mut self, path: &Path, kept: PathBuf) {
        self.add_directory(path);
        self.restored.insert(self.made_count, kept);
    }

    /// The `kept` of the directory at `path`.
    pub(super) fn restored_from(&self, path: &Path) -> Option<&Path> {
        match self.nodes.get(path)? {
            Node::Directory(number) => Some(self.restored.get(number)?),
            _ => None,
        }
    }

    fn find(&self, path: &Path) -> io::Result<Found<'_>> {
        let nearest = path
            .ancestors()
            .find_map(|above| Some((self.nodes.get(above)?, path.strip_prefix(above).ok()?)));
        let Some((node, rest)) = nearest else {
            return Ok(Found::Origin(path.to_owned()));
        };
        match (node, rest.as_os_str().is_empty()) {
            (Node::Existing(origin), _) => Ok(Found::Origin(origin.iter().chain(rest).collect())),
            (Node::Directory(number), true) => Ok(Found::Directory(*number)),
            (Node::File(draft), true) => Ok(Found::Draft(draft)),
            (Node::File(_), false) => Err(Errno::NOTDIR.into()),
            _ if rest.iter().any(|name| name.len() > MAX_NAME_BYTES) => {
                Err(Errno::NAMETOOLONG.into())
            }
            _ => Err(Errno::NOENT.into()),
        }
    }

    /// The origin that would be at `path` if the call had put nothing there. None if the call made
    /// the parent directory.
    pub(super) fn underneath(&self, path: &Path) -> Option<PathBuf> {
        match self.find(path.parent()?) {
            Ok(Found::Origin(parent)) => Some(parent.join(path.file_name()?)),
            _ => None,
        }
    }

    /// The file or directory that holds what is at `path`: its origin, or its draft.
    pub(super) fn backing(&self, path: &Path) -> Option<PathBuf> {
        match self.find(path).ok()? {
            Found::Origin(origin) => Some(origin),
            Found::Draft(draft) => Some(draft.file.clone()),
            Found::Directory(_) => None,
        }
    }

    /// The metadata of what is at `path`, which from now on must not change. Unlike `stat`, it opens no draft.
    pub(super) fn rely_on(&mut self, path: &Path) -> io::Result<Stat> {
        let mut stat = match self.find(path)? {
            Found::Origin(origin) => Disk
                .stat(&origin)
                .inspect(|stat| self.note_seen(&origin, *stat))?,
            Found::Draft(draft) => disk::glance(&draft.file)?,
            Found::Directory(_) => self.stat(path)?,
        };
        stat.modified = self.modified(path, stat.modified);
        Ok(stat)
    }

    /// The modification time that has been set on `path`, or else its `own`.
    pub(super) fn modified(&self, path: &Path, own: (i64, i64)) -> (i64, i64) {
        let set = self.times.get(path).and_then(|(_, modified)| *modified);
        set.map_or(own, seconds)
    }

    /// Gives what is at `from`, and all below it, the place `to`. It checks nothing.
    pub(super) fn carry(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.ensure_node(from)?;
        self.note_clearing(from);
        move_below(&mut self.nodes, from, Some(to));
        move_below(&mut self.times, from, Some(to));
        move_below(&mut self.modes, from, Some(to));
        self.nodes.insert(from.to_owned(), Node::Gone);
        Ok(())
    }

    fn kind_if_there(&self, path: &Path) -> io::Result<Option<Kind>> {
        match self.peek(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            kind => kind.map(Some),
        }
    }

    fn note_seen(&mut self, origin: &Path, stat: Stat) {
        if self
            .seen
            .entry(origin.to_owned())
            .or_insert(Some(stat))
            .is_none()
        {
            self.appeared.get_or_insert_with(|| origin.to_owned());
        }
    }

    /// Fails as adding or removing the name `path` would.
    fn check_parent(&self, path: &Path) -> io::Result<()> {
        match self.find(path.parent().ok_or(Errno::BUSY)?)? {
            Found::Origin(parent) => disk::check_writable(&parent),
            Found::Directory(_) => Ok(()),
            Found::Draft(_) => Err(Errno::NOTDIR.into()),
        }
    }

    /// Gives `path` a node, if it has none, and notes its origin as it is now.
    fn ensure_node(&mut self, path: &Path) -> io::Result<()> {
        if let Found::Origin(origin) = self.find(path)? {
            self.note_seen(&origin, Disk.stat(&origin)?);
            self.nodes.insert(path.to_owned(), Node::Existing(origin));
        }
        Ok(())
    }

    /// Removes the file or empty directory at `path`, which is of that `kind`.
    fn remove(&mut self, path: &Path, kind: Kind) -> io::Result<()> {
        self.check_parent(path)?;
        if kind == Kind::Directory {
            self.list(path, &mut |_, _| Err(Errno::NOTEMPTY.into()))?;
        }
        let origin = match self.find(path)? {
            Found::Origin(origin) => {
                self.note_seen(&origin, Disk.stat(&origin)?);
                Some(origin)
            }
            Found::Draft(draft) => draft.origin.clone(),
            Found::Directory(_) => None,
        };
        self.note_clearing(path);
        if let Some(origin) = origin {
            self.removed.insert(origin, ());
        }
        if kind == Kind::Directory {
            move_below(&mut self.nodes, path, None);
        }
        move_below(&mut self.times, path, None);
        move_below(&mut self.modes, path, None);
        self.nodes.insert(path.to_owned(), Node::Gone);
        Ok(())
    }

    /// Makes the draft of `path`: empty, or a copy of `origin` unless that is to be truncated.
    fn draft(&mut self, path: &Path, origin: Option<PathBuf>, truncate: bool) -> io::Result<()> {
        let original = origin
            .as_ref()
            .map(|origin| disk::open_with_stat(origin, OpenOptions::default()))
            .transpose()?;
        let mut to_copy = None;
        if let (Some(origin), Some((original, stat))) = (&origin, original) {
            self.note_seen(origin, stat);
            if !truncate {
                self.quota.copy(stat.size).map_err(|_| Errno::FBIG)?;
                to_copy = Some(original.take(stat.size));
            }
        }
        self.made_count += 1;
        let quota = self.quota.clone();
        let end_call = |error: io::Error| {
            quota.write_failed(error);
            io::Error::from(Errno::IO)
        };
        let name = self.made_count.to_string();
        let file = self.scratch().map_err(end_call)?.path().join(name);
        let mut created = File::create_new(&file).map_err(end_call)?;
        to_copy
            .map(|mut original| io::copy(&mut original, &mut created))
            .transpose()
            .map_err(end_call)?;
        if let Some(reader) = origin
            .as_ref()
            .and_then(|origin| self.readers.remove(origin)?.upgrade())
        {
            let _ = reader.draft.set(File::open(&file)?);
        }
        self.backups.note_new(&file);
        self.save_steps.drafts.insert(file.clone());
        let draft = Draft {
            file,
            was_written: Arc::new(origin.is_none().into()),
            origin,
            is_save: false,
        };
        self.times
            .remove(path)
            .map(|times| set_draft_times(&draft, times))
            .transpose()?;
        self.nodes.insert(path.to_owned(), Node::File(draft));
        Ok(())
    }

    /// Is told before anything changes what is at `path`, in case that is a draft.
    fn before_changing(&mut self, path: &Path) -> io::Result<()> {
        match self.nodes.get(path) {
            Some(Node::File(draft)) => self.backups.back_up(&draft.file, &draft.was_written),
            _ => Ok(()),
        }
    }

    /// Whether the call has changed what is at `path` or, if that is asked too, anything below it.
    pub fn has_changed(&self, path: &Path, counts_below: bool) -> bool {
        let is_on_disk = matches!(self.find(path), Ok(Found::Origin(origin)) if origin == path);
        !is_on_disk || (counts_below && below(&self.nodes, path).next().is_some())
    }

    /// Lets `origin` change on the disk with no conflict.
    pub fn forget_seen(&mut self, origin: &Path) {
        self.seen.remove(origin);
    }

    fn scratch(&mut self) -> io::Result<&mut Scratch> {
        match &mut self.scratch {
            Some(scratch) => Ok(scratch),
            empty => Ok(empty.insert(self.journals.scratch()?)),
        }
    }

    fn open_origin(&mut self, origin: PathBuf) -> io::Result<Arc<Contents>> {
        if let Some(open) = self.readers.get(&origin).and_then(Weak::upgrade) {
            return Ok(open);
        }
        let (file, stat) = disk::open_with_stat(&origin, OpenOptions::default())?;
        let contents = Contents::on_disk(file, stat);
        self.note_seen(&origin, stat);
        self.readers.insert(origin, Arc::downgrade(&contents));
        Ok(contents)
    }

    /// The device of the nearest thing on the disk at or above `path`.
    fn device(&self, path: &Path) -> Option<u64> {
        path.ancestors().find_map(|above| match self.find(above) {
            Ok(Found::Origin(origin)) => Some(Disk.stat(&origin).ok()?.identity.0),
            _ => None,
        })
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        if let Some(scratch) = self.scratch.take() {
            self.journals.take_back(scratch);
        }
    }
}

impl Tree for Overlay {
    fn peek(&self, path: &Path) -> io::Result<Kind> {
        match self.find(path)? {
            Found::Origin(origin) => Disk.peek(&origin),
            Found::Directory(_) => Ok(Kind::Directory),
            Found::Draft(_) => Ok(Kind::File),
        }
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        match self.find(path)? {
            Found::Origin(origin) => Disk.read_link(&origin),
            _ => Err(Errno::INVAL.into()),
        }
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let now = seconds(SystemTime::now());
        let mut stat = match self.find(path)? {
            Found::Origin(origin) => Disk.stat(&origin)?,
            Found::Draft(draft) => {
                let stat = disk::stat_of(&File::open(&draft.file)?)?;
                let first_seen =
                    (draft.origin.as_ref()).and_then(|origin| *self.seen.get(origin)?);
                let mode = first_seen.unwrap_or(stat).mode;
                Stat { mode, ..stat }
            }
            Found::Directory(number) => Stat {
                kind: Kind::Directory,
                size: 0,
                link_count: 2,
                mode: 0o755,
                owner: (0, 0),
                identity: (u64::MAX, number),
                accessed: now,
                modified: now,
                changed: now,
            },
        };
        stat.mode = self.modes.get(path).copied().unwrap_or(stat.mode);
        if let Some((accessed, modified)) = self.times.get(path) {
            stat.accessed = accessed.map_or(stat.accessed, seconds);
            stat.modified = modified.map_or(stat.modified, seconds);
        }
        Ok(stat)
    }

    fn list(
        &self,
        path: &Path,
        each: &mut dyn FnMut(OsString, Kind) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.find(path)? {
            Found::Origin(origin) => Disk.list(&origin, &mut |name, kind| {
                if self.nodes.contains_key(&path.join(&name)) {
                    Ok(())
                } else {
                    each(name, kind)
                }
            })?,
            Found::Directory(_) => {}
            Found::Draft(_) => return Err(Errno::NOTDIR.into()),
        }
        for (child, _) in below(&self.nodes, path).filter(|(child, _)| child.parent() == Some(path))
        {
            if let (Some(name), Some(kind)) = (child.file_name(), self.kind_if_there(child)?) {
                each(name.to_owned(), kind)?;
            }
        }
        Ok(())
    }

    fn open(&mut self, path: &Path, options: OpenOptions) -> io::Result<Arc<Contents>> {
        if self.kind_if_there(path)?.is_none() {
            if !options.create {
                return Err(Errno::NOENT.into());
            }
            self.check_parent(path)?;
            self.draft(path, None, true)?;
            self.note_arrival(path)?;
        } else if options.create && options.exclusive {
            return Err(Errno::EXIST.into());
        } else if let Found::Origin(origin) = self.find(path)? {
            if !options.write {
                return self.open_origin(origin);
            }
            disk::check_writable(&origin)?;
            self.draft(path, Some(origin), options.truncate)?;
        }
        if options.write {
            self.before_changing(path)?;
        }
        let Found::Draft(draft) = self.find(path)? else {
            return Err(Errno::ISDIR.into());
        };
        draft
            .was_written
            .fetch_or(options.truncate, Ordering::Relaxed);
        let file = File::options().read(true).write(true).open(&draft.file)?;
        // ext4 writes a file out when it is closed after a truncation, even one that changed nothing.
        if options.truncate && file.metadata()?.len() > 0 {
            file.set_len(0)?;
        }
        Ok(Contents::of_draft(file, draft.was_written.clone()))
    }

    fn note_missing(&mut self, path: &Path) {
        if let Ok(Found::Origin(origin)) = self.find(path) {
            self.seen.entry(origin).or_insert(None);
        }
    }

    fn note_swept(&mut self, path: &Path) {
        if let Ok(Found::Origin(origin)) = self.find(path) {
            self.swept.insert(origin, ());
        }
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        if let Found::Origin(origin) = self.find(path)? {
            if Disk.peek(&origin)? != Kind::File {
                return Err(Errno::NOTSUP.into());
            }
            // The commit changes nothing in place, so a new mode takes a new file.
            self.draft(path, Some(origin), false)?;
        }
        self.before_changing(path)?;
        if let Found::Draft(draft) = self.find(path)? {
            draft.was_written.store(true, Ordering::Relaxed);
        }
        self.modes.insert(path.to_owned(), mode);
        Ok(())
    }

    fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        self.check_parent(path)?;
        self.add_directory(path);
        Ok(())
    }

    fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        match self.peek(path)? {
            Kind::Directory => self.remove(path, Kind::Directory),
            _ => Err(Errno::NOTDIR.into()),
        }
    }

    fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        match self.peek(path)? {
            Kind::Directory => Err(Errno::ISDIR.into()),
            kind => self.remove(path, kind),
        }
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let is_dir = self.peek(from)? == Kind::Directory;
        let replaced = self.kind_if_there(to)?;
        if from == to {
            return Ok(());
        }
        if self.device(from) != self.device(to) {
            return Err(Errno::XDEV.into());
        }
        if to.starts_with(from) {
            return Err(Errno::INVAL.into());
        }
        if from.starts_with(to) {
            return Err(Errno::NOTEMPTY.into());
        }
        if replaced.is_some_and(|kind| (kind == Kind::Directory) != is_dir) {
            return Err(if is_dir { Errno::NOTDIR } else { Errno::ISDIR }.into());
        }
        self.check_parent(from).and(self.check_parent(to))?;
        // Where letter case does not count, another spelling of the name is the same file.
        let source = self.stat(from)?;
        let is_respelled =
            |found: Stat| found.identity == source.identity && (is_dir || found.link_count == 1);
        if let Some(kind) = replaced
            && !is_respelled(self.stat(to)?)
        {
            self.remove(to, kind)?;
        }
        self.carry(from, to)?;
        self.note_arrival(to)
    }

    fn set_times(&mut self, path: &Path, (accessed, modified): Times) -> io::Result<()> {
        self.peek(path)?;
        self.before_changing(path)?;
        if let Found::Draft(draft) = self.find(path)? {
            return set_draft_times(draft, (accessed, modified));
        }
        let earlier = self.times.get(path).copied().unwrap_or_default();
        let times = (accessed.or(earlier.0), modified.or(earlier.1));
        self.times.insert(path.to_owned(), times);
        Ok(())
    }
}
