//! The flags that both commands share, and what they set up.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use toolcell::agent::{Agent, ModelClient};
use toolcell::{Error, Toolbox, Toolcell};

use super::screen::{Screen, Showing};
use super::talk::Talk;
use super::undo::Turns;
use super::{files, session};
use crate::flow::Exposed;
use crate::grant_flags::FlagPlugins;
use crate::project_flags::ProjectFlags;
use crate::{policy, prompt};

#[derive(Args)]
pub struct Options {
    /// anthropic/NAME, openai/NAME, openai-chat/NAME or gemini/NAME
    #[arg(long, env = "TOOLCELL_MODEL", value_name = "PROVIDER/NAME")]
    model: String,
    /// Another server that speaks the provider's format
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The environment variable that holds the server's key
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
    /// How many replies to one prompt may have their tools run
    #[arg(long, value_name = "N", default_value_t = 5)]
    max_turns: usize,
    /// How long one reply may be
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// The size of the model's context, for a server that cuts a long conversation in silence
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    context_tokens: Option<u32>,
    /// Instructions that come before the first prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Save the conversation in this file, and continue the one that is there
    #[arg(long, value_name = "FILE")]
    pub session: Option<PathBuf>,
    /// Run tool calls that the model prints as text
    #[arg(long)]
    recover_text_calls: bool,
    #[command(flatten)]
    exposed: Exposed,
    #[command(flatten)]
    plugins: FlagPlugins,
}

impl Options {
    pub async fn start(self, flags: &ProjectFlags, showing: Showing) -> Result<Talk, Error> {
        let model = self.model()?;
        let mut options = flags.options_with(self.plugins)?;
        if let Some(path) = &self.session {
            files::seal_session(&mut options, path)?;
        }
        let project = flags.load(options).await?;
        let home = project.host.home.clone();
        let lock = self
            .session
            .as_ref()
            .map(|path| files::lock_session(&home, path))
            .transpose()?;
        // The model may call any tool, so every plugin's waiting grants matter.
        policy::offer_trust(flags, &project, None).await?;
        let host = project.host.clone();
        let toolcell = Toolcell::over(project, None);
        let tools = toolcell.list().await?;
        let conversation = session::open(self.session.as_deref(), self.system, &tools)?;
        if self.exposed.exposed {
            conversation.flow().expose();
        }

        let screen = Arc::new(Screen::new(showing));
        let turns = Arc::new(Turns::new(host, self.session.clone(), &tools));
        let (watcher, noter) = (screen.clone(), turns.clone());
        let mut agent = Agent::new(Arc::new(model), Arc::new(toolcell.clone()))
            .max_turns(self.max_turns)
            .recover_text_calls(self.recover_text_calls)
            .on_event(move |event| {
                noter.note(&event);
                watcher.show(event);
            });
        if let Some(tokens) = self.context_tokens {
            agent = agent.context_tokens(tokens as usize);
        }
        if let Some(path) = self.session {
            agent = agent.save_to(path);
        }
        if prompt::is_possible() {
            agent = agent.approve_with(prompt::approve);
        }
        let spinner = flags.spinner.clone();
        let max_turns = self.max_turns;
        Ok(Talk {
            conversation,
            home,
            agent,
            screen,
            turns,
            spinner,
            max_turns,
            _session_lock: lock,
        })
    }

    fn model(&self) -> Result<ModelClient, Error> {
        let mut model = ModelClient::new(&self.model)?;
        if let Some(url) = &self.base_url {
            model = model.base_url(url)?;
        }
        if let Some(variable) = &self.api_key_env {
            model = model
                .api_key_env(variable)
                .map_err(|error| error.context("--api-key-env"))?;
        }
        if let Some(tokens) = self.max_tokens {
            model = model.max_tokens(tokens);
        }
        model.check()?;
        Ok(model)
    }
}
