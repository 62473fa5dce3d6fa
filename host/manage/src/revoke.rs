//! Takes grants out of a plugin's table. Afterwards nothing that was named is allowed, or nothing has changed.

use toolcell_config::edit::PluginEditor;
use toolcell_core::{Capability, Error};
use toolcell_policy::{Access, HttpRule, PluginConfig, ToolPattern, path_covers};
use toolcell_project::{Location, grant};

use crate::entries::project_path;

/// Removes each entry at or below what `change` names, and gives a line for each. A wider entry that would keep
/// it granted is an error.
pub(super) fn remove(
    location: &Location,
    editor: &mut PluginEditor,
    current: &PluginConfig,
    change: &PluginConfig,
) -> Result<Vec<String>, Error> {
    let named = grant::path_list(location, change).entries;
    // Writing implies reading, so taking reading away takes both.
    let is_named = |access: Access, path: &str| {
        let real = location.resolve(path).real;
        named
            .iter()
            .any(|named| path_covers((access, &named.real), (named.access, &real)))
    };
    let is_named_rule = |rule: &HttpRule| change.http.iter().any(|named| named.covers(rule));

    let mut left = current.clone();
    left.read.retain(|path| !is_named(Access::Read, path));
    left.write.retain(|path| !is_named(Access::Write, path));
    left.http.retain(|rule| !is_named_rule(rule));
    check_paths_are_closed(location, current, &left, change)?;
    check_rules_are_closed(current, &left, change)?;
    check_calls_are_closed(current, change)?;
    if let Some(name) = change
        .pass_env
        .iter()
        .find(|name| !current.pass_env.contains(name))
    {
        return Err(not_granted(current, name));
    }
    if change.state && !current.state {
        return Err(not_granted(current, "state"));
    }

    let mut lines = Vec::new();
    for name in change.secrets.iter().map(|secret| &secret.name) {
        if current.secrets.iter().all(|secret| secret.name != *name) {
            return Err(not_granted(current, &format!("the secret {name}")));
        }
        editor.remove_secret(name)?;
        lines.push(format!("revoked secret {name}"));
    }
    let mut take = |key: &str, is_unwanted: &dyn Fn(&str) -> bool| {
        let removed = editor.remove(key, is_unwanted)?;
        lines.extend(removed.iter().map(|entry| format!("revoked {key} {entry}")));
        Ok::<_, Error>(())
    };
    take("read", &|path| is_named(Access::Read, path))?;
    take("write", &|path| is_named(Access::Write, path))?;
    take("http", &|rule| {
        rule.parse().is_ok_and(|rule| is_named_rule(&rule))
    })?;
    take("calls", &|pattern| {
        (pattern.parse::<ToolPattern>()).is_ok_and(|it| it.is_covered_by(&change.calls))
    })?;
    take("pass-env", &|name| {
        change.pass_env.iter().any(|named| named == name)
    })?;
    if change.state {
        editor.switch("state", false)?;
        lines.push("revoked state".into());
    }
    Ok(lines)
}

fn check_paths_are_closed(
    location: &Location,
    current: &PluginConfig,
    left: &PluginConfig,
    change: &PluginConfig,
) -> Result<(), Error> {
    let before = grant::path_list(location, current);
    let after = grant::path_list(location, left);
    let deny = grant::deny_rules(location, current)?;
    for named in grant::path_list(location, change).entries {
        let shown = named.real.display().to_string();
        let is_denied = deny.covers(&named.real, named.real.is_dir());
        if let Some(wider) = after
            .opener(&named.real, named.access)
            .filter(|_| !is_denied)
        {
            let key = Capability::from(wider.access);
            let entry = project_path(&location.root, &wider.real);
            return Err(Error::new(format!(
                "{shown} is part of the wider grant `{key} = [{entry:?}]`; revoke that, or add a `deny` pattern"
            )));
        }
        if !before
            .entries
            .iter()
            .any(|entry| path_covers((entry.access, &named.real), (named.access, &entry.real)))
        {
            return Err(not_granted(
                current,
                &format!("{} {shown}", Capability::from(named.access)),
            ));
        }
    }
    Ok(())
}

fn check_rules_are_closed(
    current: &PluginConfig,
    left: &PluginConfig,
    change: &PluginConfig,
) -> Result<(), Error> {
    for named in &change.http {
        let overlaps = |rule: &&HttpRule| {
            rule.intersection(named)
                .is_some_and(|both| rule.covers(&both) && named.covers(&both))
        };
        if let Some(wider) = left.http.iter().find(overlaps) {
            return Err(Error::new(format!(
                "{named} is part of the wider grant `http = [\"{wider}\"]`; revoke that too, and then grant what should stay"
            )));
        }
        if !current.http.iter().any(|rule| named.covers(rule)) {
            return Err(not_granted(current, &named.to_string()));
        }
    }
    Ok(())
}

