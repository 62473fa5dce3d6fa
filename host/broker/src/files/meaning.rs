//! Decides whether a guest's path is absolute or relative to the project.
//!
//! wasi-libc hands `/a/b` and `a/b` over alike. A path that begins with the real path of the project or of a grant
//! is absolute, and any other is relative. If the project `/app` has an entry `app`, then `app/x` fits both rules,
//! and it is refused unless only one of the two files can be meant.

use std::path::{Path, PathBuf};

use toolcell_core::ToolError;

use super::resolve::resolve;
use super::tree::Kind;
use super::view::{Intent, View};

pub enum Meaning {
    Absolute,
    Relative,
    Ambiguous,
}

impl View {
    /// Decides what the tool meant by `path`, which has no leading slash. `absolute` is the same
    /// path with one.
    pub(super) fn meaning(&self, path: &Path, absolute: &Path, intent: Intent) -> Meaning {
        let Some(first) = path
            .iter()
            .next()
            .filter(|first| *first != "." && *first != "..")
        else {
            return Meaning::Relative;
        };
        // toolcell itself wrote these into the arguments as absolute paths.
        let handed_over = &self.authority.bound_paths;
        if handed_over.iter().any(|bound| absolute.starts_with(bound))
            || self.authority.files.is_scratch(absolute)
        {
            return Meaning::Absolute;
        }
        let grant = self.authority.files.grant();
        let granted = grant
            .paths
            .iter()
            .chain(&grant.untrusted)
            .flat_map(|granted| [&granted.real, &granted.named]);
        let anchors = granted.chain([&grant.root]);

        // The outermost anchor decides, since the project cannot repeat an inner one without repeating it.
        let above = anchors
            .clone()
            .filter(|anchor| anchor.parent().is_some() && absolute.starts_with(anchor));
        if let Some(anchor) = above.min() {
            let is_contested = grant.root.parent().is_some()
                && !handed_over.iter().any(|bound| bound.starts_with(absolute))
                && anchor
                    .strip_prefix("/")
                    .is_ok_and(|repeated| self.in_project(repeated));
            return if is_contested {
                self.choose(path, absolute, intent)
            } else {
                Meaning::Absolute
            };
        }

        let is_on_the_way =
            path.iter().count() > 1 && anchors.clone().any(|anchor| anchor.starts_with(absolute));
        let is_on_the_host = anchors.clone().any(|anchor| anchor.parent().is_none())
            && self.tree.peek(&Path::new("/").join(first)).is_ok();
        if (is_on_the_way || is_on_the_host) && !self.in_project(first) {
            return Meaning::Absolute;
        }
        // Under a grant of `/`, a folder such as `lib` is on both sides. Only a file that is too is in doubt.
        let is_host_file = || {
            self.tree
                .peek(absolute)
                .is_ok_and(|kind| kind != Kind::Directory)
        };
        if is_on_the_host && grant.root.parent().is_some() && is_host_file() {
            return self.choose(path, absolute, intent);
        }
        Meaning::Relative
    }

    /// What `absolute` stands for, if it is in one of a command's mounts. The innermost mount decides.
    pub(super) fn mounted(&self, absolute: &Path) -> Option<PathBuf> {
        let files = &self.authority.files;
        let mounts = files.grant().mounts.iter();
        let around = mounts.filter(|(place, _)| absolute.starts_with(place));
        let (place, real) = around.max_by_key(|(place, _)| place)?;
        let rest = absolute.strip_prefix(place).ok()?;
        // What is written to the scratch directory is thrown away, so it never hides the project's own `tmp`.
        let is_hidden = files.is_scratch(real) && self.in_project(place.strip_prefix("/").ok()?);
        (!is_hidden).then(|| real.iter().chain(rest).collect())
    }

    /// Chooses between the host's file and the project's, for a path that fits both rules.
    fn choose(&self, path: &Path, absolute: &Path, intent: Intent) -> Meaning {
        let outer = resolve(&*self.tree, Path::new("/"), absolute, false);
        if self
            .visible(&outer.real, outer.kind == Some(Kind::Directory))
            .is_err()
        {
            return Meaning::Relative;
        }
        let inner = resolve(&*self.tree, &self.authority.files.grant().root, path, false);
        // A change may be meant to create either file, so for a change it is enough that the directory is there.
        // The same test keeps the guest from learning whether a file that is closed to it exists.
        let [outer, inner] = [outer, inner].map(|found| {
            let is_open = self
                .visible(&found.real, found.kind == Some(Kind::Directory))
                .is_ok();
            if intent == Intent::Look && is_open {
                found.kind.is_some()
            } else {
                found.broken.is_none()
            }
        });
        match (outer, inner) {
            (true, true) => Meaning::Ambiguous,
            (false, true) => Meaning::Relative,
            (_, false) => Meaning::Absolute,
        }
    }

    /// The failure for an ambiguous path, with a name for each file that cannot be read in two ways.
    pub(super) fn ambiguity(&self, path: &Path) -> ToolError {
        let root = &self.authority.files.grant().root;
        let path = path.display();
        let name = root.file_name().unwrap_or_default().display();
        let up = "../".repeat(root.iter().count().saturating_sub(1));
        ToolError::failed(format!(
            "{path} may mean /{path} or {}/{path}, and a tool's leading slash does not reach toolcell",
            root.display()
        ))
        .with_hint(format!("name the first as {up}{path}, or the second as ../{name}/{path}"))
    }
}
