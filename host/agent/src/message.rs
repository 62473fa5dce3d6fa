//! The messages of a conversation, in a form that belongs to no provider.
//!
//! A request's arguments are always a JSON object. Arguments that cannot be read are never
//! repaired: the request is marked with a problem, and does not run.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::error::Category;
use toolcell_core::{Content, json};

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The person, or the tools that answer the model's requests.
    User,
    /// The model.
    Assistant,
}

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who the message is from.
    pub role: Role,
    /// The message's parts, in the order in which they came.
    pub parts: Vec<Part>,
}

impl Message {
    /// A message of these parts.
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self { role, parts }
    }

    /// The message's text parts, joined.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }

    /// The message's requests for tools.
    pub fn requests(&self) -> impl Iterator<Item = &ToolRequest> {
        self.parts.iter().filter_map(|part| {
            if let Part::ToolRequest(request) = part {
                Some(request)
            } else {
                None
            }
        })
    }
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// An image.
    Image {
        /// Its bytes, in base64.
        data: String,
        /// For example `image/png`.
        mime_type: String,
    },
    /// The model asks for a tool.
    ToolRequest(ToolRequest),
    /// The answer to one request.
    ToolResult(ToolResult),
    /// Reasoning, which the provider wants back unchanged.
    Reasoning(Reasoning),
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text { text } = self {
            Some(text)
        } else {
            None
        }
    }
}

/// A model's request for one tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolRequest {
    /// The request's id, which is unique in its conversation. The loop replaces an id that is empty
    /// or has been used.
    pub id: String,
    /// The tool's name as the model wrote it. There may be no such tool.
    pub name: String,
    /// The arguments as the model wrote them, which are always an object.
    pub arguments: Value,
    /// Why the request must not run. Its arguments are then empty, so that a provider accepts the
    /// request as part of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl ToolRequest {
    /// A request with these arguments. Null stands for none, and anything else but an object is a problem.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        let request = Self {
            id: id.into(),
            name: name.into(),
            arguments,
            problem: None,
        };
        match &request.arguments {
            Value::Null => Self {
                arguments: Value::Object(Default::default()),
                ..request
            },
            Value::Object(_) => match json::check_argument_bounds(&request.arguments) {
                Ok(()) => request,
                Err(error) => request.unusable(error.message),
            },
            _ => request.unusable("its arguments are not a JSON object"),
        }
    }

    /// A request whose arguments came as JSON text, which is never repaired. Blank text stands for none.
    pub fn from_json(id: impl Into<String>, name: impl Into<String>, arguments: &str) -> Self {
        if let Err(error) = json::check_values(arguments.as_bytes(), json::MAX_VALUES) {
            return Self::new(id, name, Value::Null)
                .unusable(format!("its arguments hold {error}"));
        }
        match toolcell_schema::strict::parse(if arguments.trim().is_empty() {
            "null"
        } else {
            arguments
        }) {
            Ok(arguments) => Self::new(id, name, arguments),
            Err(error) => {
                let problem = match error.classify() {
                    Category::Eof => "were cut off",
                    Category::Data => "are ambiguous",
                    Category::Io | Category::Syntax => "are not valid JSON",
                };
                Self::new(id, name, Value::Null)
                    .unusable(format!("its arguments {problem} ({error})"))
            }
        }
    }

    /// The same request, marked so that it never runs.
    #[must_use]
    pub fn unusable(self, problem: impl Into<String>) -> Self {
        Self {
            arguments: Value::Object(Default::default()),
            problem: Some(problem.into()),
            ..self
        }
    }
}

/// What the model is told of one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The request's id.
    pub id: String,
    /// The request's name.
    pub name: String,
    /// The result's content, which has at least one part and no empty text.
    pub content: Vec<Content>,
    /// Whether the call failed or did not run.
    pub is_error: bool,
}

impl ToolResult {
    /// The answer to `request`.
    pub fn new(request: &ToolRequest, content: Vec<Content>, is_error: bool) -> Self {
        Self {
            id: request.id.clone(),
            name: request.name.clone(),
            content,
            is_error,
        }
    }
}

/// A model's reasoning, or its signature on the part that follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// The provider that produced the reasoning. It is sent back to no other.
    pub provider: String,
    /// The part of the reasoning that a person can read, which may be empty.
    pub text: String,
    /// The reasoning in the provider's own form.
    pub data: Value,
}

impl Reasoning {
    /// Reasoning in `provider`'s form.
    pub fn new(provider: impl Into<String>, text: impl Into<String>, data: Value) -> Self {
        Self {
            provider: provider.into(),
            text: text.into(),
            data,
        }
    }
}
