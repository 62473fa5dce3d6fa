use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::glue::Output;

/// A picture for the model to look at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    bytes: Vec<u8>,
    mime_type: String,
}

impl Image {
    /// `bytes` is an encoded file of that type, such as `image/png`.
    pub fn new(bytes: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        Self { bytes: bytes.into(), mime_type: mime_type.into() }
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
        self.0.push(Value::from_iter([("type", "text".to_owned()), ("text", text.into())]));
        self
    }

    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        let data = STANDARD.encode(image.bytes);
        self.0.push(json!({"type": "image", "data": data, "mimeType": image.mime_type}));
        self
    }

    /// Text alone goes as it is, which spares escaping it here and parsing it in the host.
    pub(crate) fn into_output(mut self) -> Output {
        if let [part] = &mut self.0[..]
            && let Some(Value::String(text)) = part.get_mut("text")
        {
            return Output::Text(std::mem::take(text));
        }
        Output::Content(Value::Array(self.0).to_string())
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
