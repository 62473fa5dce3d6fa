use std::io::{Seek, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use super::fixtures::{shared_cache, shared_cache_key};
use super::{McpClient, Outcome, Run, fixture, terminal};

const CACHE_KEY: &str = "toolcell-home/data/cache.key";

/// A temporary project. Beside it lie `outside/`, `home/` (`HOME`) and `toolcell-home/` (`TOOLCELL_HOME`).
pub struct Project {
    _directory: TempDir,
    base: String,
    pub root: String,
    env: Vec<(String, String)>,
}

impl Project {
    /// The one that cargo has built, unless `TOOLCELL_TEST_BINARY` names an installed or an optimised one.
    pub fn binary() -> &'static str {
        static NAMED: std::sync::OnceLock<Option<String>> = std::sync::OnceLock::new();
        let named = NAMED.get_or_init(|| env::var("TOOLCELL_TEST_BINARY").ok());
        named.as_deref().unwrap_or(env!("CARGO_BIN_EXE_toolcell"))
    }

    pub fn new() -> Self {
        Self::named("project")
    }

    pub fn named(name: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let base = directory
            .path()
            .canonicalize()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned();
        for child in [name, "outside", "home", "toolcell-home"] {
            fs::create_dir(format!("{base}/{child}")).unwrap();
        }
        symlink(shared_cache(), format!("{base}/toolcell-home/cache")).unwrap();
        let project = Self {
            _directory: directory,
            root: format!("{base}/{name}"),
            base,
            env: Vec::new(),
        };
        project.write(&format!("../{CACHE_KEY}"), shared_cache_key());
        project
    }

    /// A project with one fixture as its plugin, and `table` as the rest of that plugin's table.
    pub fn with(name: &str, table: &str) -> Self {
        let project = Self::new();
        project.configure(name, table);
        project
    }

    /// Leaves the shared compile cache and its key for an empty cache.
    pub fn with_private_cache(self) -> Self {
        fs::remove_file(self.beside("toolcell-home/cache")).unwrap();
        fs::remove_file(self.beside(CACHE_KEY)).unwrap();
        self
    }

    /// Makes the data directory a link to `directory`.
    pub fn keep_data_in(&self, directory: &Path) {
        let data = self.beside("toolcell-home/data");
        fs::remove_dir_all(&data).unwrap();
        symlink(directory, data).unwrap();
        fs::write(self.beside(CACHE_KEY), shared_cache_key()).unwrap();
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Whatever its `toolcell.toml` grants takes effect with no approval.
    pub fn trusted(self) -> Self {
        self.with_env("TOOLCELL_TRUST", "1")
    }

    pub fn configure(&self, name: &str, table: &str) {
        self.install(name, &format!("{name}.wasm"));
        self.write(
            "toolcell.toml",
            format!("version = 1\n[plugins.{name}]\nsource = '{name}.wasm'\n{table}\n"),
        );
    }

    /// Copies a fixture into the project.
    pub fn install(&self, name: &str, path: &str) {
        self.write(path, fs::read(fixture(name)).unwrap());
    }

    pub fn path(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    /// The real path of what the project knows as `../path`.
    pub fn beside(&self, path: &str) -> String {
        format!("{}/{path}", self.base)
    }

    pub fn mkdir(&self, path: &str) {
        fs::create_dir_all(self.path(path)).unwrap();
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn exists(&self, path: &str) -> bool {
        fs::symlink_metadata(self.path(path)).is_ok()
    }

    pub fn link(&self, path: &str, target: &str) {
        symlink(target, self.path(path)).unwrap();
    }

    /// Every file below a directory, as sorted real paths.
    pub fn files_under(&self, path: &str) -> Vec<String> {
        let (mut files, mut pending) =
            (Vec::new(), vec![fs::canonicalize(self.path(path)).unwrap()]);
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                if entry.file_type().unwrap().is_dir() {
                    pending.push(entry.path());
                } else {
                    files.push(entry.path().to_str().unwrap().to_owned());
                }
            }
        }
        files.sort();
        files
    }

    /// A program that starts in the project and inherits nothing but `PATH`.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap());
        command
            .env("HOME", self.beside("home"))
            .env("TOOLCELL_HOME", self.beside("toolcell-home"));
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(Self::binary());
        command.args(arguments);
        command
    }

    /// Runs a command to its end. The temporary directory appears in its stderr as `[TMP]`.
    pub fn finish(&self, command: &mut Command) -> Run {
        Run::new(command.output().unwrap(), &self.base)
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.finish(&mut self.command(arguments))
    }

    /// The text of the audit log.
    pub fn audit_log(&self) -> String {
        let logs = self.files_under("../toolcell-home/data/audit");
        logs.iter()
            .filter(|path| path.ends_with(".jsonl"))
            .map(|path| fs::read_to_string(path).unwrap())
            .collect()
    }

    /// Runs a denial's `fix`, as the user would.
    #[track_caller]
    pub fn run_fix(&self, denial: &Value) {
        let words = shlex::split(denial["fix"].as_str().expect("a fix")).unwrap();
        assert_eq!(words[0], "toolcell");
        self.run(&words[1..].iter().map(String::as_str).collect::<Vec<_>>())
            .success();
    }

    pub fn run_with_stdin(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.finish(self.command(arguments).stdin(file))
    }

    /// Runs on a terminal, typing `answer` at any question. Stdout is all that was shown.
    #[track_caller]
    pub fn run_on_terminal(&self, arguments: &[&str], answer: &str) -> Run {
        terminal::run(self.command(arguments), |screen| {
            if screen.ends_with(b"[y/N] ") {
                format!("{answer}\n")
            } else {
                String::new()
            }
        })
    }

    /// Runs on a terminal. Each step is text that has to be shown, and the keys to press then.
    #[track_caller]
    pub fn run_dialogue(&self, arguments: &[&str], mut steps: &[(&str, &str)]) -> Run {
        let mut seen = 0;
        let run = terminal::run(self.command(arguments), |screen| {
            let mut typed = String::new();
            while let [(awaited, keys), later @ ..] = steps
                && let Some(at) = screen[seen..]
                    .windows(awaited.len())
                    .position(|text| text == awaited.as_bytes())
            {
                seen += at + awaited.len();
                typed += keys;
                steps = later;
            }
            typed
        });
        assert!(
            steps.is_empty(),
            "{:?} is not in:\n{}",
            steps[0].0,
            run.stdout
        );
        run
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Outcome {
        self.call_with(tool, arguments, &[])
    }

    #[track_caller]
    pub fn call_with(&self, tool: &str, arguments: Value, flags: &[&str]) -> Outcome {
        self.run(
            &[
                &["tool:call", tool, &arguments.to_string(), "--json"],
                flags,
            ]
            .concat(),
        )
        .outcome()
    }

    /// The probe's `read_file`.
    #[track_caller]
    pub fn guest_read(&self, path: &str) -> Outcome {
        self.call("read_file", serde_json::json!({"path": path}))
    }

    /// The probe's `write_file`, which writes `written`.
    #[track_caller]
    pub fn guest_write(&self, path: &str) -> Outcome {
        self.call(
            "write_file",
            serde_json::json!({"path": path, "text": "written"}),
        )
    }

    /// The probe's `rename_path`.
    #[track_caller]
    pub fn guest_rename(&self, path: &str, to: &str) -> Outcome {
        self.call("rename_path", serde_json::json!({"path": path, "to": to}))
    }

    /// The probe's `list_dir`.
    #[track_caller]
    pub fn guest_list(&self, path: &str) -> Outcome {
        self.call("list_dir", serde_json::json!({"path": path}))
    }

    /// The probe's `raw_fs`.
    #[track_caller]
    pub fn guest_steps(&self, steps: Value) -> Outcome {
        self.call("raw_fs", serde_json::json!({"steps": steps}))
    }

    /// The probe's `fetch`.
    #[track_caller]
    pub fn guest_fetch(&self, url: &str) -> Outcome {
        self.call("fetch", serde_json::json!({"url": url}))
    }

    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        self.run(&["tool:list", "--json"]).success().tools()
    }

    #[track_caller]
    pub fn serve(&self, flags: &[&str]) -> McpClient {
        McpClient::start(self.command(&[&["mcp:serve"], flags].concat()))
    }
}
