//! The commands in `deploy/`, run with no container: a temporary directory stands for the image's root.

use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;
use std::{env, fs};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{HttpServer, Project, Redis, Registry, Run, assert_contains, fixture, total};

const DOCKERFILE: &str = include_str!("../deploy/Dockerfile");
const MANIFESTS: &str = include_str!("../deploy/kubernetes.yaml");
const TOKEN: &str = "token-from-the-secret";
const BUILT: &str = "../image/opt/toolcell";

/// The rest of each line that starts with `start`.
fn after(file: &str, start: &str) -> Vec<String> {
    let file = file.replace("\\\n", "");
    file.lines()
        .filter_map(|line| Some(line.trim().strip_prefix(start)?.trim().into()))
        .collect()
}

#[track_caller]
fn only(file: &str, start: &str) -> String {
    let [found] = after(file, start).try_into().unwrap();
    found
}

struct Image(Project);

impl Image {
    /// What is there before the build compiles the plugins.
    fn of_project() -> Self {
        let project = Project::with(
            "contract",
            "state = true\n[plugins.files]\nsource = 'builtin:files'",
        );
        project.write(
            "toolcell.toml",
            format!("id = 'acme'\n{}", project.read("toolcell.toml")),
        );
        project.run(&["plugin:sync"]).success();
        for directory in ["opt/toolcell", "var/lib/toolcell", "bin"] {
            project.mkdir(&format!("../image/{directory}"));
        }
        symlink(Project::binary(), project.beside("image/bin/toolcell")).unwrap();
        Self(project)
    }

    fn relocated(&self, text: &str) -> String {
        let text = text.replace("/opt/", &self.0.beside("image/opt/"));
        text.replace("/var/lib/", &self.0.beside("image/var/lib/"))
            .replace("/run/secrets", &self.0.beside("image/run/secrets"))
            .replace("0.0.0.0:8080", "127.0.0.1:0")
    }

    fn command(&self, words: &[String]) -> Command {
        let mut command = self.0.program(&words[0]);
        command
            .args(words[1..].iter().map(|word| self.relocated(word)))
            .env_remove("TOOLCELL_HOME");
        command.env(
            "PATH",
            format!(
                "{}:{}",
                self.0.beside("image/bin"),
                env::var("PATH").unwrap()
            ),
        );
        // On a read-only root, neither can be written.
        command
            .env("HOME", self.0.beside("absent"))
            .env("TMPDIR", self.0.beside("absent"));
        command
    }

    fn build(&self) -> Run {
        let step = after(DOCKERFILE, "RUN ")
            .into_iter()
            .find(|step| step.contains("plugin:sync"))
            .unwrap();
        let (_mount, step) = step.split_once(' ').unwrap();
        let step = step.to_owned();
        self.0
            .finish(&mut self.command(&["sh".into(), "-c".into(), step]))
    }

    /// `arguments` is a JSON array.
    fn container(&self, arguments: &str) -> Command {
        let words = [&only(DOCKERFILE, "ENTRYPOINT "), arguments]
            .map(|array| serde_json::from_str::<Vec<String>>(array).unwrap());
        let mut command = self.command(&words.concat());
        command.env(
            "TOOLCELL_HOME",
            self.relocated(&only(DOCKERFILE, "ENV TOOLCELL_HOME=")),
        );
        command.env("TOOLCELL_TOKEN", TOKEN);
        command
    }

    /// Each file that a read-only root would hold, and when it last changed.
    fn read_only_files(&self) -> Vec<(String, i64, i64)> {
        let identify = |path: String| {
            let metadata = fs::metadata(&path).unwrap();
            (path, metadata.ctime(), metadata.ctime_nsec())
        };
        assert!(!self.0.exists("../absent"));
        [".", BUILT]
            .iter()
            .flat_map(|path| self.0.files_under(path))
            .map(identify)
            .collect()
    }
}

/// Makes any compiling fail.
fn without_compiling(mut command: Command) -> Command {
    command.env("TOOLCELL_COMPILE_TIMEOUT", "1ms");
    command
}

fn add_one(replica: &HttpServer) -> u64 {
    total(&replica.client(TOKEN).call("keep", json!({"add": 1})))
}

