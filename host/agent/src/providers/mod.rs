//! [`ModelClient`], which talks to a model over one of four HTTP APIs.
//!
//! `anthropic`, `responses`, `chat` and `gemini` each describe one API as a `Wire`, and do no I/O.
//! `chat_calls` and `reasoning_details` join fragments for `chat`. The rest is shared: `history`
//! prepares the messages, `endpoint` and `key` decide where a request and its key go, `exchange`
//! makes each `attempt` to send it, and `complaint`, `failure` and `retry` deal with errors.

mod anthropic;
mod attempt;
mod chat;
mod chat_calls;
mod complaint;
mod endpoint;
mod exchange;
mod failure;
mod gemini;
mod history;
mod json;
mod key;
mod progress;
mod reasoning_details;
mod responses;
mod retry;
mod settings;
mod wire;

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, future, stream};
use toolcell_core::trace::Span;
use toolcell_core::{Error, ProblemKind, Tool, text};
use toolcell_schema::dialect::Dialect;

use self::endpoint::Endpoint;
use self::exchange::Exchange;
use self::key::Key;
use self::settings::Settings;
use self::wire::{Prompt, Wire};
use crate::{Finish, Message, Model, ModelEvent, ModelStream};

const WIRES: [&Wire; 4] = [
    &anthropic::WIRE,
    &responses::WIRE,
    &chat::WIRE,
    &gemini::WIRE,
];

/// A model behind one of four HTTP APIs: Anthropic Messages, OpenAI Responses, OpenAI Chat Completions or Gemini.
#[derive(Clone)]
#[must_use]
pub struct ModelClient {
    model: String,
    settings: Settings,
    http: OnceLock<reqwest::Client>,
    /// Set once the server has refused the wire's `doubtful_member`.
    refused_member: OnceLock<()>,
}

impl ModelClient {
    /// The client for `anthropic/NAME`, `openai/NAME`, `openai-chat/NAME` or `gemini/NAME`, with the key in
    /// that provider's usual environment variable. If its variable for a base URL is set, such as
    /// `OPENAI_BASE_URL`, the client talks to that server, and the key is that server's.
    pub fn new(model: &str) -> Result<Self, Error> {
        let (provider, name) = model.trim().split_once('/').unwrap_or_default();
        let Some(wire) = WIRES
            .into_iter()
            .find(|wire| wire.provider == provider && !name.is_empty())
        else {
            return Err(Error::of_kind(
                ProblemKind::Model,
                format!(
                    "`{}` does not name a provider and a model; write anthropic/NAME, openai/NAME, gemini/NAME or, \
                 for a server with Chat Completions, openai-chat/NAME",
                    text::one_line(&text::shorten(model, 200))
                ),
            ));
        };
        let endpoint = Endpoint::from_env(wire, name, |variable| std::env::var_os(variable))?;
        let settings = Settings {
            wire,
            endpoint,
            max_tokens: None,
            idle_timeout: Duration::from_secs(300),
        };
        Ok(Self {
            model: name.into(),
            settings,
            http: OnceLock::new(),
            refused_member: OnceLock::new(),
        })
    }

    /// Talks to another server with the same API, such as `http://localhost:8080`. It then needs no key.
    /// The environment's usual key does not go to another origin; give one with [`Self::api_key`].
    pub fn base_url(mut self, url: &str) -> Result<Self, Error> {
        self.settings.endpoint = self.settings.endpoint.moved_to(&self.model, url)?;
        Ok(Self {
            http: OnceLock::new(),
            refused_member: OnceLock::new(),
            ..self
        })
    }

