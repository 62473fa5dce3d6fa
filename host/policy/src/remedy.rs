//! Words the command or flag with which a user lifts a denial.
//!
//! A value is quoted for the shell, and one that cannot be shown faithfully gets no command at all.

use toolcell_core::{Capability, Cause, text};

use crate::Access;

/// How the user changes a plugin's grant.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Remedy {
    /// The user runs a command that edits `toolcell.toml`.
    Command {
        plugin: String,
        /// The project's directory, when the command would not find it by itself.
        project_root: Option<String>,
    },
    /// The user adds a flag after `--plugin`.
    Flag,
    /// The grant is in an embedder's code, so there is nothing for the user to run.
    #[default]
    None,
}

impl Remedy {
    /// What to run so that `flag` is granted with `value`, or is approved.
    pub fn fix(&self, cause: Cause, flag: &str, value: Option<&str>) -> Option<String> {
        let grant = match value {
            Some(value) => format!("{flag} {}", text::shell_word(value)?),
            None => flag.to_owned(),
        };
        let Self::Command { plugin, .. } = self else {
            return (*self == Self::Flag).then_some(grant);
        };
        let command = match cause {
            Cause::Untrusted => format!("toolcell policy:trust {plugin}"),
            _ => format!("toolcell policy:grant {plugin} {grant}"),
        };
        self.in_project(command)
    }

    /// The command that takes `path` out of the grant.
    pub fn revocation(&self, access: Access, path: &str) -> Option<String> {
        let Self::Command { plugin, .. } = self else {
            return None;
        };
        let key = Capability::from(access);
        let path = text::shell_word(path)?;
        self.in_project(format!(
            "toolcell policy:revoke {plugin} --allow-{key}={path}"
        ))
    }

    /// The command that signs in to a remote server, which is `named` by its plugin or its source.
    pub fn login(&self, named: &str) -> Option<String> {
        self.in_project(format!(
            "toolcell plugin:login {}",
            text::shell_word(named)?
        ))
    }

    fn in_project(&self, command: String) -> Option<String> {
        match self {
            Self::Command {
                project_root: Some(root),
                ..
            } => Some(format!(
                "{command} --project-root {}",
                text::shell_word(root)?
            )),
            _ => Some(command),
        }
    }
}
