//! Runs a WASI command as a tool: arguments become its command line, and what it prints becomes the result.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use toolcell_broker::Broker;
use toolcell_core::{ErrorKind, Output, ToolError, text};
use toolcell_policy::{Access, Authority, CommandLine, ToolTable, Word};
use wasmtime::component::ComponentExportIndex;
use wasmtime_wasi::I32Exit;

use crate::engine::Engine;
use crate::spare::Blueprint;
use crate::wasi::stdio::{Console, Printed};

/// The preview 1 adapter keeps arguments and variables in one page of memory, beside its own data.
const MAX_COMMAND_LINE_BYTES: usize = 48 << 10;
/// What a word costs there beside its own bytes.
const WORD_OVERHEAD: usize = 16;
/// How much of each stream the message of a failure has. Both together fit in a message.
const MAX_QUOTED_BYTES: usize = 3900;

/// How one tool runs its command.
pub struct Invocation {
    /// None for the general tool, whose caller gives the words.
    line: Option<CommandLine>,
    exit_codes: Vec<i32>,
}

impl Invocation {
    pub fn new(table: Option<&ToolTable>) -> Self {
        Self {
            line: table.and_then(|table| table.command_line.clone()),
            exit_codes: (table.and_then(|table| table.exit_codes.clone())).unwrap_or(vec![0]),
        }
    }

    /// The words and the input for a call with these arguments, which match the tool's schema.
    fn console(&self, arguments: &Value, authority: &Authority) -> Result<Console, ToolError> {
        let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let filled = |word: &Word| match word {
            Word::Fixed(text) => text.clone(),
            Word::Argument(name) => string(&arguments[name]),
        };
        let grant = authority.grant();
        let mut words = Vec::from_iter([&grant.plugin].into_iter().chain(&grant.args).cloned());
        let stdin = match &self.line {
            Some(line) => {
                words.extend(line.words.iter().map(filled));
                line.stdin.as_ref().map(filled).unwrap_or_default()
            }
            None => {
                let given = arguments["args"].as_array().into_iter().flatten();
                words.extend(given.map(string));
                string(&arguments["stdin"])
            }
        };
        check_words(&words, authority)?;
        Ok(Console::new(words, stdin, authority.limits.output))
    }

    pub(crate) async fn run(
        &self,
        engine: &Engine,
        (code, export): (&Arc<Blueprint>, ComponentExportIndex),
        arguments: Value,
        broker: &Arc<Broker>,
    ) -> Result<Output, ToolError> {
        let console = Arc::new(self.console(&arguments, broker.authority())?);
        drop(arguments);
        let guests_console = console.clone();
        let ended = engine.run(code, broker, 1, move |store, start| {
            Box::pin(async move {
                store.data_mut().console = Some(guests_console);
                let instance = start.instance(store).await?;
                let run = instance.get_typed_func::<(), (Result<(), ()>,)>(&mut *store, &export)?;
                match run.call_async(store, ()).await {
                    Ok((returned,)) => Ok(i32::from(returned.is_err())),
                    Err(error) => error.downcast().map(|I32Exit(status)| status),
                }
            })
        });
        let ended = ended.await;
        let printed = console.take_printed()?;
        match ended {
            Ok(status) if self.exit_codes.contains(&status) => Ok(result(status, printed)),
            Ok(status) => Err(ToolError::failed(format!(
                "the command exited with status {status}{}",
                quoted(&printed)
            ))),
            Err(mut error) => {
                error.message += &quoted(&printed);
                Err(error)
            }
        }
    }
}

fn check_words(words: &[String], authority: &Authority) -> Result<(), ToolError> {
    // A program would see only the start of such a word.
    if words.iter().any(|word| word.contains('\0')) {
        let problem = "a word of a command line cannot hold a NUL character";
        return Err(ToolError::new(ErrorKind::InvalidArguments, problem));
    }
    // The program would take such a path for one in /tmp, and what it wrote there would be lost.
    let may_write = !authority.files.tops(Access::Write).is_empty();
    let is_in_tmp = |word: &&String| {
        let after_short_option = word.strip_prefix('-').and_then(|rest| rest.get(1..));
        let values = word.split('=').chain(after_short_option);
        (values.map(|it| it.trim_start_matches("./")))
            .any(|value| value.starts_with("tmp/") || (may_write && value == "tmp"))
    };
    let own_tmp = authority.grant().files.root.join("tmp");
    if let Some(word) = words.iter().find(is_in_tmp).filter(|_| !own_tmp.exists()) {
        let problem = format!(
            "`{}` would be in the scratch directory, since the project has no `tmp`; choose another folder",
            text::shorten(word, 200)
        );
        return Err(ToolError::new(ErrorKind::InvalidArguments, problem));
    }
    let variables = authority.env.iter().flat_map(|(name, value)| [name, value]);
    let sizes = (words.iter().chain(variables)).map(|word| word.len() + WORD_OVERHEAD);
    if sizes.sum::<usize>() > MAX_COMMAND_LINE_BYTES {
        let limit = text::size(MAX_COMMAND_LINE_BYTES as u64);
        let error = ToolError::fixed_limit(format!("{limit} of command line and variables"));
        return Err(error.with_hint("give long input as a file, or on stdin"));
    }
    Ok(())
}

fn result(status: i32, Printed { stdout, stderr }: Printed) -> Output {
    let stderr = String::from_utf8_lossy(&stderr);
    Output::Json(match String::from_utf8(stdout) {
        Ok(stdout) => json!({"exit_code": status, "stdout": stdout, "stderr": stderr}),
        Err(binary) => {
            let stdout = BASE64_STANDARD.encode(binary.as_bytes());
            json!({"exit_code": status, "stdout": stdout, "stderr": stderr, "stdout_encoding": "base64"})
        }
    })
}

/// What a command has printed, for the end of a message. A long stream keeps its start and its end.
fn quoted(printed: &Printed) -> String {
    let quote = |(name, bytes): (&str, &[u8])| {
        let whole = String::from_utf8_lossy(bytes);
        let whole = whole.trim_end();
        let start = whole.floor_char_boundary(MAX_QUOTED_BYTES / 2);
        let end = whole.ceil_char_boundary(whole.len().saturating_sub(MAX_QUOTED_BYTES / 2));
        match whole {
            "" => String::new(),
            _ if end <= start => format!("\n{name}:\n{whole}"),
            _ => format!(
                "\n{name}:\n{}\n[{} bytes are left out]\n{}",
                &whole[..start],
                end - start,
                &whole[end..]
            ),
        }
    };
    let streams = [("stderr", &printed.stderr[..]), ("stdout", &printed.stdout)];
    streams.map(quote).concat()
}
