//! Results made of text and images, for a tool that has more to show a model than a string or JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// A picture for the model to look at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    bytes: Vec<u8>,
    mime_type: String,
}

impl Image {
    /// `bytes` is an encoded file of that type, such as `image/png`.
    pub fn new(bytes: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        Self {
            bytes: bytes.into(),
            mime_type: mime_type.into(),
        }
    }
}

/// A result of text and images, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Content(Vec<Value>);

impl Content {
    /// A result with no parts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds text.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.0.push(Value::from_iter([
            ("type", "text".to_owned()),
            ("text", text.into()),
        ]));
        self
    }

    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        let data = STANDARD.encode(image.bytes);
        self.0
            .push(json!({"type": "image", "data": data, "mimeType": image.mime_type}));
        self
    }

    pub(crate) fn into_parts(self) -> Vec<Value> {
        self.0
    }
}

impl From<Image> for Content {
    fn from(image: Image) -> Self {
        Self::new().image(image)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::new().text(text)
    }
}