#[test]
fn the_image_gets_the_project_without_its_credentials() {
    let image = Image::of_project();
    let (project, copy) = (&image.0, "../image/opt/project");
    let secret = "[plugins.fetch]\nsource = 'builtin:fetch'\nsecrets.a = { from-file = 'token.txt', send-to = 'http://127.0.0.1:1', header = 'a' }";
    let file = format!(
        "{}read = ['.npmrc']\n{secret}\n",
        project.read("toolcell.toml")
    );
    project.write("toolcell.toml", &file);
    for path in [
        "toolcell.env",
        "token.txt",
        "config/prod",
        ".git/objects/ab",
        "docs/a.md",
        ".npmrc",
    ] {
        project.write(path, "text");
    }
    project.link(".env", "config/prod");
    project.link("manual", "docs");
    let export = || {
        let step = only(DOCKERFILE, "RUN /src/target/dist/").replace("/tmp/project", &project.root);
        project.finish(&mut image.command(&["sh".into(), "-c".into(), step]))
    };
    assert_contains(&export().success().stderr, &["left out toolcell.env"]);
    let copied = project.files_under(copy);
    let names = Vec::from_iter(
        copied
            .iter()
            .map(|path| path.split_once("/opt/project/").unwrap().1),
    );
    assert_eq!(
        names,
        [
            ".npmrc",
            "contract.wasm",
            "docs/a.md",
            "manual",
            "toolcell.lock",
            "toolcell.toml"
        ]
    );
    assert_contains(
        DOCKERFILE,
        &["COPY --from=export --chown=10001:10001 /opt/project /srv/project"],
    );

    project.write(
        "toolcell.toml",
        file + "[server]\nstate-url = 'redis://:fake@127.0.0.1:1'",
    );
    assert_contains(
        &export().refused(),
        &["holds a password", "TOOLCELL_STATE_URL"],
    );
}

#[test]
fn the_build_refuses_a_plugin_that_is_not_pinned() {
    let image = Image::of_project();
    fs::remove_file(image.0.path("toolcell.lock")).unwrap();
    assert_contains(&image.build().exits(1).stderr, &["--locked refuses to pin"]);
}

