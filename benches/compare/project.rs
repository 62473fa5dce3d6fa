//! The projects and programs that are measured.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::Result;

/// toolcell hashes a file again at each start until it has gone unchanged for two seconds.
pub const SETTLING: Duration = Duration::from_millis(3100);

/// A directory with a `toolcell.toml`. Everything else is as it comes: pinning, approval, limits and audit.
pub struct Project {
    pub root: PathBuf,
    pub home: PathBuf,
}

impl Project {
    pub fn new(scratch: &Path, name: &str) -> Result<Self> {
        let root = scratch.join(name);
        fs::create_dir(&root)?;
        Ok(Self {
            root: root.canonicalize()?,
            home: scratch.join("home"),
        })
    }

    /// With one plugin: a fixture or a built-in.
    pub fn with(scratch: &Path, name: &str, plugin: &str, table: &str) -> Result<Self> {
        let project = Self::new(scratch, name)?;
        project.configure_one(plugin, table)?;
        Ok(project)
    }

    pub fn configure_one(&self, plugin: &str, table: &str) -> Result<()> {
        let source = if plugin.contains(':') {
            plugin.into()
        } else {
            fixture(plugin)?
        };
        self.configure(&format!("[plugins.only]\nsource = {source:?}\n{table}"))
    }

    /// With `count` copies of a fixture, each with its own digest and prefix.
    pub fn with_copies(scratch: &Path, plugin: &str, count: usize) -> Result<Self> {
        let project = Self::new(scratch, &format!("{count}-plugins"))?;
        let (component, mut tables) = (fs::read(fixture(plugin)?)?, String::new());
        for number in 0..count {
            let name = format!("p{number:04}");
            let custom_section = [&[0, 6, 5], name.as_bytes()].concat();
            project.write(
                &format!("{name}.wasm"),
                &[&component[..], &custom_section].concat(),
            )?;
            tables += &format!("[plugins.{name}]\nsource = '{name}.wasm'\nprefix = '{name}'\n");
        }
        project.configure(&tables)?;
        std::thread::sleep(SETTLING);
        Ok(project)
    }

    pub fn configure(&self, tables: &str) -> Result<()> {
        self.write("toolcell.toml", format!("version = 1\n{tables}").as_bytes())?;
        self.run(&["policy:trust", "--yes"])
    }

    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        let run = self.toolcell().args(arguments).output()?;
        if run.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&run.stderr).into())
        }
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&path, bytes)?;
        Ok(path)
    }

    /// The binary that cargo has built, unless `TOOLCELL_TEST_BINARY` names another, such as a package's.
    pub fn toolcell(&self) -> Command {
        let named = std::env::var_os("TOOLCELL_TEST_BINARY");
        let mut command = Command::new(named.unwrap_or(env!("CARGO_BIN_EXE_toolcell").into()));
        command
            .current_dir(&self.root)
            .env("TOOLCELL_HOME", &self.home);
        command
    }

    pub fn server(&self) -> Command {
        let mut command = self.toolcell();
        command.arg("mcp:serve");
        command
    }

    /// `@modelcontextprotocol/server-filesystem` on the same directory.
    pub fn reference(&self) -> Result<Command> {
        let script = built(
            "test-tools/node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
        )?;
        let mut command = node()?;
        command.arg(script).arg(&self.root).stderr(Stdio::null());
        Ok(command)
    }
}

/// The program itself, since `node` may be a version manager's script, whose time is not the server's.
pub fn node() -> Result<Command> {
    let found = Command::new("node")
        .args(["-p", "process.execPath"])
        .output()?;
    Ok(Command::new(String::from_utf8(found.stdout)?.trim()))
}

pub fn fixture(name: &str) -> Result<PathBuf> {
    built(&format!("fixtures/{name}.wasm"))
}

pub fn built(path: &str) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("target")
        .join(path);
    if !path.exists() {
        return Err(format!("{} is missing: run tests/setup", path.display()).into());
    }
    Ok(path)
}
