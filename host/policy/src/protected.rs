//! Paths that a broad grant does not cover.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use toolcell_core::text;
use unicode_normalization::UnicodeNormalization;

use crate::Access;
use crate::access::is_within;

/// Begins the name under which a commit keeps a file for a moment, where no other call may reach it.
pub const HOLDING_PREFIX: &str = ".toolcell-commit-";

/// The most names that an entry of the lists below has.
const MAX_ENTRY_NAMES: usize = 3;

/// Closed to all access. An entry is a name, or a name with the directories above it.
const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".boto",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".claude/settings.local.json",
    ".codex/auth.json",
    ".codex/config.toml",
    ".config/containers/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/hub",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".cursor/mcp.json",
    ".dev.vars",
    ".direnv",
    ".docker/config.json",
    ".dockercfg",
    ".env",
    ".envrc",
    ".flaskenv",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".gemini/settings.json",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".htpasswd",
    ".kube",
    ".local/share/keyrings",
    ".m2/settings.xml",
    ".mcp.json",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".ssh",
    ".streamlit/secrets.toml",
    ".terraform.d/credentials.tfrc.json",
    ".terraformrc",
    ".vault-token",
    ".vscode/mcp.json",
    ".zsh_history",
];

/// Credentials whose names do not start with a dot.
const UNDOTTED_CREDENTIALS: &[&str] = &["_netrc", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];

/// The last word in the name of a sample of `.env`, which is committed and holds no real values.
const SAMPLE_WORDS: &[&str] = &["example", "sample", "template", "tmpl", "tpl"];

/// What editors and people add to a name when they keep a copy. The copy is closed like the file.
const COPY_ENDINGS: &[&str] = &[
    "~", ".bak", ".backup", ".old", ".orig", ".save", ".swo", ".swp",
];

/// Where version control systems other than git keep every committed file. Closed to all access.
const HISTORIES: &[&str] = &[".bzr", ".dvc/cache", ".hg", ".jj", ".pijul", ".sl", ".svn"];

/// What holds files' contents inside a git directory. Closed to all access.
const GIT_HISTORY: &[&str] = &[
    "annex",
    "lfs",
    "lost-found",
    "objects",
    "rebase-apply",
    "rebase-merge",
    "rr-cache",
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
    ".codex",
    ".config/autostart",
    ".config/fish",
    ".config/git",
    ".config/systemd",
    ".cursor",
    ".devcontainer",
    ".gemini",
    ".git",
    ".gitconfig",
    ".githooks",
    ".github/actions",
    ".github/workflows",
    ".gitlab-ci.yml",
    ".gitmodules",
    ".husky",
    ".idea",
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
pub fn fold(path: &Path) -> Cow<'_, str> {
    let text = (path.to_str()).map_or_else(|| path.to_string_lossy(), Cow::Borrowed);
    if !text.is_ascii() {
        let visible = text.nfkc().filter(|c| c.is_ascii() || !text::is_hidden(*c));
        return visible
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .collect::<String>()
            .into();
    }
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text
    }
}

/// Why a name is protected.
#[derive(Clone, Copy, PartialEq)]
enum Protection {
    Credential,
    History,
    Executed,
}

/// Whether `path` leads through something protected that lies below `above`, one of its ancestors.
pub fn is_protected(path: &Path, above: &Path, access: Access) -> bool {
    any_protection(path, above.iter().count(), |found| {
        found != Protection::Executed || access == Access::Write
    })
}

/// Whether `path` lies where version control keeps the contents of committed files.
pub fn holds_history(path: &Path) -> bool {
    any_protection(path, 0, |found| found == Protection::History)
}

/// Whether the entry `name` of a directory is protected, or is a directory that the lists above name.
pub fn may_lead_to_protected(parent: &Path, name: &Path) -> bool {
    let path = parent.join(name);
    let folded = fold(&path);
    let names_it = |entry: &&str| {
        entry
            .match_indices('/')
            .any(|(at, _)| ends_with_names(&folded, &entry[..at]))
    };
    is_protected(&path, parent, Access::Write) || CREDENTIALS.iter().chain(EXECUTED).any(names_it)
}