fn check_calls_are_closed(current: &PluginConfig, change: &PluginConfig) -> Result<(), Error> {
    for named in &change.calls {
        let mut left = current
            .calls
            .iter()
            .filter(|it| !it.is_covered_by(&change.calls));
        if let Some(wider) = left.find(|it| it.covers(named)) {
            return Err(Error::new(format!(
                "{named} is part of the wider grant `calls = [\"{wider}\"]`; revoke that too, and then grant what should stay"
            )));
        }
        if !current.calls.iter().any(|it| named.covers(it)) {
            return Err(not_granted(current, &format!("calls {named}")));
        }
    }
    Ok(())
}

fn not_granted(plugin: &PluginConfig, what: &str) -> Error {
    Error::new(format!("plugin `{}` has no grant of {what}", plugin.name))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config as Cases, RngSeed};
    use toolcell_policy::{Authority, Redirects, Remedy};
    use toolcell_project::Origin;

    use super::*;

    const PATHS: &[&str] = &[".", "a", "a/b", "a/b/c", "a/.vscode", "d", "to-b"];
    const RULES: &[&str] = &[
        "*",
        "a.com",
        "GET a.com",
        "a.com/v",
        "POST a.com/v/w",
        "*.a.com",
        "http://127.0.0.1",
    ];
    const URLS: &[&str] = &[
        "https://a.com/",
        "https://a.com/v/w",
        "https://x.a.com/",
        "http://127.0.0.1/",
    ];

    fn table(text: &str) -> PluginConfig {
        toolcell_config::parse("", text).unwrap().plugins.remove(0)
    }

    fn text(read: &[&str], write: &[&str], http: &[&str]) -> String {
        format!("[plugins.p]\nsource = 'p'\nread = {read:?}\nwrite = {write:?}\nhttp = {http:?}\n")
    }

    /// Whether the table allows each of a fixed list of accesses and requests.
    fn verdicts(location: &Location, table: &PluginConfig) -> Vec<(Capability, bool)> {
        let grant = grant::resolve(
            location,
            table,
            Default::default(),
            None,
            &Remedy::None,
            |_| true,
        )
        .unwrap();
        let authority = Authority::new(grant.into(), Default::default());
        let mut verdicts = Vec::new();
        for path in PATHS.iter().map(|path| location.resolve(path).real) {
            for access in [Access::Read, Access::Write] {
                verdicts.push((
                    access.into(),
                    authority.files.check(&path, true, access).is_ok(),
                ));
            }
        }
        for (url, method) in URLS.iter().flat_map(|url| [(url, "GET"), (url, "POST")]) {
            let verdict =
                authority
                    .http
                    .check(method, &url.parse().unwrap(), &Redirects::default());
            verdicts.push((Capability::Http, verdict.is_ok()));
        }
        verdicts
    }

    proptest! {
        #![proptest_config(Cases { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 512, ..Cases::default() })]

        #[test]
        fn a_revocation_allows_nothing_new_and_closes_what_it_names(
            read in vec(select(PATHS), 0..4),
            write in vec(select(PATHS), 0..3),
            http in vec(select(RULES), 0..4),
            (kind, path, rule) in (0..3, select(PATHS), select(RULES)),
        ) {
            let directory = tempfile::tempdir().unwrap();
            for path in ["a/b/c", "a/.vscode", "d"] {
                std::fs::create_dir_all(directory.path().join(path)).unwrap();
            }
            std::os::unix::fs::symlink("a/b", directory.path().join("to-b")).unwrap();
            let location = Location::open(Origin::Text { root: directory.path().into(), toml: String::new() }).unwrap();
            let change = table(&match kind {
                0 => text(&[path], &[], &[]),
                1 => text(&[], &[path], &[]),
                _ => text(&[], &[], &[rule]),
            });
            let before = text(&read, &write, &http);
            let mut editor = PluginEditor::new(&before, "p").unwrap();
            let revoked = remove(&location, &mut editor, &table(&before), &change);
            let after = editor.finish();
            prop_assert_eq!(revoked.is_ok(), after != before);

            let [before, after, named] = [table(&before), table(&after), change].map(|table| verdicts(&location, &table));
            for (((_, was), (capability, is)), (_, is_named)) in before.into_iter().zip(after).zip(named) {
                prop_assert!(was || !is);
                // Revoking a write leaves the reading that another entry grants.
                let is_revoked = revoked.is_ok() && is_named && !(kind == 1 && capability == Capability::Read);
                prop_assert!(!(is_revoked && is));
            }
        }
    }
}
