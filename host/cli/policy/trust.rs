//! `policy:trust`, and the same question when another command finds grants that wait.
//!
//! A grant is always shown before it is approved, and only a yes on a terminal or `--yes` approves it.

use std::collections::HashSet;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};
use toolcell::{Error, Sandbox};
use toolcell_core::text;
use toolcell_manage::trust::{self, PendingProjectTrust, PendingTrust, ProjectTrust, Topic};
use toolcell_project::Project;

use crate::project_flags::ProjectFlags;
use crate::{print, prompt};

#[derive(Args)]
pub struct Trust {
    /// Only this plugin [default: all that are waiting]
    plugin: Option<String>,
    /// Approve without asking
    #[arg(long, short)]
    yes: bool,
    /// Print what was approved, and what still waits, as JSON
    #[arg(long)]
    json: bool,
}

/// What became of each question so far. `--json` prints it.
#[derive(Default, Serialize)]
struct Answers {
    approved: Vec<Value>,
    waiting: Vec<Value>,
}

impl Answers {
    fn is_empty(&self) -> bool {
        self.approved.is_empty() && self.waiting.is_empty()
    }
}

impl Trust {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let options = flags.options_with_stored_approvals()?;
        let mut answers = Answers::default();
        // A plugin cannot be fetched, and so cannot be shown, before the project's questions are answered.
        self.review_project(&ProjectTrust::read(options.clone())?, &mut answers)?;
        match flags.load(options).await {
            Ok(project) => self.review_plugins(flags, &project, &mut answers).await?,
            Err(error) if answers.is_empty() => return Err(error),
            // The answers so far stand, and a source that still waits may be why the project did not load.
            Err(error) => print::warning(text::multi_line(&format!(
                "the plugins' grants were not looked at: {error}"
            ))),
        }
        self.report(&answers)
    }

    fn is_asking(&self) -> bool {
        !self.yes && prompt::is_possible()
    }

    /// Whether the command covers a question about `plugin`, or with None one about the whole project.
    fn is_about(&self, plugin: Option<&str>) -> bool {
        self.plugin.is_none() || plugin == self.plugin.as_deref()
    }

    fn review_project(&self, questions: &ProjectTrust, answers: &mut Answers) -> Result<(), Error> {
        for pending in questions
            .pending
            .iter()
            .filter(|pending| self.is_about(pending.plugin.as_deref()))
        {
            show_for_project(pending);
            if self.yes || (self.is_asking() && prompt::confirm("Approve this?")) {
                questions.approve(pending)?;
                print::notes(["Approved."]);
                answers.approved.push(json!(pending));
            } else {
                answers.waiting.push(json!(pending));
            }
        }
        Ok(())
    }

    async fn review_plugins(
        &self,
        flags: &ProjectFlags,
        project: &Project,
        answers: &mut Answers,
    ) -> Result<(), Error> {
        if let Some(plugin) = &self.plugin
            && answers.is_empty()
        {
            trust::check_plugin_is_loaded(project, plugin)?;
        }
        // Approving a server brings its tools, for which another plugin's `calls` may then wait.
        let mut shown = HashSet::new();
        while let Some(pending) = &trust::pending_trust(project).into_iter().find(|pending| {
            self.is_about(Some(&pending.plugin))
                && shown.insert((pending.plugin.clone(), pending.grants.clone()))
        }) {
            let is_approved = if self.is_asking() {
                ask_about(pending)
            } else {
                show(pending);
                self.yes
            };
            if is_approved {
                flags
                    .spinner
                    .during(trust::approve(project, pending))
                    .await?;
                print::notes([format!("Approved {}.", pending.plugin)]);
                answers.approved.push(json!(pending));
            } else {
                answers.waiting.push(json!(pending));
            }
        }
        Ok(())
    }

    fn report(&self, answers: &Answers) -> Result<ExitCode, Error> {
        if answers.is_empty() {
            print::notes(["Nothing is waiting for approval."]);
        }
        let printed = if self.json {
            print::json(answers)
        } else {
            ExitCode::SUCCESS
        };
        if answers.waiting.is_empty() {
            return Ok(printed);
        }
        if self.is_asking() {
            return Ok(ExitCode::FAILURE);
        }
        Err(Error::new(
            "there is no terminal to ask on: to approve the above, add --yes",
        ))
    }
}

fn show(pending: &PendingTrust) {
    let digest = if pending.pinned {
        format!("  digest: {}", pending.digest)
    } else {
        format!(
            "  digest: not pinned, so this approves any later bytes at that path too (now {})",
            pending.digest
        )
    };
    print::notes([
        format!(
            "toolcell.toml grants the plugin {} more than the project's own files.",
            pending.plugin
        ),
        format!("  source: {}", pending.source),
        format!("  sandbox: {}", pending.sandbox),
    ]);
    // A server is approved by its address.
    print::notes((pending.sandbox != Sandbox::Remote).then_some(digest));
    let loosened = pending.loosened.iter();
    print::notes(
        loosened
            .map(|key| format!("  since it was last approved, {key} has changed to allow more")),
    );
    print::notes(["  grants:"]);
    print::notes(pending.grants.iter().map(|grant| format!("    {grant}")));
}

fn show_for_project(pending: &PendingProjectTrust) {
    print::notes([match (&pending.topic, &pending.plugin) {
        (Topic::Flow, Some(plugin)) => format!(
            "toolcell.toml has other labels for the plugin {plugin}, which could spare you questions."
        ),
        (Topic::Flow, None) => {
            "toolcell.toml loosens the rule across calls, so that you are asked less often."
                .to_owned()
        }
        (_, Some(plugin)) => format!("toolcell.toml takes the plugin {plugin} from the network."),
        (_, None) => "The project asks for this.".to_owned(),
    }]);
    print::notes(pending.grants.iter().map(|grant| format!("    {grant}")));
}

/// Shows what waits, and asks the person at the terminal whether to approve it.
fn ask_about(pending: &PendingTrust) -> bool {
    show(pending);
    prompt::confirm(&format!("Approve this for {}?", pending.plugin))
}

/// Asks about the grants that wait, of one `plugin` or of all, or warns of them if nobody can be asked.
pub async fn offer_trust(
    flags: &ProjectFlags,
    project: &Project,
    plugin: Option<&str>,
) -> Result<(), Error> {
    let pending = trust::pending_trust(project);
    for pending in pending
        .iter()
        .filter(|pending| plugin.is_none_or(|plugin| plugin == pending.plugin))
    {
        if !prompt::is_possible() {
            warn_of(pending);
        } else if ask_about(pending) {
            flags
                .spinner
                .during(trust::approve(project, pending))
                .await?;
        }
    }
    Ok(())
}

pub fn warn_of(pending: &PendingTrust) {
    let plugin = text::shell_word(&pending.plugin).unwrap_or_default();
    print::warning(text::one_line(&format!(
        "the plugin {} runs without grants that nobody has approved yet ({}); to review them, run: toolcell policy:trust {plugin}",
        pending.plugin,
        text::shorten(&pending.grants.join("; "), 200),
    )));
}
