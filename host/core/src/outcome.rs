//! How a call ended, as its caller sees it: the result, the changes, and what was refused.

use std::fmt::{self, Write as _};
use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::{Change, ToolError};

/// How a call ended. It serializes as `tool:call --json` prints it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Names the call, in the audit log and for `change:undo`. It is empty if the call never reached a project.
    pub id: String,
    /// Names the agent run, MCP connection or command that made the call.
    pub run: String,
    /// The tool's result, or why there is none.
    pub result: Result<Output, ToolError>,
    /// What was refused to the call, whether or not it then failed.
    pub denials: Vec<Denial>,
    /// What the call changed or, in a dry run, would change. Direct writes are not listed.
    pub changes: Vec<Change>,
    /// Why the history has not kept what the call changed, so that it cannot be undone.
    pub not_kept: Option<String>,
    /// For a call that failed after calling other tools: what it had done that could not be held back, and so stands.
    pub irreversible: Vec<String>,
    /// Whether the call was a dry run, so that none of `changes` was applied.
    pub dry_run: bool,
    /// Whether the tool is a built MCP server that started anew for this call, and so had lost its variables.
    pub restarted: bool,
    /// How long the call took.
    pub duration: Duration,
}

impl Outcome {
    /// An outcome with no denials, that took no time.
    pub fn new(result: Result<Output, ToolError>) -> Self {
        Self {
            id: String::new(),
            run: String::new(),
            result,
            not_kept: None,
            irreversible: Vec::new(),
            denials: Vec::new(),
            changes: Vec::new(),
            dry_run: false,
            restarted: false,
            duration: Duration::ZERO,
        }
    }

    /// Whether the error's message already contains `denial`, so that showing both would say it
    /// twice. This decides only what is displayed.
    #[doc(hidden)]
    pub fn error_names(&self, denial: &Denial) -> bool {
        self.result
            .as_ref()
            .is_err_and(|error| error.message.contains(&denial.to_string()))
    }

    /// What a model should be told beside the result or the failure.
    pub fn notices(&self) -> impl Iterator<Item = String> + use<> {
        let restarted =
            "[The server was restarted before this call, and has lost what it kept in memory.]";
        let not_kept =
            (self.not_kept.as_ref()).map(|why| format!("[This cannot be undone: {why}.]"));
        self.restarted
            .then(|| restarted.to_owned())
            .into_iter()
            .chain(not_kept)
    }

    /// A failure as text for a model: the error, each denial, the hint, and what stands.
    pub fn error_text(&self) -> Option<String> {
        let error = self.result.as_ref().err()?;
        let mut text = error.to_string();
        for denial in self
            .denials
            .iter()
            .take(5)
            .filter(|denial| !self.error_names(denial))
        {
            let _ = write!(text, "\n{denial}");
        }
        if let Some(hint) = &error.hint {
            let _ = write!(text, "\nhint: {hint}");
        }
        text.extend(self.what_stands().map(|lines| format!("\n{lines}")));
        Some(text)
    }

    /// [`Self::irreversible`] under a heading, escaped. None if it is empty.
    #[doc(hidden)]
    pub fn what_stands(&self) -> Option<String> {
        let mut text = String::from("This could not be held back, and stands:");
        for effect in &self.irreversible {
            let _ = write!(text, "\n  {}", crate::text::one_line(effect));
        }
        (!self.irreversible.is_empty()).then_some(text)
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("ok", &self.result.is_ok())?;
        match &self.result {
            Ok(Output::Json(value)) => map.serialize_entry("output", value)?,
            Ok(Output::Content(parts)) => map.serialize_entry("content", parts)?,
            Err(error) => map.serialize_entry("error", error)?,
        }
        if self.dry_run {
            map.serialize_entry("dry_run", &true)?;
        }
        if self.restarted {
            map.serialize_entry("restarted", &true)?;
        }
        if !self.changes.is_empty() {
            map.serialize_entry("changes", &self.changes)?;
        }
        if let Some(why) = &self.not_kept {
            map.serialize_entry("not_kept", why)?;
        }
        if !self.irreversible.is_empty() {
            map.serialize_entry("irreversible", &self.irreversible)?;
        }
        if !self.id.is_empty() {
            map.serialize_entry("id", &self.id)?;
            map.serialize_entry("run", &self.run)?;
        }
        map.serialize_entry("denials", &self.denials)?;
        map.serialize_entry("duration_ms", &(self.duration.as_micros() as f64 / 1000.0))?;
        map.end()
    }
}

