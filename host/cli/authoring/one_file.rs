//! Builds a Python or JavaScript file, or a package of npm, with an SDK that the binary holds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use toolcell::Error;
use toolcell_store::files::cannot;

use super::kit::{self, Kit};
use super::program::{self, run};

/// QuickJS, as `plugins/builtin/rebuild` has built it.
pub const ENGINE: &[u8] = include_bytes!("engine.wasm");

/// `unused` are the dependencies that cannot work, and of which the person says that no tool needs them.
pub fn python(kit: &Kit, file: &Path, unused: &[String]) -> Result<Vec<u8>, Error> {
    let (sdk, directory) = (kit.sdk(), file.parent().unwrap_or(file));
    let request =
        json!({"file": file.file_name().map(|it| it.to_string_lossy()), "unused": unused});
    fs::write(sdk.join("toolchain/request.json"), request.to_string())
        .map_err(cannot("write", sdk))?;
    let own_environment =
        (directory.ancestors().map(|above| above.join(".venv"))).find(|it| it.is_dir());
    let own_environment = env::var_os("VIRTUAL_ENV")
        .map(PathBuf::from)
        .or(own_environment);
    let pinned_environment = kit.toolchain.join("venv");

    let output = sdk.join("plugin.wasm");
    let mut command = Command::new(pinned_environment.join("bin/componentize-py"));
    command
        .current_dir(sdk)
        .env("VIRTUAL_ENV", &pinned_environment);
    command.env("RUST_BACKTRACE", "0");
    command.args([
        "--quiet",
        "-d",
        "toolchain/wit",
        "-w",
        "python",
        "componentize",
        "toolcell_entry",
    ]);
    // The guest finds the source's directory by its place in this order.
    for path in [sdk.join("toolchain"), sdk.to_owned(), directory.to_owned()] {
        command.arg("-p").arg(path);
    }
    for path in own_environment.iter().flat_map(|it| site_packages(it)) {
        command.arg("-p").arg(path);
    }
    let ended = command.arg("-o").arg(&output).output();
    let ended = ended.map_err(cannot("run", command.get_program().as_ref()))?;
    if !ended.status.success() {
        // componentize-py wraps the guest's own report in a long one about its trap.
        let printed = String::from_utf8_lossy(&ended.stderr);
        let report = printed.split(REPORT_MARK).nth(1).unwrap_or(&printed);
        return Err(Error::new(report.trim()));
    }
    fs::read(&output).map_err(cannot("read", &output))
}

/// What `toolcell_entry.py` prints before and after the reason why a build has failed.
const REPORT_MARK: &str = "<<toolcell>>";

fn site_packages(environment: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = environment
        .join("lib")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    (versions.map(|version| version.path().join("site-packages"))).filter(|path| path.is_dir())
}

/// The engine's input for a JavaScript or TypeScript file.
pub fn bundle_file(kit: &Kit, file: &Path, unused: &[String]) -> Result<String, Error> {
    bundle(
        kit,
        json!({"file": file.to_string_lossy(), "unused": unused}),
    )
}

/// The engine's input for the program that a package of npm installs.
pub fn bundle_package(
    kit: &Kit,
    name: &str,
    version: &str,
    unused: &[String],
) -> Result<String, Error> {
    let directory = kit.sdk().join("package");
    fs::create_dir(&directory).map_err(cannot("write", &directory))?;
    run(kit::npm("install", &directory)?.arg(format!("{name}@{version}")))?;
    bundle(
        kit,
        json!({"installed": directory.to_string_lossy(), "package": name, "unused": unused}),
    )
}

fn bundle(kit: &Kit, request: serde_json::Value) -> Result<String, Error> {
    let mut node = Command::new(program::find("node", "Node.js 20 or later")?);
    node.arg(kit.sdk().join("toolchain/build.js"))
        .arg(request.to_string());
    let answer = serde_json::from_slice::<Answer>(&program::output(&mut node)?);
    match answer.map_err(|error| Error::new(format!("the bundler gave no answer: {error}")))? {
        Answer::Bundle(bundle) => Ok(bundle),
        Answer::Problem(problem) => Err(Error::new(problem)),
    }
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Bundle(String),
    Problem(String),
}
