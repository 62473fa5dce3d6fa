//! `toolcell.lock`. The input is the file.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;
use toolcell_store::{Home, LOCK_FILE, Lock};

static ROOT: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let root = ROOT.path();
    let file = root.join(LOCK_FILE);
    fs::write(&file, data).unwrap();
    let lock = match Lock::load(root) {
        Ok(lock) => lock,
        Err(error) => {
            let message = error.to_string();
            return assert!(
                message.contains(LOCK_FILE) && message.len() < 2000,
                "{message}"
            );
        }
    };
    // A digest becomes the name of a file in the store.
    let pinned = lock
        .plugins
        .values()
        .flat_map(|pin| pin.manifest.iter().chain([&pin.digest]));
    for digest in pinned.chain(lock.types.values().map(|types| &types.digest)) {
        let hex = digest.hex();
        assert!(hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
    }
    // What is written reads back the same and in the same order, with either line ending.
    let home = Home::under(&root.join("home")).unwrap();
    for empty in ["version = 1\n", "version = 1\r\n"] {
        fs::write(&file, empty).unwrap();
        let replace = |stored: &mut Lock| {
            stored.clone_from(&lock);
            Ok(())
        };
        Lock::update(&home, root, replace).unwrap();
        assert_eq!(
            format!("{:?}", Lock::load(root).unwrap()),
            format!("{lock:?}")
        );
    }
});