/// Whether a name of `path`, after the first `exempt`, has a protection that `counts`.
fn any_protection(path: &Path, exempt: usize, counts: impl Fn(Protection) -> bool) -> bool {
    let folded = fold(path);
    let mut parent = "";
    let mut in_git = false;
    let mut last_dot = None;
    let mut end = 0;
    for (depth, name) in folded.split('/').enumerate() {
        end += name.len() + 1;
        if name.trim_start_matches('#').starts_with('.') {
            last_dot = Some(depth);
        }
        if depth >= exempt {
            let original = without_copy_marks(name);
            let so_far = &folded[..end - 1];
            let above = &so_far[..so_far.len() - name.len()];
            let is_it = |entry: &&str| match entry.strip_suffix(original) {
                Some("") => true,
                Some(rest) => rest
                    .strip_suffix('/')
                    .is_some_and(|directory| ends_with_names(above, directory)),
                None => false,
            };
            // Every entry of these lists starts with a dot, so most names never search them.
            let is_near_dot = last_dot.is_some_and(|dot| depth - dot < MAX_ENTRY_NAMES);
            let is_listed = |list: &[&str]| is_near_dot && list.iter().any(is_it);
            // A bare repository is a directory such as `app.git`.
            let is_gits = in_git || parent.ends_with(".git");
            let is_credential = is_env_file(original)
                || UNDOTTED_CREDENTIALS.contains(&original)
                || (is_gits && matches!(original, "config" | "config.worktree"))
                || is_listed(CREDENTIALS);
            let is_history = (is_gits && GIT_HISTORY.contains(&name)) || is_listed(HISTORIES);
            if (is_credential && counts(Protection::Credential))
                || (is_history && counts(Protection::History))
                || (counts(Protection::Executed) && is_listed(EXECUTED))
            {
                return true;
            }
        }
        // Below `refs/heads` come the names of branches, which may be any word.
        let starts_refs = parent == "refs" && matches!(name, "heads" | "remotes" | "tags");
        in_git = (in_git && !starts_refs) || matches!(name, ".git" | ".bare");
        parent = name;
    }
    false
}

fn ends_with_names(path: &str, names: &str) -> bool {
    let before = path.trim_end_matches('/').strip_suffix(names);
    before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
}

/// `.env` for `.env~`, `.env.bak`, Emacs's `#.env#` and Vim's `.env.swp`.
fn without_copy_marks(name: &str) -> &str {
    let name = name.trim_matches('#');
    COPY_ENDINGS
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(name)
}

fn is_env_file(name: &str) -> bool {
    let is_variant = name
        .strip_prefix(".env")
        .is_some_and(|rest| rest.starts_with(['.', '-', '_', ' ']));
    let unmarked = name.strip_suffix(".env").unwrap_or(name);
    let last_word = unmarked.rsplit(['.', '-', '_']).next().unwrap_or_default();
    let is_sample = SAMPLE_WORDS.contains(&last_word) || name.ends_with(".dist");
    (is_variant || name.ends_with(".env")) && !is_sample
}

/// Paths that no grant opens.
#[derive(Clone, Debug, PartialEq)]
pub struct OffLimits {
    sealed: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    /// The protected paths that some plugin's grant names. Nothing closed may be moved to or from them.
    lifted: Vec<PathBuf>,
}

impl Default for OffLimits {
    fn default() -> Self {
        Self {
            sealed: vec!["/proc".into()],
            read_only: Vec::new(),
            lifted: Vec::new(),
        }
    }
}

impl OffLimits {
    /// Closes `path`, all below it, and editors' copies beside it to every access.
    pub fn seal(&mut self, path: &Path) {
        self.sealed.push(fold(path).as_ref().into());
    }

