use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::Project;

/// The path of a test guest, already compiled into the shared cache.
pub fn fixture(name: &str) -> String {
    static WARMED: Mutex<BTreeMap<String, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    if matches!(name, "python" | "javascript") {
        assert_second_tier(name);
    }
    let path = built(&format!("fixtures/{name}.wasm"));
    let warmed = WARMED
        .lock()
        .unwrap()
        .entry(name.into())
        .or_default()
        .clone();
    warmed.get_or_init(|| {
        // Some runners give each test a process of its own.
        let lock = File::create(shared_cache().with_file_name(format!("{name}.lock"))).unwrap();
        lock.lock().unwrap();
        // The status is not checked: some fixtures are meant not to load.
        Project::new().run(&["tool:list", "--plugin", &path]);
    });
    path
}

/// A path among the packages that tests/setup installs.
pub fn test_tool(path: &str) -> String {
    assert_second_tier(path);
    built(&format!("test-tools/{path}"))
}

/// The name of a program on `PATH` that a machine with only Rust lacks.
pub fn system_program(name: &str) -> &str {
    assert_second_tier(name);
    name
}

/// Fails a first-tier test that needs more than Rust, even on a machine that has what it needs.
fn assert_second_tier(needed: &str) {
    assert!(
        env::var_os("TOOLCELL_TESTS_ONLY_RUST").is_none(),
        "a test that needs {needed} belongs in a module named `external`, and runs with tests/run --all"
    );
}

pub fn shared_cache() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
    fs::create_dir_all(&cache).unwrap();
    cache
}

/// Every project gets a copy of this key, since it takes only the entries that its own key has sealed.
pub fn shared_cache_key() -> Vec<u8> {
    toolcell_store::files::secret_key(&shared_cache().join("v1/key")).unwrap()
}

fn built(path: &str) -> String {
    let path = format!("{}/target/{path}", env!("CARGO_MANIFEST_DIR"));
    assert!(
        Path::new(&path).exists(),
        "{path} is missing: run tests/run, or tests/run --all for an `external` test"
    );
    path
}
