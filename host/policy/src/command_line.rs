//! The command line with which a tool's table runs a WASI command.
//!
//! A model's argument fills one whole word, and is never split or read as an option.

use serde::{Deserialize, Serialize};
use toolcell_core::Error;

/// The `args` and `stdin` of a tool's table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    pub words: Vec<Word>,
    pub stdin: Option<Word>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Word {
    Fixed(String),
    /// `{name}`, which stands for the call's argument of that name.
    Argument(String),
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

impl Word {
    /// Braces around anything but a name, as in JSON, are ordinary text.
    pub fn parse(word: &str) -> Result<Self, Error> {
        let braced = (word.split('{').skip(1)).filter_map(|rest| Some(rest.split_once('}')?.0));
        let mut braced = braced.map(str::trim);
        if (braced.clone()).any(|inside| inside.strip_suffix("...").is_some_and(is_name)) {
            return Err(Error::new(format!(
                "{word:?} is no argument: each is one word, written as \"{{name}}\""
            )));
        }
        match braced.find(|inside| is_name(inside)) {
            None => Ok(Self::Fixed(word.to_owned())),
            Some(name) if word == format!("{{{name}}}") => Ok(Self::Argument(name.to_owned())),
            Some(name) => Err(Error::new(format!(
                "{word:?} mixes text and an argument: write \"{{{name}}}\" as a whole word"
            ))),
        }
    }

    pub fn argument(&self) -> Option<&str> {
        match self {
            Self::Fixed(_) => None,
            Self::Argument(name) => Some(name),
        }
    }
}

impl CommandLine {
    /// The names of the arguments that fill it in. One may come twice.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        (self.words.iter().chain(&self.stdin)).filter_map(Word::argument)
    }

    /// Whether the program could take the argument `name` for an option, since no `--` comes before it.
    /// `leading` are the plugin's own `args`, which come first.
    pub fn could_be_option(&self, leading: &[String], name: &str) -> bool {
        let is_before_end = |word: &&Word| !matches!(word, Word::Fixed(text) if text == "--");
        let mut options = self.words.iter().take_while(is_before_end);
        !leading.iter().any(|word| word == "--") && options.any(|it| it.argument() == Some(name))
    }
}
