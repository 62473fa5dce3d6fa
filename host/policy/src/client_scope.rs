//! What a client's `read`, `write` and `http` leave of each call. They only narrow, so they lift no protection.

use std::path::{Path, PathBuf};

use percent_encoding::{percent_decode_str, percent_encode_byte};
use sha2::{Digest, Sha256};
use toolcell_core::Share;

use crate::{Access, ClientConfig, HttpRule, Locate, Scope};

/// Stands for the caller, as one segment of a path.
pub const SUBJECT: &str = "{subject}";

const MAX_NAME_BYTES: usize = 255;

/// What `{subject}` is for this caller. No two callers have the same, even where names ignore case, and none is `..`.
pub fn subject_segment(share: &Share) -> String {
    let Some(subject) = share.subject() else {
        return static_segment(share.client());
    };
    let mut segment = String::new();
    for byte in subject.name.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => segment.push(byte.into()),
            _ => segment.push_str(percent_encode_byte(byte)),
        }
    }
    segment
}

/// What `{subject}` is for the holder of a static token. A subject's dot is encoded, so none can have this.
pub fn static_segment(client: &str) -> String {
    format!("client.{client}")
}

/// A segment that is too long for a file system gives way to its digest.
fn folder_name(segment: &str) -> String {
    if segment.len() <= MAX_NAME_BYTES {
        return segment.to_owned();
    }
    format!("sha256.{}", hex::encode(Sha256::digest(segment)))
}

#[derive(Debug, PartialEq)]
struct ClientPath {
    access: Access,
    /// The real path of the entry, or of the part of it before `{subject}`.
    real: PathBuf,
    /// What follows `{subject}`, if the entry has that. No link is followed from there on, so that nobody can make
    /// their folder stand for another's.
    below_subject: Option<PathBuf>,
}

/// A client's entries, for any subject.
#[derive(Debug, PartialEq)]
pub struct ClientBounds {
    paths: Option<Vec<ClientPath>>,
    links: Vec<PathBuf>,
    http: Option<Vec<String>>,
}

/// A client's entries for one subject. None leaves that capability as it is.
#[derive(Debug)]
pub struct ClientScope {
    pub files: Option<Scope>,
    /// The links through which the client's own entries lead.
    pub links: Vec<PathBuf>,
    pub http: Option<Vec<HttpRule>>,
    /// The folders that are named after the subject, and that the subject may write.
    pub own_folders: Vec<PathBuf>,
}

impl ClientBounds {
    /// None if the client is not narrowed.
    pub fn of(client: &ClientConfig, locate: Locate<'_>) -> Option<Self> {
        let mut links = Vec::new();
        let mut find = |(access, path): (Access, &str)| {
            let (above, below) = path.split_once(SUBJECT).unzip();
            let found = locate(above.unwrap_or(path), Access::Read);
            links.extend(found.links);
            ClientPath {
                access,
                real: found.real,
                below_subject: below.map(|below| below.trim_start_matches('/').into()),
            }
        };
        let paths = (client.paths()).map(|paths| paths.into_iter().map(&mut find).collect());
        (paths.is_some() || client.http.is_some()).then(|| Self {
            paths,
            links,
            http: client.http.clone(),
        })
    }

    pub fn for_subject(&self, segment: &str) -> ClientScope {
        let mut own_folders = Vec::new();
        let mut fill = |entry: &ClientPath| {
            let Some(below) = &entry.below_subject else {
                return (entry.access, entry.real.clone());
            };
            let folder = entry.real.join(folder_name(segment));
            let path = PathBuf::from_iter(folder.components().chain(below.components()));
            own_folders.extend((entry.access == Access::Write).then_some(folder));
            (entry.access, path)
        };
        let files = (self.paths.as_ref()).map(|paths| Scope(paths.iter().map(&mut fill).collect()));
        let rule = |written: &String| filled_rule(written, segment);
        ClientScope {
            files,
            links: self.links.clone(),
            http: (self.http.as_ref()).map(|rules| rules.iter().filter_map(rule).collect()),
            own_folders,
        }
    }
}

/// The rule for one subject, whose name stands in it as an argument's value would. None if that could be read as another
/// path, as `..` could, or as a static token's.
fn filled_rule(written: &str, segment: &str) -> Option<HttpRule> {
    let template = HttpRule::template(written).ok()?;
    // `policy:show` leaves the place open.
    if segment == SUBJECT || !written.contains(SUBJECT) {
        return Some(template);
    }
    let name = percent_decode_str(segment).decode_utf8().ok()?;
    (template.with_argument("subject", &name)).filter(|_| !segment.starts_with("client%2E"))
}

impl ClientScope {
    /// What the caller may read or write, such as `only shared, home/ann`, for the project at `root`.
    pub fn shown_paths(&self, access: Access, root: &Path) -> Option<String> {
        let allowing = self
            .files
            .as_ref()?
            .0
            .iter()
            .filter(|(held, _)| *held >= access);
        let shown = Vec::from_iter(allowing.map(|(_, path)| match path.strip_prefix(root) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            Ok(inside) => inside.to_string_lossy(),
            Err(_) => path.to_string_lossy(),
        }));
        Some(if shown.is_empty() {
            "nothing".into()
        } else {
            format!("only {}", shown.join(", "))
        })
    }
}
