//! What a tool says that it needs, or what its table narrows it to.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Capability, Error, text};

use crate::{Access, HttpRule, ToolPattern, names};

/// How many needs one tool may have.
pub const MAX_NEEDS: usize = 256;
const MAX_TARGET_BYTES: usize = 4096;

/// One need, as the plugin contract writes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub capability: Capability,
    pub target: String,
    /// Whether the call runs even when the grant leaves nothing of this need.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Whether the call runs even when some of the paths that an argument names are refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each: bool,
    #[serde(flatten)]
    pub delivery: Delivery,
}

/// Where a secret is sent, and how. The author and the operator may each leave any part to the
/// other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub send_to: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target<'a> {
    /// `*`: whatever is granted.
    Granted,
    /// `{name}`: what that argument names. `{name.field}` is that field of each object in it.
    Argument(&'a str),
    /// `FILE above {name}`: that file, in each directory above what the argument names.
    Above {
        file: &'a str,
        argument: &'a str,
    },
    /// `{name}-wal`: the file whose name is that of the argument's, and then this ending.
    Beside {
        argument: &'a str,
        ending: &'a str,
    },
    Fixed(&'a str),
}

/// The name in `{name}`.
fn braced(text: &str) -> Option<&str> {
    let name = text.trim().strip_prefix('{')?.strip_suffix('}')?;
    (!name.contains(['{', '}'])).then(|| name.trim())
}

impl Need {
    pub fn new(capability: Capability, target: &str, optional: bool) -> Result<Self, Error> {
        let need = Self {
            capability,
            target: target.to_owned(),
            optional,
            each: false,
            delivery: Delivery::default(),
        };
        need.check().map(|()| need)
    }

    pub fn target(&self) -> Target<'_> {
        if let Some((file, rest)) = self.target.split_once(" above ")
            && let Some(argument) = braced(rest)
        {
            return Target::Above { file, argument };
        }
        if let Some((argument, ending)) = self
            .target
            .strip_prefix('{')
            .and_then(|it| it.split_once('}'))
            && matches!(self.capability, Capability::Read | Capability::Write)
            && !ending.trim().is_empty()
            && !format!("{argument}{ending}").contains(['{', '}', '/', '*', '\0'])
        {
            return Target::Beside { argument, ending };
        }
        match braced(&self.target) {
            Some(name) => Target::Argument(name),
            None if self.target.trim() == "*" => Target::Granted,
            None => Target::Fixed(&self.target),
        }
    }

    /// The access that a need for files asks for.
    pub fn access(&self) -> Access {
        if self.capability == Capability::Write {
            Access::Write
        } else {
            Access::Read
        }
    }

    /// Refuses a target that its capability cannot have.
    pub fn check(&self) -> Result<(), Error> {
        let refuse = |problem: &str| {
            Err(Error::new(format!(
                "{:?} {problem}",
                text::shorten(&self.target, 200)
            )))
        };
        match (self.capability, self.target()) {
            _ if self.target.len() > MAX_TARGET_BYTES => {
                refuse("is longer than the limit of 4 KiB")
            }
            (capability, target)
                if self.each
                    && !(capability == Capability::Read
                        && matches!(target, Target::Argument(_))) =>
            {
                refuse("cannot have `each`, which is for reading what an argument names")
            }
            (Capability::Read, Target::Above { file, .. })
                if !file.contains(['{', '}', '*', '\0'])
                    && file.split('/').all(|name| !matches!(name, "" | "." | "..")) =>
            {
                Ok(())
            }
            (_, Target::Above { .. }) => {
                refuse("must read a plain relative path, as `.gitignore above {path}` does")
            }
            (Capability::Read | Capability::Write, Target::Fixed(path))
                if path.contains(['{', '}']) =>
            {
                refuse("mixes a path and an argument: write `{argument}` as a whole entry")
            }
            (Capability::Read | Capability::Write, Target::Fixed(path)) if path.contains('*') => {
                refuse("is a pattern: name a directory or a file")
            }
            (Capability::Read | Capability::Write, Target::Fixed(path)) => {
                names::path(path).map(drop)
            }
            (Capability::Http, Target::Fixed(rule)) => HttpRule::template(rule).map(drop),
            (Capability::Read | Capability::Write | Capability::Http, _) => Ok(()),
            (Capability::Env | Capability::Secret, Target::Granted) => Ok(()),
            (Capability::Env | Capability::Secret, _) => names::variable(&self.target).map(drop),
            (Capability::State, Target::Fixed("read" | "write")) => Ok(()),
            (Capability::Calls, _) => self.target.parse::<ToolPattern>().map(drop),
            (Capability::State, _) => refuse("is neither \"read\" nor \"write\""),
            _ => refuse("is not something that can be granted"),
        }
    }

    /// The names of the arguments that fill this need in.
    pub fn arguments(&self) -> Vec<String> {
        match self.target() {
            Target::Argument(name)
            | Target::Above { argument: name, .. }
            | Target::Beside { argument: name, .. } => vec![name.to_owned()],
            Target::Fixed(rule) if self.capability == Capability::Http => HttpRule::template(rule)
                .map(|rule| rule.arguments())
                .unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// Refuses an argument that a tool with this input schema does not have.
    pub fn check_arguments(&self, input_schema: &Value) -> Result<(), Error> {
        let known = || {
            input_schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| &**name)
        };
        let Some(unknown) = self.arguments().into_iter().find(|name| {
            !known().any(|known| known == name || name.split('.').next() == Some(known))
        }) else {
            return Ok(());
        };
        let advice = match text::nearest(&unknown, known()) {
            Some(nearest) => format!("did you mean `{{{nearest}}}`?"),
            None if known().next().is_none() => "it has no arguments".to_owned(),
            None => text::suggestion(&unknown, known()),
        };
        Err(Error::new(format!(
            "`{}` names `{{{unknown}}}`, which is not an argument; {advice}",
            self.capability
        )))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.capability, self.target)?;
        if let Some(origin) = &self.delivery.send_to {
            write!(f, " for {origin}")?;
        }
        f.write_str(if self.optional { " (optional)" } else { "" })
    }
}

/// The bounds that a tool has on files and on HTTP. None means that the capability is not narrowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    pub files: Option<Vec<Need>>,
    pub http: Option<Vec<Need>>,
}

impl Bounds {
    pub fn needs(&self) -> impl Iterator<Item = &Need> {
        self.files.iter().chain(&self.http).flatten()
    }
}
