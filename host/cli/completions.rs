//! `completions`, which prints a shell's completion script for the commands as `noun verb`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::{Args, Command};
use clap_complete::Shell;

use crate::print;

#[derive(Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    /// `grammar` is that of the whole command line, of which this command is a part.
    pub fn run(self, grammar: Command) -> ExitCode {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut with_spaces(grammar),
            "toolcell",
            &mut script,
        );
        print::data(&String::from_utf8_lossy(&script))
    }
}

/// The grammar as `noun verb`, since shells break words at a colon.
fn with_spaces(cli: Command) -> Command {
    let mut nouns = BTreeMap::<&str, Vec<Command>>::new();
    let mut spaced = Command::new("toolcell")
        .version(env!("CARGO_PKG_VERSION"))
        .args(cli.get_arguments());
    for command in cli.get_subcommands() {
        // clap wants names that live as long as the program, which is about to end.
        match str::split_once(command.get_name().to_owned().leak(), ':') {
            Some((noun, verb)) => nouns
                .entry(noun)
                .or_default()
                .push(command.clone().name(verb)),
            None => spaced = spaced.subcommand(command.clone()),
        }
    }
    spaced.subcommands(
        nouns
            .into_iter()
            .map(|(noun, verbs)| Command::new(noun).subcommands(verbs)),
    )
}
