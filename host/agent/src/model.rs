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
    /// The form in which it is offered tools. The loop maps its arguments back from that form.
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
    /// More text, to show at once. It comes again, whole, as a [`Part`].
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
    /// It ran out of tokens. None of its requests runs.
    Truncated,
    /// The provider stopped it, for this reason. None of its requests runs.
    Stopped(String),
}

/// The tokens of one reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Read, from a cache or not.
    pub input_tokens: u64,
    /// Written, reasoning included.
    pub output_tokens: u64,
}

impl Usage {
    /// These counts.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens }
    }
}
