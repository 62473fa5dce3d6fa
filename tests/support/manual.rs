//! Runs the commands of a page of the manual in one shell, as its reader would.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Project, REPOSITORY};

pub struct Manual(String);

impl Manual {
    /// `replacements` put this test's ports and addresses in place of the page's. Each has to be on the page.
    #[track_caller]
    pub fn page(path: &str, replacements: &[(&str, &str)]) -> Self {
        let mut text = fs::read_to_string(Path::new(REPOSITORY).join(path)).unwrap();
        for (written, used) in replacements {
            assert!(text.contains(written), "{path} no longer has {written}");
            text = text.replace(written, used);
        }
        Self(text)
    }

    /// Runs every `sh` block in turn, and checks what it prints. CONTRIBUTING.md has the rules.
    pub fn follow(&self, project: &Project) {
        let mut shell = Shell::start(project);
        let mut printed = None;
        let parts = Vec::from_iter(self.0.split("\n```"));
        for pair in parts.chunks_exact(2) {
            let (prose, (language, block)) = (pair[0].trim(), pair[1].split_once('\n').unwrap());
            let earlier = printed.take().filter(|_| !prose.contains("\n\n"));
            let file = prose
                .strip_suffix("`:")
                .and_then(|it| it.rsplit_once("as `"));
            match (
                file.filter(|(_, name)| !name.contains('`')),
                language,
                earlier,
            ) {
                (Some((_, name)), ..) => {
                    let save = format!("mkdir -p \"$(dirname {name})\"; cat >{name} <<'SAVED'");
                    shell.run(&format!("{save}\n{block}\nSAVED"));
                }
                (None, "sh", _) => {
                    let commands = Vec::from_iter(block.lines().map(with_expected_status));
                    printed = Some(shell.run(&format!("{{\n{}\n}} 2>&1", commands.join("\n"))));
                }
                (None, "text", Some(printed)) => {
                    for line in block.lines() {
                        let is_shown = printed.lines().any(|it| holds_in_order(it, line));
                        assert!(is_shown, "{line:?} is not in:\n{printed}");
                    }
                }
                _ => {}
            }
        }
        assert!(self.0.contains("\n```sh\n") && self.0.contains("\n```text\n"));
    }

    /// The `sh` blocks below the heading that holds `title`, up to the next heading.
    #[track_caller]
    pub fn commands(&self, title: &str) -> String {
        let mut sections = self.0.split("\n## ");
        let section = sections.find(|it| it.lines().next().unwrap().contains(title));
        let blocks = section
            .unwrap_or_else(|| panic!("no section {title}"))
            .split("```sh\n");
        let commands: String = blocks
            .skip(1)
            .map(|it| it.split("```").next().unwrap())
            .collect();
        assert!(!commands.is_empty(), "{title} has no commands");
        commands
    }
}

fn with_expected_status(line: &str) -> String {
    match line.ends_with("# denied") || line.ends_with("# fails") {
        true => format!("if {line}\nthen echo 'that should have failed'; exit 1; fi"),
        false => line.to_owned(),
    }
}

/// Whether `line` has each part of `wanted`, in which `…` stands for any text.
fn holds_in_order(line: &str, wanted: &str) -> bool {
    let mut parts = wanted.trim().split('…');
    (parts.try_fold(line, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// A bash that stops at the first command that fails. All that it has started ends with it.
pub struct Shell {
    bash: Child,
    output: BufReader<ChildStdout>,
    script: String,
    errors: String,
}

impl Shell {
    pub fn start(project: &Project) -> Self {
        let directory = Path::new(Project::binary()).parent().unwrap().display();
        let stand_ins = project.beside("outside");
        let rest = std::env::var("PATH").unwrap();
        let path = format!("{directory}:{stand_ins}:{rest}:/usr/sbin");
        let errors = project.beside("errors");
        let mut bash = (project.program("bash").args(["-euo", "pipefail"]))
            .env("PATH", path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&errors).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        Self {
            output: BufReader::new(bash.stdout.take().unwrap()),
            bash,
            script: project.beside("commands"),
            errors,
        }
    }

    /// Gives what the commands print on stdout.
    #[track_caller]
    pub fn run(&mut self, commands: &str) -> String {
        const END: &str = "the commands have ended\n";
        fs::write(&self.script, commands).unwrap();
        let input = self.bash.stdin.as_mut().unwrap();
        write!(input, "source {} </dev/null; echo {END}", self.script).unwrap();
        let mut printed = String::new();
        while !printed.ends_with(END) {
            let has_failed = self.output.read_line(&mut printed).unwrap() == 0;
            assert!(
                !has_failed,
                "{commands}\n{printed}\n{}",
                fs::read_to_string(&self.errors).unwrap()
            );
        }
        printed.replace(END, "")
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.bash), Signal::KILL);
        let _ = self.bash.wait();
    }
}
