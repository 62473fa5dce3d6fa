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

/// A bash that stops at the first command that fails. All that it has started ends with it.
pub struct Shell {
    bash: Child,
    output: BufReader<ChildStdout>,
    script: String,
    errors: String,
}

impl Shell {
    pub fn start(project: &Project) -> Self {
        let directory = Path::new(Project::BINARY).parent().unwrap().display();
        let path = format!("{directory}:{}:/usr/sbin", std::env::var("PATH").unwrap());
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
