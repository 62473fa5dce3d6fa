//! Runs a script in QuickJS, the engine of the TypeScript SDK. What the script finds around it is in `globals.js`.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::time::Duration;

use rquickjs::context::EvalOptions;
use rquickjs::convert::List;
use rquickjs::{
    CatchResultExt, CaughtError, Coerced, Context, Ctx, Function, Module, Object, Runtime,
};
use toolcell_sdk::glue::component::bindings::toolcell::plugin::calls::{self, Answer, Call};
use toolcell_sdk::{Error, Result, serde_json};

/// What the script is called in a stack trace.
const SCRIPT: &str = "your-script";
/// QuickJS throws a `RangeError` at this depth, before either of WebAssembly's stacks would overflow.
const STACK_BYTES: usize = 256 << 10;
/// With a short result, the log stays within what clients show of one.
const MAX_LOG_BYTES: usize = 30_000;
/// How much of the log's end a failure's message has.
const QUOTED_LOG_BYTES: usize = 2_000;
const NO_TYPESCRIPT: &str = "The code must be the body of a plain JavaScript function: leave out TypeScript's types, imports and Markdown fences.";
const NO_MODULES: &str =
    "A script has no modules, files or network of its own; search_tools finds the tools for those.";
const NEVER_CALLED: &str = "The code defines a function, and did nothing: send only the function's body, or end with `return` and a call of it.";
const HOW_TO_CALL: &str =
    "Each tool is called as `await tools.NAME({...})`, with no plugin's name before it.";

#[derive(Default)]
struct Log {
    lines: Vec<String>,
    bytes: usize,
    dropped: u64,
}

thread_local! {
    static LOG: RefCell<Log> = RefCell::default();
    static HAS_CALLED: Cell<bool> = const { Cell::new(false) };
}

impl Log {
    fn add(&mut self, mut line: String) {
        let room = MAX_LOG_BYTES.saturating_sub(self.bytes);
        if room == 0 {
            self.dropped += 1;
            return;
        }
        // Each line takes two quotes and a comma in the result.
        self.bytes += line.len() + 3;
        if line.len() > room {
            line.replace_range(line.floor_char_boundary(room).., " [This line is cut.]");
        }
        self.lines.push(line);
    }

    fn into_lines(mut self) -> Vec<String> {
        let note = format!("[{} more lines are left out.]", self.dropped);
        self.lines.extend((self.dropped > 0).then_some(note));
        self.lines
    }
}

/// Gives what the script returns, and what it logs.
pub fn run(code: &str) -> Result<(serde_json::Value, Vec<String>)> {
    if code.trim_start().starts_with("```") {
        return Err(Error::msg(NO_TYPESCRIPT));
    }
    // The instance ends with the call, so freeing each object would be wasted time.
    let runtime = ManuallyDrop::new(Runtime::new()?);
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |ctx, promise, reason, is_handled| {
            let tracker = ctx.globals().get::<_, Function>("onRejection");
            let _ = tracker.and_then(|it| it.call::<_, ()>((promise, reason, is_handled)));
        },
    )));
    let ended = Context::full(&runtime)?
        .with(|ctx| (evaluate(&ctx, code).catch(&ctx)).map_err(|error| explain(&error, code)));
    let logs = LOG.take().into_lines();
    match ended {
        Ok(json)
            if json == "null"
                && logs.is_empty()
                && !HAS_CALLED.get()
                && begins_with_function(code) =>
        {
            Err(Error::msg(NEVER_CALLED))
        }
        Ok(json) => Ok((serde_json::from_str(&json)?, logs)),
        Err(problem) if logs.is_empty() => Err(Error::msg(problem)),
        Err(problem) => {
            let logs = logs.join("\n");
            let start = logs.ceil_char_boundary(logs.len().saturating_sub(QUOTED_LOG_BYTES));
            Err(Error::msg(format!(
                "{problem}\nThe log ended with:\n{}",
                &logs[start..]
            )))
        }
    }
}

fn begins_with_function(code: &str) -> bool {
    let mut lines = code.lines().map(str::trim_start);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with("//"));
    first.is_some_and(|line| {
        ["async ", "async(", "function", "() =>"]
            .iter()
            .any(|it| line.starts_with(it))
    })
}

