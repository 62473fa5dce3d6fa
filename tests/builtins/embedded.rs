//! The committed `.wasm` files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::project;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

fn plugins() -> [Vec<u8>; 2] {
    ["files", "fetch"]
        .map(|name| fs::read(format!("{REPOSITORY}/host/project/builtin/{name}.wasm")).unwrap())
}

/// The lines that `plugins/builtin/rebuild` would write for `path`.
fn checksums(path: &str) -> Vec<String> {
    let full = Path::new(REPOSITORY).join(path);
    if full.is_dir() {
        let names = fs::read_dir(full)
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        names
            .flat_map(|name| checksums(&format!("{path}/{}", name.display())))
            .collect()
    } else if [".rs", ".toml", ".wit"]
        .iter()
        .any(|extension| path.ends_with(extension))
    {
        vec![format!(
            "{}  {path}",
            hex::encode(Sha256::digest(fs::read(full).unwrap()))
        )]
    } else {
        Vec::new()
    }
}

#[test]
fn they_were_built_from_the_present_sources() {
    let sources = [
        "plugins/builtin",
        "plugins/engine",
        "sdk/Cargo.toml",
        "sdk/src",
        "sdk/macros/Cargo.toml",
        "sdk/macros/src",
        "wit",
    ];
    let present: BTreeSet<_> = sources.into_iter().flat_map(checksums).collect();
    let recorded =
        fs::read_to_string(format!("{REPOSITORY}/host/project/builtin/sources.sha256")).unwrap();
    let recorded: BTreeSet<_> = recorded.lines().map(String::from).collect();
    let changed: BTreeSet<_> = present
        .symmetric_difference(&recorded)
        .filter_map(|line| Some(line.split_once("  ")?.1))
        .collect();
    assert!(
        present == recorded,
        "run plugins/builtin/rebuild, since these changed: {changed:?}"
    );
}

#[test]
fn together_they_are_under_three_megabytes() {
    let bytes: usize = plugins().iter().map(Vec::len).sum();
    assert!(bytes < 3_000_000, "{bytes} bytes");
}

#[test]
fn they_name_no_directory_of_their_builder() {
    for plugin in plugins() {
        let text = String::from_utf8_lossy(&plugin);
        for path in [
            ".cargo/registry",
            ".rustup/",
            "registry/src/",
            "/home/",
            "/Users/",
        ] {
            assert!(
                !text.contains(path),
                "{path} is in a plugin: build it with plugins/builtin/rebuild"
            );
        }
    }
}

/// The list has about 4.2 bytes to a token, so this keeps it under 3,000 tokens with room for a denser tokenizer.
#[test]
fn their_tool_list_is_short() {
    let plugins = ["--plugin", "builtin:files", "--plugin", "builtin:fetch"];
    let bytes = serde_json::to_string(&project().serve(&plugins).tools())
        .unwrap()
        .len();
    assert!((5_000..10_000).contains(&bytes), "{bytes} bytes");
}

#[test]
fn only_the_tool_with_longer_pages_than_clients_expect_says_so() {
    let plugins = ["--plugin", "builtin:files", "--plugin", "builtin:fetch"];
    for tool in project().serve(&plugins).tools() {
        let largest = tool["_meta"]["anthropic/maxResultSizeChars"].as_u64();
        assert_eq!(largest, (tool["name"] == "fetch_url").then_some(105_000));
    }
}

#[test]
fn they_offer_their_tools_with_plain_schemas() {
    let listing = project().run(&[
        "tool:list",
        "--json",
        "--plugin",
        "builtin:files",
        "--plugin",
        "builtin:fetch",
    ]);
    assert_eq!(
        listing.tool_names().join(" "),
        "copy_file create_directory delete_file directory_tree edit_file edit_files fetch_url find_files get_file_info \
         list_allowed_directories list_directory move_file read_file read_files replace_in_files search_files write_file"
    );
    for keyword in ["anyOf", "oneOf", "$ref"] {
        assert!(
            !listing.stdout.contains(keyword),
            "{keyword} is in {}",
            listing.stdout
        );
    }
}
