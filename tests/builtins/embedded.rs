//! The committed `.wasm` files.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::project;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// The built-in plugins, the JavaScript engine and the OpenAPI client.
fn plugins() -> Vec<Vec<u8>> {
    let folders = ["host/project/builtin", "host/cli/authoring"].iter();
    let entries =
        folders.flat_map(|folder| fs::read_dir(format!("{REPOSITORY}/{folder}")).unwrap());
    let files = entries.map(|entry| entry.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "wasm"));
    files.map(|file| fs::read(file).unwrap()).collect()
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
    } else if [".js", ".rs", ".toml", ".wit"]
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
        "plugins/openapi",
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

/// A crate that is published may have 10 MB.
#[test]
fn together_they_compress_to_under_nine_megabytes() {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&plugins().concat()).unwrap();
    let bytes = packed.finish().unwrap().len();
    assert!(bytes < 9_000_000, "{bytes} bytes");
}

/// Most projects compile these two on their first start.
#[test]
fn the_file_and_fetch_tools_are_under_three_megabytes() {
    let size = |name| {
        fs::metadata(format!("{REPOSITORY}/host/project/builtin/{name}.wasm"))
            .unwrap()
            .len()
    };
    assert!(size("files") + size("fetch") < 3_000_000);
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