/// Gives the script's result as JSON.
fn evaluate(ctx: &Ctx<'_>, code: &str) -> rquickjs::Result<String> {
    let mut options = EvalOptions::default();
    options.filename = Some(SCRIPT.into());
    // A model may assign to a name that it has not declared.
    options.strict = false;
    // The code begins on the first line, so that its lines keep their numbers.
    let script: Function =
        ctx.eval_with_options(format!("(async function () {{ {code}\n}})"), options)?;
    let host = Object::new(ctx.clone())?;
    let names = || Vec::from_iter(calls::list_tools().into_iter().map(|tool| tool.name));
    let log = |line: String| LOG.with_borrow_mut(|log| log.add(line));
    let sleep = |milliseconds: f64| std::thread::sleep(Duration::from_millis(milliseconds as u64));
    host.set("callAll", Function::new(ctx.clone(), call_all)?)?;
    host.set("toolNames", Function::new(ctx.clone(), names)?)?;
    host.set("log", Function::new(ctx.clone(), log)?)?;
    host.set("sleep", Function::new(ctx.clone(), sleep)?)?;
    host.set("runJobs", Function::new(ctx.clone(), run_jobs)?)?;
    let (globals, _) =
        Module::declare(ctx.clone(), "globals", include_str!("globals.js"))?.eval()?;
    globals.get::<_, Function>("run")?.call((host, script))
}

/// Runs all that waits on settled promises, which rquickjs does while it waits for one that nothing settles.
fn run_jobs(ctx: Ctx<'_>) -> rquickjs::Result<()> {
    match ctx.promise()?.0.finish::<()>() {
        Err(rquickjs::Error::WouldBlock) => Ok(()),
        failed => failed,
    }
}

/// How a call has ended: `text`, `json` or the kind of its failure, then the result or the message, and a hint.
type Ended = List<(String, String, Option<String>)>;

fn call_all(calls: Vec<List<(String, String)>>) -> Vec<Ended> {
    HAS_CALLED.set(true);
    let calls =
        Vec::from_iter((calls.into_iter()).map(|List((tool, arguments))| Call { tool, arguments }));
    let ended = calls::call_all(&calls)
        .into_iter()
        .map(|ended| match ended {
            Ok(Answer::Text(text)) => ("text".into(), text, None),
            Ok(Answer::Json(json)) => ("json".into(), json, None),
            Err(failure) => (failure.kind, failure.message, failure.hint),
        });
    ended.map(List).collect()
}

/// What was thrown, with the script's own line.
fn explain(error: &CaughtError<'_>, code: &str) -> String {
    let exception = match error {
        CaughtError::Exception(exception) => exception,
        CaughtError::Value(value) => {
            let json = value.ctx().json_stringify(value).ok().flatten();
            let shown = json.and_then(|json| json.to_string().ok());
            return format!("the script threw {}", shown.as_deref().unwrap_or("a value"));
        }
        CaughtError::Error(error) => return error.to_string(),
    };
    let field = |name| {
        (exception
            .get::<_, Option<Coerced<String>>>(name)
            .ok()
            .flatten())
        .map(|it| it.0)
    };
    let (name, message) = (
        field("name").unwrap_or_default(),
        field("message").unwrap_or_default(),
    );
    let mut text = match field("tool").zip(field("kind")) {
        Some((tool, kind)) => format!("{tool}: {kind}: {message}"),
        None => format!("{name}: {message}"),
    };
    let mut line = "";
    if let Some(number) = field("stack").as_deref().and_then(line_in) {
        // An unclosed bracket is found only after the last line, in what surrounds the code.
        let last = code.lines().count().max(1);
        if number > last && name == "SyntaxError" {
            return format!("line {last}: SyntaxError: the code ends while a bracket is open");
        }
        let number = number.clamp(1, last);
        line = code.lines().nth(number - 1).unwrap_or_default().trim();
        text = format!("line {number}: {text}\n  {line:.200}");
    }
    text.extend(advice(&name, &message, line).map(|advice| format!("\n{advice}")));
    text
}

fn line_in(stack: &str) -> Option<usize> {
    let (_, place) = stack.split_once(&format!("{SCRIPT}:"))?;
    place.split([':', ')', '\n']).next()?.parse().ok()
}

/// What a model that has made a usual mistake should do.
fn advice(name: &str, message: &str, line: &str) -> Option<&'static str> {
    match (name, message.strip_suffix(" is not defined")) {
        ("SyntaxError", _) if !message.contains("JSON") => Some(NO_TYPESCRIPT),
        // `new Set<string>(items)` parses, as two comparisons.
        (_, Some("string" | "number" | "boolean" | "any" | "unknown")) => Some(NO_TYPESCRIPT),
        (_, Some("require" | "process" | "fetch" | "fs" | "Deno")) => Some(NO_MODULES),
        (_, Some(name)) if calls::list_tools().iter().any(|tool| tool.name == name) => {
            Some(HOW_TO_CALL)
        }
        _ if message == "not a function" && line.contains("tools.") => Some(HOW_TO_CALL),
        _ if message.starts_with("could not load module") => Some(NO_MODULES),
        _ => None,
    }
}
