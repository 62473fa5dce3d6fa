//! The [`Model`] trait, which is all that the loop knows of a provider, and the pieces of a
//! streamed reply.

use std::pin::Pin;

use futures_util::Stream;
use serde::Serialize;
use toolcell_core::{Error, Tool};
use toolcell_schema::dialect::Dialect;

use crate::{Message, Part};

/// One reply, as it comes. Dropping it ends the request.
pub type ModelStream<'a> = Pin<Box<dyn Stream<Item = Result<ModelEvent, Error>> + Send + 'a>>;

/// A language model.
pub trait Model: Send + Sync {
    /// The form in which the model is offered tools. The loop maps the model's arguments back from
    /// that form.
    fn dialect(&self) -> Dialect;

    /// Streams the reply to `messages`. A stream that ends without [`ModelEvent::Finish`] was cut off.
    fn stream<'a>(
        &'a self,
        system: Option<&'a str>,
        messages: &'a [Message],
        tools: &'a [Tool],
    ) -> ModelStream<'a>;
}

/// A piece of a reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelEvent {
    /// More text, to show at once. The whole text comes again later as a [`Part`].
    Text(String),
    /// The next whole part of the reply.
    Part(Part),
    /// What the reply has cost so far. It replaces any earlier figure.
    Usage(Usage),
    /// Something that a person who is waiting should know, such as a retry.
    Notice(String),
    /// The reply is over.
    Finish(Finish),
}

/// Why a reply ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Finish {
    /// The model answered, or asked for tools.
    Complete,
    /// The model ran out of tokens. None of the reply's requests runs.
    Truncated,
    /// The provider stopped the reply, for this reason. None of the reply's requests runs.
    Stopped(String),
}

/// The tokens of one reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens that the model read, whether from a cache or not.
    pub input_tokens: u64,
    /// The tokens that the model wrote, including its reasoning.
    pub output_tokens: u64,
    /// How many of `input_tokens` were read from the provider's cache.
    pub cache_read_tokens: u64,
    /// How many of `input_tokens` were written to the provider's cache.
    pub cache_write_tokens: u64,
}

impl Usage {
    /// A usage with these counts, and nothing cached.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }

    /// The cost of this request and `other` together.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cache_read_tokens: self
                .cache_read_tokens
                .saturating_add(other.cache_read_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_add(other.cache_write_tokens),
        }
    }

    /// Says how many of the input's tokens were read from the cache, and how many written to it.
    #[must_use]
    pub fn with_cache(self, read_tokens: u64, write_tokens: u64) -> Self {
        Self {
            cache_read_tokens: read_tokens,
            cache_write_tokens: write_tokens,
            ..self
        }
    }
}
