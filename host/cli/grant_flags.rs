//! The grant flags, and which `--plugin` each belongs to.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use toolcell_manage::GrantFlags;

struct Flag {
    name: &'static str,
    /// The value's name in the help, or the empty string for a flag that takes no value.
    value_name: &'static str,
    help: &'static str,
    add: fn(&mut GrantFlags, String),
}

const FLAGS: [Flag; 7] = [
    Flag {
        name: "allow-read",
        value_name: "PATH",
        help: "Reading a directory or a file",
        add: |grants, value| grants.read.push(value),
    },
    Flag {
        name: "allow-write",
        value_name: "PATH",
        help: "Writing, and reading, a directory or a file",
        add: |grants, value| grants.write.push(value),
    },
    Flag {
        name: "allow-http",
        value_name: "RULE",
        help: "HTTP requests that match '[METHODS ]scheme://host[:port][/path]'",
        add: |grants, value| grants.http.push(value),
    },
    Flag {
        name: "allow-state",
        value_name: "",
        help: "Keeping state from call to call",
        add: |grants, _| grants.state = true,
    },
    Flag {
        name: "allow-call",
        value_name: "TOOL",
        help: "Calling other tools, by whole name, 'PREFIX*' or '*'",
        add: |grants, value| grants.calls.push(value),
    },
    Flag {
        name: "pass-env",
        value_name: "NAME",
        help: "Reading an environment variable",
        add: |grants, value| grants.pass_env.push(value),
    },
    Flag {
        name: "secret",
        value_name: "NAME=VARIABLE",
        help: "Sending a secret that the plugin declares, from that variable",
        add: |grants, value| grants.secrets.push(value),
    },
];

/// This grants nothing, but it too belongs to the `--plugin` before it.
const ARG: Flag = Flag {
    name: "arg",
    value_name: "VALUE",
    help: "A command-line argument for the --plugin before it; can be repeated",
    add: |grants, value| grants.args.push(value),
};

const PLUGIN: &str = "plugin";

fn repeatable(name: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    let arg = Arg::new(name)
        .long(name)
        .help(help)
        .action(ArgAction::Append);
    match value_name {
        // The flag gets a hidden value, since clap does not keep the position of each use of a
        // switch.
        "" => arg.num_args(0).default_missing_value("true"),
        _ => arg
            .value_name(value_name)
            .value_parser(clap::builder::NonEmptyStringValueParser::new()),
    }
}

fn with_grant_flags(command: Command, heading: &'static str) -> Command {
    command.args(
        FLAGS
            .iter()
            .map(|flag| repeatable(flag.name, flag.value_name, flag.help).help_heading(heading)),
    )
}

/// Each value of a flag, with its position on the command line.
fn occurrences<'a>(
    matches: &'a ArgMatches,
    name: &str,
) -> impl Iterator<Item = (usize, String)> + use<'a> {
    let values = matches
        .get_many::<String>(name)
        .into_iter()
        .flatten()
        .cloned();
    matches.indices_of(name).into_iter().flatten().zip(values)
}

/// Grant flags that all concern one plugin. There is at least one.
pub struct Grants(pub GrantFlags);

impl Args for Grants {
    fn augment_args(command: Command) -> Command {
        let any = clap::ArgGroup::new("grants")
            .args(FLAGS.map(|flag| flag.name))
            .multiple(true)
            .required(true);
        with_grant_flags(command, "Grants (each can be repeated)").group(any)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Grants {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut grants = GrantFlags::default();
        for flag in &FLAGS {
            occurrences(matches, flag.name).for_each(|(_, value)| (flag.add)(&mut grants, value));
        }
        Ok(Self(grants))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

/// The source of each `--plugin`, with the grant flags that follow it.
#[derive(Default)]
pub struct FlagPlugins(pub Vec<(String, GrantFlags)>);

impl Args for FlagPlugins {
    fn augment_args(command: Command) -> Command {
        let plugin = repeatable(
            PLUGIN,
            "SOURCE",
            "Use this component in place of toolcell.toml; can be repeated",
        );
        with_grant_flags(
            (command.arg(plugin))
                .arg(repeatable(ARG.name, ARG.value_name, ARG.help).allow_hyphen_values(true)),
            "Grants (each can be repeated, and belongs to the --plugin before it)",
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for FlagPlugins {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (positions, mut plugins): (Vec<usize>, Vec<_>) = occurrences(matches, PLUGIN)
            .map(|(at, source)| (at, (source, GrantFlags::default())))
            .unzip();
        for flag in FLAGS.iter().chain([&ARG]) {
            for (at, value) in occurrences(matches, flag.name) {
                let plugins_before = positions.partition_point(|&plugin| plugin < at);
                let (_, grants) = plugins[..plugins_before]
                    .last_mut()
                    .ok_or_else(|| without_plugin(flag))?;
                (flag.add)(grants, value);
            }
        }
        Ok(Self(plugins))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

fn without_plugin(
    Flag {
        name, value_name, ..
    }: &Flag,
) -> clap::Error {
    let advice = if *name == ARG.name {
        "set `args` in its table".to_owned()
    } else {
        format!("run: toolcell policy:grant PLUGIN --{name} {value_name}")
    };
    let message = format!(
        "--{name} belongs to the --plugin before it, and there is none\n\
         For a plugin in toolcell.toml, {advice}"
    );
    clap::Error::raw(ErrorKind::MissingRequiredArgument, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<FlagPlugins, clap::Error> {
        let matches = FlagPlugins::augment_args(Command::new("test"))
            .try_get_matches_from(line.split(' '))?;
        FlagPlugins::from_arg_matches(&matches)
    }

    #[test]
    fn a_grant_belongs_to_the_plugin_before_it() {
        let line = "test --plugin a --allow-read 1 --allow-read=2 --plugin b --plugin=c --pass-env X --allow-read 3";
        let plugins = parse(line).unwrap().0;
        let summary: Vec<_> = plugins
            .iter()
            .map(|(source, grants)| {
                format!(
                    "{source}:{}:{}",
                    grants.read.concat(),
                    grants.pass_env.concat()
                )
            })
            .collect();
        assert_eq!(summary, ["a:12:", "b::", "c:3:X"]);
    }

    #[test]
    fn state_too_belongs_to_the_plugin_before_it() {
        let plugins = parse("test --plugin a --allow-state --plugin b --plugin c --allow-state")
            .unwrap()
            .0;
        assert_eq!(
            plugins
                .iter()
                .map(|(_, grants)| grants.state)
                .collect::<Vec<_>>(),
            [true, false, true]
        );
    }

    #[test]
    fn a_grant_before_any_plugin_is_refused() {
        let error = parse("test --allow-write out --plugin a").err().unwrap();
        assert!(
            error
                .to_string()
                .contains("policy:grant PLUGIN --allow-write"),
            "{error}"
        );
    }
}
