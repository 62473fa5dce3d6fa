//! `toolcell.toml`, ceilings and manifests. The input is the text of any of them.
#![no_main]

use std::fmt::Debug;
use std::path::Path;

use toolcell_config::ceiling::CeilingConfig;
use toolcell_config::edit::PluginEditor;
use toolcell_config::{FILE_NAME, manifest};
use toolcell_core::Error;
use toolcell_policy::{Anchors, Config, DenyRules, PluginConfig};

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_parser(text, |text| CeilingConfig::parse("ceiling", text));
    check_parser(text, manifest::parse);
    if let Some(config) = check_parser(text, parse) {
        for plugin in config.plugins.iter().take(2) {
            check_deny(&plugin.deny);
            for tool in &plugin.tools {
                assert_eq!(tool.limits.first_above(&plugin.limits), None);
            }
            check_edits(text, &config, plugin);
        }
    }
});

/// The configuration without its line numbers, which an edit moves.
fn parse(text: &str) -> Result<Config, Error> {
    let mut config = toolcell_config::parse(FILE_NAME, text)?;
    config
        .plugins
        .iter_mut()
        .for_each(|plugin| plugin.place.clear());
    Ok(config)
}

fn check_parser<T: Debug>(text: &str, parse: impl Fn(&str) -> Result<T, Error>) -> Option<T> {
    let parsed = parse(text)
        .inspect_err(|error| check_line(text, error))
        .ok()?;
    let plain = text.trim_start_matches('\u{feff}');
    assert!(parse(&format!("no-such-key = 1\n{plain}")).is_err());
    // A string of several lines keeps its line endings.
    if !["\r", "'''", "\"\"\""]
        .iter()
        .any(|mark| text.contains(mark))
    {
        let on_windows = parse(&format!("\u{feff}{}", plain.replace('\n', "\r\n")));
        assert_eq!(format!("{:?}", on_windows.unwrap()), format!("{parsed:?}"));
    }
    Some(parsed)
}

/// An error names a line that the file has.
fn check_line(text: &str, error: &Error) {
    let message = error.to_string();
    let mut words = message.split([' ', ',', ':']).skip(1);
    if words.next() == Some("line") {
        let line: usize = words.next().unwrap().parse().unwrap();
        assert!((1..=text.split('\n').count()).contains(&line), "{message}");
    }
}

/// Patterns that were accepted compile, and the last one denies the path that it spells.
fn check_deny(patterns: &[String]) {
    let anchors = Anchors {
        root: Path::new("/home/u/p"),
        home: Some(Path::new("/home/u")),
        real: &Path::to_owned,
    };
    let rules = match DenyRules::new(patterns, &anchors) {
        Ok(rules) => rules,
        // Case is ignored, which turns a range such as `[Z-a]` around. The plugin is then withheld.
        Err(error) => return assert!(error.to_string().contains("invalid range"), "{error}"),
    };
    let is_a_path = |last: &&String| {
        !last.starts_with(['!', '~', '/']) && !last.starts_with("..") && !last.contains('\\')
    };
    if let Some(last) = patterns.last().filter(is_a_path) {
        let path = anchors.root.join(last.replace(['*', '?'], "x"));
        let path: std::path::PathBuf = path.components().collect();
        let is_mixed = last.contains(['*', '?']) && last.contains(['[', '{']);
        assert!(
            is_mixed || rules.covers(&path, true),
            "{last:?} leaves {path:?} open"
        );
    }
}

/// An edit changes what it names, and nothing else.
fn check_edits(text: &str, config: &Config, plugin: &PluginConfig) {
    let edit = |text: &str, name: &str, change: &dyn Fn(&mut PluginEditor)| {
        let mut editor = PluginEditor::new(text, name).unwrap();
        change(&mut editor);
        let edited = editor.finish();
        let config = parse(&edited).unwrap_or_else(|error| panic!("{error}\n{edited}"));
        (edited, config)
    };
    let expect = |(edited, mut found): (String, Config), changed: Option<PluginConfig>| {
        let mut expected = config.clone();
        let name = &changed.as_ref().unwrap_or(plugin).name;
        expected.plugins.retain(|other| other.name != *name);
        expected.plugins.extend(changed);
        for config in [&mut expected, &mut found] {
            config.plugins.sort_by(|a, b| a.name.cmp(&b.name));
        }
        // Line endings are made alike, also within a string of several lines.
        let shown = |config| format!("{config:?}").replace("\\r\\n", "\\n");
        assert_eq!(shown(found), shown(expected), "{edited}");
        edited
    };
    let name = &plugin.name;

    let mut changed = plugin.clone();
    changed.read.push("it's \"new\"".into());
    changed.state = !plugin.state;
    let grant = |editor: &mut PluginEditor| {
        editor.add("read", "it's \"new\"").unwrap();
        editor.switch("state", !plugin.state).unwrap();
    };
    let granted = expect(edit(text, name, &grant), Some(changed));
    assert_eq!(
        granted.matches('#').count(),
        text.matches('#').count(),
        "{granted}"
    );

    for unwanted in plugin.read.iter().take(3) {
        let mut changed = plugin.clone();
        changed.read.retain(|entry| entry != unwanted);
        let revoke = |editor: &mut PluginEditor| {
            _ = editor.remove("read", |entry| entry == unwanted).unwrap()
        };
        expect(edit(text, name, &revoke), Some(changed));
    }

    expect(
        edit(text, name, &|editor| _ = editor.delete().unwrap()),
        None,
    );

    let added = PluginConfig {
        name: format!("added{}", text.len()),
        source: toolcell_policy::Source::new("a.wasm"),
        limits: config.limits,
        ..PluginConfig::default()
    };
    let add = |editor: &mut PluginEditor| {
        editor.create().unwrap();
        editor.set(&[], "source", "a.wasm").unwrap();
    };
    if config.plugins.iter().all(|other| other.name != added.name) {
        expect(edit(text, &added.name, &add), Some(added.clone()));
    }
}
