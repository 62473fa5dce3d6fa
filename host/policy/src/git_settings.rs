//! Picks from git's `config` the settings that any reader of the repository may know.
//!
//! This is a filter, and not a parser of all of git's syntax. Whatever it is given, only a listed key comes out, and only
//! with a value that is a plain name. So no URL, header or command can.

/// The keys, in lower case. `*` is a branch's or a remote's name.
const HARMLESS: [&str; 10] = [
    "branch.*.merge",
    "branch.*.remote",
    "core.autocrlf",
    "core.filemode",
    "core.ignorecase",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.partialclone",
    "extensions.refstorage",
    "remote.*.promisor",
];

fn is_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./+".contains(c);
    !text.is_empty() && text.chars().all(is_plain)
}

/// The harmless settings in `config`, in their order. A key with no value is `true`, as it is for git.
pub fn harmless(config: &str) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let (mut section, mut subsection) = (String::new(), None);
    for mut line in toolcell_core::text::without_bom(config)
        .lines()
        .map(str::trim)
    {
        if let Some(header) = line.strip_prefix('[') {
            let (inside, rest) = header.split_once(']').unwrap_or_default();
            let mut parts = inside.split('"');
            section = parts.next().unwrap_or_default().trim().to_ascii_lowercase();
            (subsection, line) = (parts.next(), rest);
        }
        let line = line.split(['#', ';']).next().unwrap_or_default();
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let (key, value) = (
            key.trim().to_ascii_lowercase(),
            value.trim().trim_matches('"'),
        );
        let full_key = |middle: Option<&str>| match middle {
            Some(middle) => format!("{section}.{middle}.{key}"),
            None => format!("{section}.{key}"),
        };
        if HARMLESS.contains(&&*full_key(subsection.and(Some("*"))))
            && subsection.is_none_or(is_name)
            && is_name(value)
        {
            settings.push((full_key(subsection), value.to_owned()));
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_keys_with_plain_values_come_out() {
        let config = "\u{feff}[Core]\r\n\tFileMode = false ; why\r\n\tsymlinks\r\n\tpager = less\n\
            [remote \"origin\"]\nurl = https://u:token@host/a\npromisor = \"true\"\n\
            [remote \"https://u:token@host\"]\npromisor = true\n\
            [branch \"Fix/a\"] merge = refs/heads/a\nremote = https://token@host\n\
            [http]\nextraheader = token\neol = token\n";
        let found = harmless(config).into_iter();
        assert_eq!(
            Vec::from_iter(found.map(|(key, value)| format!("{key}={value}"))),
            [
                "core.filemode=false",
                "core.symlinks=true",
                "remote.origin.promisor=true",
                "branch.Fix/a.merge=refs/heads/a"
            ]
        );
    }
}