    /// Closes `path` to writing.
    pub fn freeze(&mut self, path: &Path) {
        self.read_only.push(fold(path).as_ref().into());
    }

    /// Notes that some plugin's grant lifts the protection of `path`.
    pub fn note_lifted(&mut self, path: &Path) {
        self.lifted.push(fold(path).as_ref().into());
    }

    pub(crate) fn is_lifted(&self, path: &Path) -> bool {
        let folded = fold(path);
        (self.lifted.iter()).any(|lifted| is_within(Path::new(folded.as_ref()), lifted))
    }

    pub fn covers(&self, path: &Path, access: Access) -> bool {
        let folded = fold(path);
        let path = Path::new(folded.as_ref());
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default();
        let is_copy_of = |sealed: &PathBuf| {
            let original = sealed
                .file_name()
                .and_then(|name| name.to_str())
                .unwrap_or_default();
            // Vim puts a dot in front of the name of its copy.
            without_copy_marks(name).trim_start_matches('.') == original.trim_start_matches('.')
                && sealed.parent() == path.parent()
        };
        self.sealed.iter().any(|sealed| is_within(path, sealed))
            || (without_copy_marks(name) != name && self.sealed.iter().any(is_copy_of))
            || folded
                .split('/')
                .any(|name| name.starts_with(HOLDING_PREFIX))
            || (access == Access::Write
                && (path
                    .iter()
                    .any(|name| name == "toolcell.toml" || name == "toolcell.lock")
                    || self.read_only.iter().any(|frozen| path == frozen)))
    }

    /// Whether moving the directory `path` would move something off limits.
    pub fn lies_below(&self, path: &Path) -> bool {
        let folded = fold(path);
        self.sealed
            .iter()
            .chain(&self.read_only)
            .any(|own| own.starts_with(folded.as_ref()))
    }
}

/// Every entry of the lists above, so that a test can check that the docs publish them all.
pub fn protected_entries() -> Vec<&'static str> {
    [
        CREDENTIALS,
        UNDOTTED_CREDENTIALS,
        COPY_ENDINGS,
        HISTORIES,
        GIT_HISTORY,
        EXECUTED,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn protected(path: &str, access: Access) -> bool {
        is_protected(Path::new(path), Path::new("/p"), access)
    }

    #[test]
    fn every_listed_entry_is_closed() {
        for entry in [CREDENTIALS, HISTORIES].concat() {
            assert!(
                protected(&format!("/p/a/{entry}/b"), Access::Read),
                "{entry}"
            );
        }
        for entry in EXECUTED {
            assert!(
                protected(&format!("/p/a/{entry}/b"), Access::Write),
                "{entry}"
            );
        }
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
            "/p/.env~",
            "/p/#.env#",
            "/p/.env-production",
            "/p/.env.example.local",
            "/p/dist.env",
            "/p/deploy/toolcell.env",
            "/p/.npmrc.bak",
            "/p/keys/id_rsa",
            "/p/.config/git/credentials",
            "/p/.git/modules/vendor/lib/objects/ab",
            "/p/mirror.git/objects/ab",
            "/p/.hg/store",
        ] {
            assert!(protected(path, Access::Read), "{path}");
        }
        for path in [
            "/p/.env.example",
            "/p/.env.template",
            "/p/.env.local.sample",
            "/p/.env.dist",
            "/p/app.example.env",
            "/p/.environment",
            "/p/.git/HEAD",
            "/p/config",
            "/p/.github/workflows/ci.yml",
            "/p/keys/id_rsa.pub",
            "/p/objects",
            "/p/x.config/git/credentials",
            "/p/.git/refs/heads/fix/config",
            "/p/.git/logs/refs/remotes/origin/objects",
        ] {
            assert!(!protected(path, Access::Read), "{path}");
        }
    }

    #[test]
    fn what_others_run_is_closed_to_writing() {
        assert!(protected("/p/.github/workflows/ci.yml", Access::Write));
        assert!(!protected("/p/.github/CODEOWNERS", Access::Write));
    }
}