    /// Replaces the environment's key with one for this client's server, whether [`Self::base_url`] comes before
    /// or after. Empty means none. A key is sent only over TLS or to this machine.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.settings.endpoint.key = Key::named(&key.into(), None);
        self
    }

    /// As [`Self::api_key`], with the key in the environment variable `variable`, which has to hold one.
    pub fn api_key_env(mut self, variable: &str) -> Result<Self, Error> {
        let key = Key::named(
            &std::env::var_os(variable)
                .unwrap_or_default()
                .to_string_lossy(),
            Some(variable),
        );
        // The name is not quoted, since the key itself may have been given by mistake.
        if key.value().is_none() {
            return Err(Error::of_kind(
                ProblemKind::Model,
                "the variable that was named for the API key is empty or not set; give its name, not its value",
            ));
        }
        self.settings.endpoint.key = key;
        Ok(self)
    }

    /// The most tokens of one reply. The default is the server's own, or 16,384 for Anthropic, which has none.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.settings.max_tokens = Some(tokens);
        self
    }

    /// How long the server may send nothing. The default is 5 minutes. It may send only signs of life,
    /// with nothing from the model, for six times as long.
    pub fn idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.settings.idle_timeout = idle_timeout;
        Self {
            http: OnceLock::new(),
            ..self
        }
    }

    /// Finds a missing or malformed key, without sending anything.
    pub fn check(&self) -> Result<(), Error> {
        self.settings.endpoint.check()
    }

    fn http(&self) -> Result<&reqwest::Client, Error> {
        if let Some(http) = self.http.get() {
            return Ok(http);
        }
        let http = self
            .settings
            .endpoint
            .connector(self.settings.idle_timeout)?;
        Ok(self.http.get_or_init(|| http))
    }

    async fn reply(
        &self,
        system: Option<&str>,
        messages: &[Message],
        tools: &[Tool],
        emit: &(dyn Fn(ModelEvent) + Send + Sync),
    ) -> Result<(), Error> {
        self.check()?;
        let prompt = Prompt {
            model: &self.model,
            system: system.filter(|system| !system.trim().is_empty()),
            messages: history::replay(
                messages,
                &self.settings.endpoint.provider(),
                self.settings.wire.takes_id,
            ),
            tools: self
                .dialect()
                .adapt(tools)
                .map_err(|error| error.or_kind(ProblemKind::Model))?
                .tools,
            max_tokens: self.settings.max_tokens,
            is_hosted: self.settings.endpoint.is_hosted,
            avoids_doubtful_member: self.refused_member.get().is_some(),
            continuation: None,
        };
        Exchange {
            settings: &self.settings,
            http: self.http()?,
            prompt,
            refused_member: &self.refused_member,
            emit,
        }
        .run()
        .await
    }
}

impl Model for ModelClient {
    fn dialect(&self) -> Dialect {
        self.settings.wire.dialect
    }

    fn stream<'a>(
        &'a self,
        system: Option<&'a str>,
        messages: &'a [Message],
        tools: &'a [Tool],
    ) -> ModelStream<'a> {
        let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
        // The stream owns both ends of the channel, so no send fails and dropping it ends the request.
        let request = async move {
            let Settings { wire, endpoint, .. } = &self.settings;
            let span = Span::of_model_request(wire.provider, &self.model, endpoint.host());
            let emit = |event| {
                note_in(&span, &event);
                drop(sender.send(Ok(event)));
            };
            if let Err(error) = self.reply(system, messages, tools, &emit).await {
                span.fail(format_args!("{:?}", error.kind()));
                drop(sender.send(Err(error)));
            }
        };
        Box::pin(stream::select(
            stream::poll_fn(move |context| events.poll_recv(context)),
            request.into_stream().filter_map(|()| future::ready(None)),
        ))
    }
}

fn note_in(span: &Span, event: &ModelEvent) {
    match event {
        ModelEvent::Usage(usage) => span.note_tokens(usage.input_tokens, usage.output_tokens),
        ModelEvent::Finish(Finish::Complete) => span.note_finish("stop"),
        ModelEvent::Finish(Finish::Truncated) => span.note_finish("length"),
        ModelEvent::Finish(Finish::Stopped(_)) => span.note_finish("content_filter"),
        _ => {}
    }
}

impl fmt::Debug for ModelClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelClient")
            .field("provider", &self.settings.wire.provider)
            .field("model", &self.model)
            .field("url", &self.settings.endpoint.to_string())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_no_key() {
        let client = ModelClient::new("openai-chat/org/name")
            .unwrap()
            .api_key("key-of-the-test");
        let shown = format!(
            "{:?}",
            client
                .base_url("http://127.0.0.1/?key=key-of-the-test")
                .unwrap()
        );
        assert!(
            shown.contains("\"org/name\"") && !shown.contains("key-of"),
            "{shown}"
        );
    }
}
