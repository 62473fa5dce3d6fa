use std::path::{Component, Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::protected::fold;
use crate::Error;

/// A plugin's `deny` patterns.
#[derive(Clone, Debug, Default)]
pub struct DenyRules {
    root: PathBuf,
    matcher: Option<Gitignore>,
}

impl DenyRules {
    pub fn new(patterns: &[String], root: &Path, home: Option<&Path>) -> Result<Self, Error> {
        if patterns.is_empty() {
            return Ok(Self::default());
        }
        let invalid = |error: ignore::Error| Error::new(format!("deny: {error}"));
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            let (negation, pattern) =
                pattern.strip_prefix('!').map_or(("", pattern.as_str()), |rest| ("!", rest));
            let anchored = anchor(pattern, root, home);
            builder.add_line(None, &format!("{negation}{}", fold(Path::new(&anchored)))).map_err(invalid)?;
        }
        Ok(Self { root: fold(root).as_ref().into(), matcher: Some(builder.build().map_err(invalid)?) })
    }

    /// Whether `path`, or a directory above it, is denied.
    pub fn covers(&self, path: &Path, is_dir: bool) -> bool {
        let Some(matcher) = &self.matcher else { return false };
        let folded = fold(path);
        let path = Path::new(folded.as_ref());
        let Ok(relative) = path.strip_prefix(&self.root).or_else(|_| path.strip_prefix("/")) else {
            return true;
        };
        let steps = relative.ancestors().filter(|step| !step.as_os_str().is_empty());
        steps.enumerate().any(|(height, step)| matcher.matched(step, is_dir || height > 0).is_ignore())
    }
}

/// Rewrites a pattern that starts like a path (`./`, `../`, `~/`, or the root's own path), which gitignore
/// would never match, as `covers` presents paths: from the root if they are in it, otherwise from `/`.
fn anchor(pattern: &str, root: &Path, home: Option<&Path>) -> String {
    let (mut base, mut rest) = match (pattern.strip_prefix("~/"), home, Path::new(pattern).strip_prefix(root))
    {
        (Some(rest), Some(home), _) => (home, Path::new(rest)),
        (_, _, Ok(rest)) if !rest.as_os_str().is_empty() => (root, rest),
        _ if pattern.starts_with("./") || pattern.starts_with("../") => (root, Path::new(pattern)),
        _ => return pattern.to_owned(),
    };
    loop {
        let mut components = rest.components();
        match components.next() {
            Some(Component::ParentDir) => base = base.parent().unwrap_or(base),
            Some(Component::CurDir) => {}
            _ => break,
        }
        rest = components.as_path();
    }
    if let Ok(inside) = base.join(rest).strip_prefix(root) {
        return format!("/{}", inside.display());
    }
    let literal = |c: char| if "*?[]{}\\".contains(c) { format!("\\{c}") } else { c.to_string() };
    let base: String = base.to_string_lossy().trim_end_matches('/').chars().map(literal).collect();
    format!("{base}/{}", rest.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denied(pattern: &str, path: &str) -> bool {
        let rules = DenyRules::new(&[pattern.to_owned()], Path::new("/home/u/p"), Some(Path::new("/home/u")));
        rules.unwrap().covers(Path::new(path), false)
    }

    #[test]
    fn patterns_match_however_they_are_anchored() {
        for pattern in [
            "private",
            "/private",
            "./private",
            "private/",
            "~/p/private",
            "/home/u/p/private",
            "../p/private",
        ] {
            assert!(denied(pattern, "/home/u/p/Private/a"), "{pattern}");
            assert!(!denied(pattern, "/home/u/p/public/a"), "{pattern}");
        }
        for pattern in ["**/*.db", "*.db", "../q/*.db", "~/q", "/home/u/q"] {
            assert!(denied(pattern, "/home/u/q/a.db"), "{pattern}");
        }
        assert!(denied("caf\u{e9}", "/home/u/p/cafe\u{301}"));
        assert!(!denied("home", "/home/u/p/a"));
    }
}