#[test]
fn the_manifests_agree_with_the_image() {
    assert_eq!(
        only(MANIFESTS, "mountPath:"),
        only(DOCKERFILE, "ENV TOOLCELL_HOME=")
    );
    assert_eq!(
        only(MANIFESTS, "containerPort:"),
        only(DOCKERFILE, "EXPOSE ")
    );
    let user = format!(
        "{}:{}",
        only(MANIFESTS, "runAsUser:"),
        only(MANIFESTS, "runAsGroup:")
    );
    assert_eq!(user, only(DOCKERFILE, "USER "));
    assert_contains(
        DOCKERFILE,
        &[concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"))],
    );
}

/// These need `find`, which the image's build runs, and some need Redis or a registry.
mod external {
    use super::*;
    use crate::sources::mock::{Mock, PASSWORD};
    use crate::sources::signed_site;

    impl Image {
        /// Adds a plugin and pins it, as the project's author has done.
        fn add(&self, source: &str, table: &str) {
            let file = self.0.read("toolcell.toml");
            let table =
                format!("[plugins.remote]\nsource = '{source}'\nprefix = 'remote'\n{table}");
            self.0.write("toolcell.toml", file + &table);
            self.0.run(&["plugin:sync", "--trust"]).success();
        }

        #[track_caller]
        fn assert_runs_remote(&self) {
            let call = r#"["tool:call", "remote_offline", "add=0", "--locked", "--trust"]"#;
            self.0
                .finish(&mut without_compiling(self.container(call)))
                .success();
        }
    }

    #[test]
    fn a_container_runs_a_signed_plugin_without_its_source() {
        let (image, (site, key)) = (Image::of_project(), signed_site());
        image.0.write("cosign.pub", key);
        image.add(&site.url("/tool.wasm"), "verify-key = 'cosign.pub'");
        image.build().success();
        site.answer("/", "404 Not Found", "");
        let asked = site.requests().len();
        image.assert_runs_remote();
        assert_eq!(site.requests().len(), asked);
    }

    #[test]
    fn the_build_logs_in_with_a_secret_that_the_image_does_not_keep() {
        let (image, registry) = (Image::of_project(), Mock::registry());
        image.add(&registry.reference(), "");
        registry.demand(PASSWORD, "Basic realm=\"tests\"");
        assert_contains(&image.build().exits(1).stderr, &["wants credentials"]);

        let mount = only(
            DOCKERFILE,
            "RUN --mount=type=secret,id=docker-config,target=",
        );
        let secret = format!("../image{}", mount.split_once(',').unwrap().0);
        let login = json!({"auths": {&registry.address: {"auth": PASSWORD}}});
        image.0.write(&secret, login.to_string());
        image.build().success();
        fs::remove_file(image.0.path(&secret)).unwrap();
        for path in image.0.files_under(BUILT) {
            assert!(!String::from_utf8_lossy(&fs::read(path).unwrap()).contains(PASSWORD));
        }
        image.assert_runs_remote();
    }

    #[test]
    fn a_pod_serves_without_compiling_and_writes_only_to_its_volume() {
        let (image, redis) = (Image::of_project(), Redis::start());
        image.build().success();
        let built = image.read_only_files();
        let mut command = without_compiling(image.container(&only(MANIFESTS, "args:")));
        command.env(only(MANIFESTS, "key:"), redis.url());
        let mut pod = HttpServer::start(command);

        assert_eq!(
            after(MANIFESTS, "path:")
                .iter()
                .map(|probe| pod.get(probe))
                .collect::<Vec<_>>(),
            ["ok\n"; 3]
        );
        assert_eq!(add_one(&pod), 1);
        assert_eq!(redis.ask(&["DBSIZE"]).trim(), "1");
        pod.signal(Signal::TERM);
        assert_eq!(pod.exit_status(), Some(0));

        assert_eq!(
            serde_json::from_str::<Value>(&pod.printed("stdout")).unwrap()["tool"],
            "keep"
        );
        for line in pod.printed("stderr").lines() {
            let logged = serde_json::from_str::<Value>(line).unwrap();
            // The fixture has tools that are withheld on purpose.
            assert!(
                logged["level"] == "INFO" || line.contains("withheld tool"),
                "{line}"
            );
        }
        assert_eq!(image.read_only_files(), built);
    }

    #[test]
    fn a_container_runs_a_registrys_plugin_without_the_registry() {
        let (image, registry) = (Image::of_project(), Registry::start());
        let reference = registry.reference("echo:1");
        image
            .0
            .run(&["plugin:push", &fixture("echo"), &reference])
            .success();
        image
            .0
            .run(&["plugin:add", &reference, "--prefix=remote", "--yes"])
            .success();
        image.build().success();
        registry.stop();
        let call =
            image.container(r#"["tool:call", "remote_echo", "text=hi", "--locked", "--trust"]"#);
        assert_eq!(
            image
                .0
                .finish(&mut without_compiling(call))
                .success()
                .stdout,
            "hi"
        );
    }

    #[test]
    fn a_container_keeps_the_state_on_its_volume_and_compiles_only_code_that_it_lacks() {
        let image = Image::of_project();
        image.build().success();
        let container = || image.container(&only(DOCKERFILE, "CMD "));
        assert_eq!(
            [(); 2].map(|()| add_one(&HttpServer::start(without_compiling(container())))),
            [1, 2]
        );

        // As on another kind of CPU, for which the cache has no entry.
        for home in [BUILT, "../image/var/lib/toolcell"] {
            fs::remove_dir_all(image.0.path(&format!("{home}/cache/v1/code"))).unwrap();
        }
        let mut call = without_compiling(image.container(r#"["tool:call", "keep", "--locked"]"#));
        let hurried = image.0.finish(&mut call);
        assert_contains(&hurried.stderr, &["longer than 1ms"]);
        assert_eq!(add_one(&HttpServer::start(container())), 3);
    }
}

#[test]
fn the_work_that_a_release_is_optimised_for_can_be_done() {
    let project = Project::new();
    project.mkdir("../bin");
    symlink(Project::binary(), project.beside("bin/toolcell")).unwrap();
    let path = format!("{}:{}", project.beside("bin"), env::var("PATH").unwrap());
    let mut training = project.program("python3");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/training.py");
    (project.finish(training.args([script, "1"]).env("PATH", path))).success();
}
