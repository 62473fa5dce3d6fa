//! Paths that a broad grant does not cover.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::Access;
use crate::text;

/// Begins the name under which a commit keeps a file for a moment, where no other call may reach it.
pub const HOLDING_PREFIX: &str = ".toolcell-commit-";

/// Closed to all access. An entry is a name, or a directory and a name in it.
const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".docker/config.json",
    ".env",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraformrc",
    ".vault-token",
];

/// Closed to writing, since other programs run what is in them.
const EXECUTED: &[&str] = &[
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".cargo",
    ".circleci",
    ".claude",
    ".claude.json",
    ".codex",
    ".config/autostart",
    ".config/fish",
    ".config/git",
    ".config/systemd",
    ".cursor",
    ".devcontainer",
    ".envrc",
    ".gemini",
    ".git",
    ".gitconfig",
    ".githooks",
    ".github/actions",
    ".github/workflows",
    ".gitlab-ci.yml",
    ".gitmodules",
    ".hg",
    ".husky",
    ".idea",
    ".mcp.json",
    ".pre-commit-config.yaml",
    ".profile",
    ".vscode",
    ".yarnrc",
    ".yarnrc.yml",
    ".zed",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];

/// A path as the most forgiving file system compares it, so that no other spelling gets past a rule.
pub(super) fn fold(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    if !text.is_ascii() {
        let visible = text.nfkc().filter(|c| c.is_ascii() || !text::is_hidden(*c));
        return visible.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect::<String>().into();
    }
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text }
}

/// Whether `path` leads through something protected that lies below `above`, one of its ancestors.
pub fn is_protected(path: &Path, above: &Path, access: Access) -> bool {
    let exempt = above.iter().count();
    let (mut parent, mut in_git) = (Cow::Borrowed(""), false);
    for (depth, name) in path.iter().enumerate() {
        let name = fold(Path::new(name));
        if depth >= exempt && (name.starts_with('.') || parent.starts_with('.') || in_git) {
            let listed =
                |entry: &&str| entry.split_once('/').map_or(*entry == name, |pair| pair == (&parent, &name));
            let credential = CREDENTIALS.iter().any(listed)
                || (name.starts_with(".env.") && name != ".env.example")
                || (in_git && matches!(&*name, "config" | "config.worktree"));
            if credential || (access == Access::Write && EXECUTED.iter().any(listed)) {
                return true;
            }
        }
        in_git |= name == ".git";
        parent = name;
    }
    false
}

/// Paths that no grant opens.
#[derive(Clone, Debug, PartialEq)]
pub struct OffLimits {
    sealed: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

impl Default for OffLimits {
    fn default() -> Self {
        Self { sealed: vec!["/proc".into()], read_only: Vec::new() }
    }
}

impl OffLimits {
    /// Closes `path`, and all below it, to every access.
    pub fn seal(&mut self, path: &Path) {
        self.sealed.push(fold(path).as_ref().into());
    }

    /// Closes `path` to writing.
    pub fn freeze(&mut self, path: &Path) {
        self.read_only.push(fold(path).as_ref().into());
    }

    pub fn covers(&self, path: &Path, access: Access) -> bool {
        let folded = fold(path);
        let path = Path::new(folded.as_ref());
        self.sealed.iter().any(|sealed| path.starts_with(sealed))
            || folded.split('/').any(|name| name.starts_with(HOLDING_PREFIX))
            || (access == Access::Write
                && (path.iter().any(|name| name == "toolcell.toml" || name == "toolcell.lock")
                    || self.read_only.iter().any(|frozen| path == frozen)))
    }

    /// Whether moving the directory `path` would move something off limits.
    pub fn lies_below(&self, path: &Path) -> bool {
        let folded = fold(path);
        self.sealed.iter().chain(&self.read_only).any(|own| own.starts_with(folded.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn protected(path: &str, access: Access) -> bool {
        is_protected(Path::new(path), Path::new("/p"), access)
    }

    #[test]
    fn credentials_are_closed_in_any_spelling() {
        for path in [
            "/p/.env",
            "/p/a/.ENV.local",
            "/p/.\u{17f}sh/id",
            "/p/.git/config",
            "/p/.git/modules/m/config",
            "/p/.e\u{200c}nv",
        ] {
            assert!(protected(path, Access::Read), "{path}");
        }
        for path in
            ["/p/.env.example", "/p/.environment", "/p/.git/HEAD", "/p/config", "/p/.github/workflows/ci.yml"]
        {
            assert!(!protected(path, Access::Read), "{path}");
        }
    }

    #[test]
    fn what_others_run_is_closed_to_writing() {
        assert!(protected("/p/.github/workflows/ci.yml", Access::Write));
        assert!(!protected("/p/.github/CODEOWNERS", Access::Write));
    }

    #[test]
    fn the_docs_publish_every_entry() {
        let docs = include_str!("../../../../docs/configuration.md");
        for entry in CREDENTIALS.iter().chain(EXECUTED) {
            assert!(docs.contains(&format!("`{entry}`")), "{entry}");
        }
    }
}
