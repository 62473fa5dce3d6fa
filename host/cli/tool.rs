//! `tool:list` and `tool:call`. A call from here takes the same path as one from an MCP client or
//! an embedder.

pub mod events;

use std::collections::HashSet;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::Value;
use toolcell::{
    Call, CancellationToken, Content, Denial, Error, ErrorKind, Outcome, Output, ToolError,
    Toolbox, Toolcell,
};
use toolcell_manage::trust;
use toolcell_schema::dialect::{Dialect, Withheld};

use self::events::Showing;
use crate::flow::Exposed;
use crate::grant_flags::FlagPlugins;
use crate::project_flags::ProjectFlags;
use crate::signals::StopSignals;
use crate::{arguments, policy, print, prompt};

#[derive(Args)]
pub struct List {
    /// Print the tools and their schemas as JSON
    #[arg(long)]
    json: bool,
    /// Also list the tools that have `listed = false`
    #[arg(long)]
    all: bool,
    /// Print a JSON array in this dialect, ready to send
    #[arg(long)]
    format: Option<Format>,
    /// Use the provider's strict mode, which holds the model to the schemas
    #[arg(long, requires = "format")]
    strict: bool,
    #[command(flatten)]
    plugins: FlagPlugins,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Mcp,
    Anthropic,
    Openai,
    OpenaiResponses,
    Gemini,
}

impl Format {
    fn dialect(self, strict: bool) -> Result<Dialect, Error> {
        Ok(match (self, strict) {
            (Self::Mcp, false) => Dialect::Mcp,
            (Self::Anthropic, false) => Dialect::Anthropic,
            (Self::Anthropic, true) => Dialect::AnthropicStrict,
            (Self::Openai, false) => Dialect::OpenAi,
            (Self::Openai, true) => Dialect::OpenAiStrict,
            (Self::OpenaiResponses, false) => Dialect::OpenAiResponses,
            (Self::OpenaiResponses, true) => Dialect::OpenAiResponsesStrict,
            (Self::Gemini, false) => Dialect::Gemini,
            (Self::Mcp | Self::Gemini, true) => {
                return Err(Error::new(
                    "this format has no strict mode; leave out --strict, or use --format anthropic, openai \
                     or openai-responses",
                ));
            }
        })
    }
}

impl List {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let dialect = self
            .format
            .map(|format| format.dialect(self.strict))
            .transpose()?;
        let project = flags.load(flags.options_with(self.plugins)?).await?;
        trust::pending_trust(&project)
            .iter()
            .for_each(policy::warn_of);
        let snapshot = project.snapshot_for_listing().await;
        snapshot.check_loaded()?;
        let tools = if self.all {
            &snapshot.tools
        } else {
            &snapshot.listed
        };
        Ok(match dialect {
            Some(dialect) => {
                let adapted = dialect.adapt(tools)?;
                for Withheld { name, reason, .. } in &adapted.withheld {
                    print::warning(format_args!(
                        "the tool `{name}` is withheld from this format: {reason}"
                    ));
                }
                print::json(&adapted.tools)
            }
            None if self.json => print::json(tools),
            None => {
                if tools.is_empty() {
                    print::notes([
                        "There are no tools. Add a plugin to toolcell.toml, or pass --plugin SOURCE.",
                    ]);
                }
                print::lines(
                    tools.iter().flat_map(|tool| {
                        summary(&tool.name, &tool.input_schema, &tool.description)
                    }),
                )
            }
        })
    }
}

/// `name(required, optional?)`, and under it the whole description, as a model would read it.
pub fn summary(name: &str, input_schema: &Value, description: &str) -> Vec<String> {
    let required: HashSet<&str> = input_schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let parameters: Vec<String> = (input_schema["properties"].as_object().into_iter().flatten())
        .map(|(key, _)| {
            if required.contains(key.as_str()) {
                key.clone()
            } else {
                format!("{key}?")
            }
        })
        .collect();
    let description = description
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| format!("    {line}"));
    [format!("{name}({})", parameters.join(", "))]
        .into_iter()
        .chain(description)
        .collect()
}