/// What a successful call returned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Output {
    /// A value that matches the tool's output schema. Plain text is a JSON string.
    Json(Value),
    /// Images, audio or documents, perhaps mixed with text.
    Content(Vec<Content>),
}

/// One part of a mixed result, in MCP's form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum Content {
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
    /// A sound.
    Audio {
        /// Its bytes, in base64.
        data: String,
        /// For example `audio/wav`.
        mime_type: String,
    },
    /// A document that comes with the result.
    Resource {
        /// The document.
        resource: EmbeddedResource,
    },
}

impl Output {
    /// About how many bytes the output takes in memory.
    #[doc(hidden)]
    pub fn weight(&self) -> usize {
        match self {
            Self::Json(value) => crate::json::weight(value),
            Self::Content(parts) => parts.iter().map(Content::size).sum(),
        }
    }
}

impl Content {
    /// The bytes in the part's text or data, which count against the `output` limit.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        match self {
            Self::Text { text } => text.len(),
            Self::Image { data, .. } | Self::Audio { data, .. } => data.len(),
            Self::Resource { resource } => {
                let fields = resource
                    .text
                    .iter()
                    .chain(&resource.blob)
                    .chain(&resource.mime_type);
                fields.chain([&resource.uri]).map(String::len).sum()
            }
        }
    }
}

/// A document in a result. It has either `text` or `blob`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EmbeddedResource {
    /// What the tool calls it. The host never opens this.
    pub uri: String,
    /// For example `text/csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its bytes, in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
}

/// One thing that was refused to a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What kind of access was wanted.
    pub capability: Capability,
    /// A real path, a method and URL without its query, or a name.
    pub resource: String,
    /// Which rule refused it.
    pub cause: Cause,
    /// The command, or under `--plugin` the flag, with which the user can allow it. For [`Cause::Flow`], what to add
    /// to `toolcell.toml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// Why it was refused, where the cause alone would mislead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Denial {
    /// A denial that no command lifts.
    pub fn new(capability: Capability, resource: impl Into<String>, cause: Cause) -> Self {
        Self {
            capability,
            resource: resource.into(),
            cause,
            fix: None,
            reason: None,
        }
    }

    /// The same denial, explained in words of its own.
    #[doc(hidden)]
    #[must_use]
    pub fn because(self, reason: impl Into<String>) -> Self {
        let reason = Some(reason.into());
        Self { reason, ..self }
    }

    /// The same denial, with the way to lift it if there is one.
    #[doc(hidden)]
    #[must_use]
    pub fn with_fix(self, fix: Option<String>) -> Self {
        Self { fix, ..self }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_file = matches!(self.capability, Capability::Read | Capability::Write);
        let verdict = match self.cause {
            _ if self.reason.is_some() => "is refused: ",
            Cause::NotGranted if self.capability == Capability::Secret => "is not available",
            Cause::NotGranted => "is not granted",
            Cause::NotDeclared => "is not among this tool's declared needs",
            Cause::Narrowed => "is outside what this call is narrowed to",
            Cause::DenyRule => "matches a deny rule",
            Cause::Protected if is_file => "is protected, even inside a grant",
            Cause::Protected => "is protected",
            Cause::Untrusted => "is granted in toolcell.toml, but nobody has approved that yet",
            Cause::Flow => "is needed, since the conversation has read strangers' text",
        };
        write!(
            f,
            "{} {} {verdict}{}",
            self.capability,
            crate::text::one_line(&self.resource),
            crate::text::one_line(self.reason.as_deref().unwrap_or_default())
        )
    }
}

/// A kind of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Capability {
    /// Reading a file or directory.
    Read,
    /// Changing a file or directory.
    Write,
    /// An HTTP request.
    Http,
    /// A raw socket, which is never granted.
    Socket,
    /// An environment variable.
    Env,
    /// A secret that the host adds to requests.
    Secret,
    /// State that lasts between calls.
    State,
    /// A person's approval of one call.
    Approval,
    /// Calling another tool.
    Calls,
}

/// Why something was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The operator did not grant it.
    NotGranted,
    /// The tool did not declare that it needs it.
    NotDeclared,
    /// The tool's table, or this call's arguments, leave it out.
    Narrowed,
    /// It matches a `deny` pattern.
    DenyRule,
    /// It is a credential, a file that other programs run, or toolcell's own.
    Protected,
    /// The grant waits for `policy:trust`.
    Untrusted,
    /// The conversation has read strangers' text, and no person has approved this.
    Flow,
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