#[derive(Args)]
pub struct CallOne {
    /// The tool, as tool:list names it
    name: String,
    /// One JSON object, @FILE, - for stdin, or key=value pairs
    arguments: Vec<String>,
    /// Print the whole outcome as one JSON object
    #[arg(long)]
    json: bool,
    /// Show progress and logs as they come; with --json, as lines before the outcome
    #[arg(long)]
    stream: bool,
    /// Run the tool, show what it would change, and apply nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    exposed: Exposed,
    #[command(flatten)]
    plugins: FlagPlugins,
}

impl CallOne {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let arguments = arguments::parse(&self.arguments)?;
        let project = flags
            .load(self.exposed.added_to(flags.options_with(self.plugins)?))
            .await?;
        if let Some(plugin) = project.snapshot_for_listing().await.plugin_of(&self.name) {
            policy::offer_trust(flags, &project, Some(&plugin.config.name)).await?;
        }
        let toolcell = Toolcell::over(project, None);

        let (showing, print_json): (_, fn(&Outcome) -> ExitCode) = match (self.stream, self.json) {
            (false, _) => (Showing::Problems, print::json),
            (true, false) => (Showing::Text, print::json),
            (true, true) => (Showing::Json, print::json_line),
        };
        let call = Call::new(&self.name, arguments)
            .observe(move |event| events::show(&self.name, event, showing));
        let call = if prompt::is_possible() {
            call.approve_with(prompt::approve)
        } else {
            call
        };
        let mut call = if self.dry_run { call.dry_run() } else { call };
        call.reaches_unlisted = true;
        let outcome = flags
            .spinner
            .during(call_until_stopped(&toolcell, call))
            .await?;
        // A call that did not start has its denials in its error.
        let told = |denial: &Denial| !self.json && outcome.error_names(denial);
        outcome
            .denials
            .iter()
            .filter(|denial| !told(denial))
            .for_each(print::denial);
        if let Some(why) = &outcome.not_kept {
            print::warning(format_args!("this cannot be undone: {why}"));
        }
        Ok(match &outcome.result {
            Ok(_) if self.json => print_json(&outcome),
            Ok(output) if self.dry_run => {
                print::message("result", output_as_text(output));
                print::notes([if outcome.changes.is_empty() {
                    "It would change nothing."
                } else {
                    "A dry run: none of this was applied."
                }]);
                print::data(
                    &outcome
                        .changes
                        .iter()
                        .map(ToString::to_string)
                        .collect::<String>(),
                )
            }
            Ok(output) => print_output(output),
            Err(_) if self.json => {
                print_json(&outcome);
                ExitCode::FAILURE
            }
            Err(error) => {
                let status = print::tool_failure(error);
                print::notes(outcome.what_stands().iter().flat_map(|it| it.lines()));
                status
            }
        })
    }
}

async fn call_until_stopped(toolcell: &Toolcell, call: Call) -> Result<Outcome, Error> {
    let mut stop = StopSignals::catch_while_printing()?;
    let cancel = CancellationToken::new();
    let mut running = Toolbox::call(toolcell, call.cancel_on(cancel.clone()));
    tokio::select! {
        outcome = &mut running => return Ok(outcome),
        () = stop.next() => cancel.cancel(),
    }
    // The call reports its own end, since it may have been too late to stop it.
    tokio::select! {
        outcome = running => Ok(outcome),
        () = stop.next() => {
            let error = ToolError::new(ErrorKind::Uncertain, "the call was abandoned while its changes were being applied")
                .with_hint("the next start finishes or undoes them");
            Ok(Outcome::new(Err(error)))
        }
    }
}

fn print_output(output: &Output) -> ExitCode {
    match output {
        Output::Json(value) if !value.is_string() => print::json(value),
        _ => print::result_text(&output_as_text(output)),
    }
}

fn output_as_text(output: &Output) -> String {
    match output {
        Output::Json(Value::String(text)) => text.clone(),
        Output::Json(value) => value.to_string(),
        Output::Content(parts) => parts
            .iter()
            .map(part_as_text)
            .collect::<Vec<_>>()
            .join("\n"),
        _ => "[--json gives this result]".to_owned(),
    }
}

fn part_as_text(part: &Content) -> String {
    match part {
        Content::Text { text } => text.clone(),
        Content::Image { mime_type, .. } => format!("[{mime_type}: --json gives the data]"),
        _ => "[--json gives this part]".to_owned(),
    }
}
