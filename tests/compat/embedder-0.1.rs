//! A program that names every public item of the toolcell 0.1 library. Never edit it to make it build.

use std::collections::VecDeque;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolcell::agent::{
    Agent, Conversation, Event, Finish, Message, Model, ModelClient, ModelEvent, ModelStream, Part, Reasoning, Role,
    Stop, ToolRequest, ToolResult, Usage,
};
use toolcell::{
    Adapted, Approval, ApprovalRequest, AuditRecord, Builder, Call, CallEvent, CancellationToken, Capability, Cause,
    Change, ChangeKind, Content, Denial, Dialect, EmbeddedResource, Error, ErrorKind, LoadEvent, LogLevel, Outcome,
    Output, Tool, ToolError, Toolbox, Toolcell, Withheld,
};

/// What the program needs from whoever runs it.
pub struct Setting {
    /// An empty directory, for the project.
    pub root: PathBuf,
    pub home: PathBuf,
    /// The toolcell binary.
    pub compiler: PathBuf,
    /// `sampler-1.0.0.wasm`
    pub sampler: Vec<u8>,
    /// A Chat Completions server that answers `Hello.` once.
    pub model_url: String,
}

pub async fn main(setting: Setting) -> Result<(), Box<dyn std::error::Error>> {
    traits();
    values()?;
    let tools = load_and_call(&setting).await?;
    find_a_project(&setting).await?;
    dialects(&tools.list().await?)?;
    own_model_and_toolbox(&setting).await?;
    provided_model(&setting, tools).await
}

fn traits() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn comparable<T: Clone + Debug + PartialEq + Send + Sync + Unpin + 'static>() {}
    fn equatable<T: Eq>() {}
    fn copied<T: Copy + Eq>() {}
    fn hashed<T: Hash>() {}
    fn ordered<T: Ord>() {}
    fn defaulted<T: Default>() {}
    fn written<T: Serialize>() {}
    fn stored<T: Serialize + DeserializeOwned>() {}
    fn shown<T: Display>() {}
    fn debugged<T: Debug>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}

    shared::<(Builder, Toolcell, Call, Agent, ModelClient, CancellationToken)>();
    comparable::<(LoadEvent, ApprovalRequest, Approval, AuditRecord, CallEvent, LogLevel, Change, ChangeKind)>();
    comparable::<(Error, ErrorKind, ToolError, Outcome, Output, Content, EmbeddedResource, Denial, Capability, Cause)>();
    comparable::<(Tool, Dialect, Adapted, Withheld, Conversation, Event, Stop, Role, Message, Part)>();
    comparable::<(ToolRequest, ToolResult, Reasoning, ModelEvent, Finish, Usage)>();
    equatable::<(LoadEvent, Change, Error, ToolError, Content, EmbeddedResource, Denial, Withheld)>();
    copied::<(Approval, LogLevel, ChangeKind, ErrorKind, Capability, Cause, Dialect, Stop, Role, Usage)>();
    hashed::<(ErrorKind, Capability, Cause, Dialect)>();
    ordered::<(LogLevel, Capability)>();
    defaulted::<(Builder, ApprovalRequest, AuditRecord, EmbeddedResource, Usage)>();
    written::<(ApprovalRequest, CallEvent, LogLevel, Change, ChangeKind, Outcome, Event, Stop, Usage)>();
    stored::<(AuditRecord, ErrorKind, ToolError, Content, EmbeddedResource, Denial, Capability, Cause, Tool)>();
    stored::<(Conversation, Role, Message, Part, ToolRequest, ToolResult, Reasoning)>();
    let _ = [shown::<LogLevel>, shown::<Change>, shown::<ErrorKind>, shown::<Denial>, shown::<Capability>, shown::<Cause>];
    let _ = [debugged::<ModelClient>, error::<Error>, error::<ToolError>];
}

fn values() -> Result<(), Box<dyn std::error::Error>> {
    use {Capability as C, ErrorKind as K};
    assert_eq!(
        json!([K::UnknownTool, K::InvalidArguments, K::Denied, K::Timeout, K::Limit, K::Crashed, K::Failed, K::Conflict, K::Overloaded, K::Cancelled, K::Uncertain]),
        json!(["unknown-tool", "invalid-arguments", "denied", "timeout", "limit", "crashed", "failed", "conflict", "overloaded", "cancelled", "uncertain"])
    );
    assert_eq!(
        json!([C::Read, C::Write, C::Http, C::Socket, C::Env, C::Secret, C::State, C::Approval]),
        json!(["read", "write", "http", "socket", "env", "secret", "state", "approval"])
    );
    assert_eq!(
        json!([Cause::NotGranted, Cause::NotDeclared, Cause::Narrowed, Cause::DenyRule, Cause::Protected, Cause::Untrusted]),
        json!(["not-granted", "not-declared", "narrowed", "deny-rule", "protected", "untrusted"])
    );
    assert_eq!(
        json!([ChangeKind::Create, ChangeKind::Modify, ChangeKind::Delete, ChangeKind::Move, ChangeKind::Touch, ChangeKind::State]),
        json!(["create", "modify", "delete", "move", "touch", "state"])
    );
    assert_eq!(json!([LogLevel::Debug, LogLevel::Info, LogLevel::Warn, LogLevel::Error]), json!(["debug", "info", "warn", "error"]));
    assert_eq!(
        json!([Stop::Answered, Stop::MaxTurns, Stop::MaxTokens, Stop::NoAnswer, Stop::Cancelled]),
        json!(["answered", "max-turns", "max-tokens", "no-answer", "cancelled"])
    );

    let error = Error::new("inner").context("outer");
    assert_eq!(error, Error::new("inner").context("outer"));
    let ToolError { kind, message, hint, .. } = ToolError::from(error).with_hint("a hint");
    assert_eq!((kind, message, hint), (K::Failed, String::from("outer: inner"), Some(String::from("a hint"))));
    assert_eq!(ToolError::failed("no"), ToolError::new(K::Failed, "no"));
    assert!(Outcome::new(Err(ToolError::failed("no luck"))).error_text().unwrap().contains("no luck"));

    let Denial { capability, resource, cause, fix, .. } = Denial::new(C::Read, "a", Cause::Protected);
    assert_eq!((capability, resource, cause, fix), (C::Read, String::from("a"), Cause::Protected, None::<String>));
    let Change { kind, path, from, directory, diff, digest, .. } = Change::new(ChangeKind::Create, "a");
    assert_eq!((kind, path, directory), (ChangeKind::Create, String::from("a"), false));
    assert_eq!([from, diff, digest], [None::<String>, None, None]);

    let mut resource = EmbeddedResource::default();
    resource.uri = String::from("note:a");
    resource.mime_type = Some(String::from("text/plain"));
    resource.text = Some(String::from("a"));
    resource.blob = None::<String>;
    let parts = [
        Content::Text { text: String::from("a") },
        Content::Image { data: String::from("AAAA"), mime_type: String::from("image/png") },
        Content::Audio { data: String::from("AAAA"), mime_type: String::from("audio/wav") },
        Content::Resource { resource },
    ];
    assert_eq!(json!(parts)[3], json!({"type": "resource", "resource": {"uri": "note:a", "mimeType": "text/plain", "text": "a"}}));

    let _ = [
        LoadEvent::Downloading { source: String::new(), received: 0u64, total: None::<u64> },
        LoadEvent::Downloaded { source: String::new() },
        LoadEvent::Compiling { plugin: String::new() },
        LoadEvent::Compiled { plugin: String::new() },
    ];
    let _ = CallEvent::Printed(String::new());
    Ok(())
}

/// A list, and a callback that adds to it.
fn collector<T: Send + 'static>() -> (Arc<Mutex<Vec<T>>>, impl Fn(T) + Send + Sync + 'static) {
    let list = Arc::new(Mutex::new(Vec::new()));
    (list.clone(), move |item| list.lock().unwrap().push(item))
}

async fn load_and_call(setting: &Setting) -> Result<Toolcell, Box<dyn std::error::Error>> {
    let ceiling = setting.root.join("ceiling.toml");
    std::fs::write(&ceiling, "read = ['/']\nwrite = ['/']\nstate = true")?;
    std::fs::write(setting.root.join("a.txt"), "text")?;
    let config = "version = 1\n[plugins.sampler]\nsource = 'mine'\nread = ['a.txt']\nwrite = ['b.txt']\nstate = true\ntools.paint.ask = true";
    let (audited, audit) = collector::<AuditRecord>();
    let builder: Builder = Toolcell::builder()
        .config(&setting.root, config)
        .plugin_bytes("mine", setting.sampler.clone())
        .native(Tool::new("same", "Give it back.", json!({"type": "object"})), |arguments: Value| async move { Ok(Output::Json(arguments)) })
        .trust(true)
        .locked(false)
        .ceiling(ceiling)
        .compiler(&setting.compiler)
        .home(&setting.home)
        .on_load(|_: LoadEvent| ())
        .on_audit(move |record: &AuditRecord| audit(record.clone()));
    let tools: Toolcell = builder.load().await?;
    assert_eq!(tools.warnings(), Vec::<String>::new());

    let listed: Arc<[Tool]> = tools.list().await?;
    let show = listed.iter().find(|tool| tool.name == "show").unwrap().clone();
    let Tool { name, description, input_schema, output_schema, plugin, read_only, open_world, .. } = show;
    let _: (String, Value, Option<Value>) = (name, input_schema, output_schema);
    assert_eq!((description.as_str(), plugin.as_deref(), read_only, open_world), ("Show the state.", Some("sampler"), true, false));

    let mut call = Call::new("same", json!({"a": 1})).cancel_on(CancellationToken::new());
    call.client = Some(String::from("me"));
    call.idempotency_key = Some(String::from("one"));
    let Call { tool, arguments, cancel, observer, approver, dry_run, .. } = call.clone();
    let _: (String, Value, Option<CancellationToken>, bool) = (tool, arguments, cancel, dry_run);
    let _: Option<Arc<dyn Fn(CallEvent) + Send + Sync>> = observer;
    assert!(approver.is_none());
    assert_eq!(tools.call(call).await.result?, Output::Json(json!({"a": 1})));
    let AuditRecord {
        version, time, tool, client, plugin, digest, ok, error, duration_ms, read, written, requests, state_changed,
        discarded, denials, dropped, arguments, ..
    } = audited.lock().unwrap()[0].clone();
    let _: (u32, String, [Option<String>; 2], f64, [Vec<String>; 3]) = (version, time, [plugin, digest], duration_ms, [read, written, requests]);
    let _: ([bool; 2], Vec<Denial>, u64, Option<Value>) = ([state_changed, discarded], denials, dropped, arguments);
    assert_eq!((tool.as_str(), client.as_deref(), ok, error), ("same", Some("me"), true, None::<ErrorKind>));

    let join = |from: &str| Call::new("join", json!({"from": [from], "to": "b.txt"}));
    let Outcome { result, denials, changes, dry_run, duration, .. } = tools.call(join("a.txt").dry_run()).await;
    let _: (Output, Vec<Denial>, Duration) = (result?, denials, duration);
    assert_eq!((changes[0].kind, dry_run, setting.root.join("b.txt").exists()), (ChangeKind::Create, true, false));
    let mut outside = join("a.txt");
    outside.arguments["to"] = json!("c.txt");
    let denied = tools.call(outside).await;
    assert_eq!((denied.result.unwrap_err().kind, denied.denials[0].cause), (ErrorKind::Denied, Cause::NotGranted));

    let Output::Content(parts) = tools.call(Call::new("draw", json!({}))).await.result? else { panic!("not content") };
    assert_eq!(parts[0], Content::Text { text: "a dot".into() });

    let (events, observe) = collector::<CallEvent>();
    tools.call(Call::new("work", json!({})).observe(observe)).await.result?;
    let events = events.lock().unwrap().clone();
    let [CallEvent::Progress { done, total, message, .. }, CallEvent::Log { level, message: line, .. }, ..] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(CallEvent::progress(*done, *total, message.clone()), CallEvent::progress(1.0, Some(2.0), Some("halfway there".into())));
    assert_eq!(CallEvent::log(*level, line), CallEvent::log(LogLevel::Warn, "step 1 was slow"));

    for (answer, failure) in [
        (Approval::Refused, Some(ErrorKind::Denied)),
        (Approval::Deferred, Some(ErrorKind::Cancelled)),
        (Approval::Unavailable, Some(ErrorKind::Denied)),
        (Approval::Granted, None),
    ] {
        let call = Call::new("paint", json!({"color": "red"})).approve_with(move |request: ApprovalRequest| async move {
            assert!(request.text().contains("paint"));
            let ApprovalRequest { tool, plugin, digest, arguments, authority, changes, .. } = request;
            let _: ([String; 3], Vec<String>, Vec<Change>) = ([tool, plugin, digest], authority, changes);
            assert_eq!(arguments, json!({"color": "red"}));
            answer
        });
        assert_eq!(tools.call(call).await.result.err().map(|error| error.kind), failure);
    }
    Ok(tools)
}

async fn find_a_project(setting: &Setting) -> Result<(), Box<dyn std::error::Error>> {
    let (root, builder) = (setting.root.join("found"), Builder::default().home(&setting.home));
    std::fs::create_dir_all(root.join("below"))?;
    std::fs::write(root.join("sampler.wasm"), &setting.sampler)?;
    std::fs::write(root.join("toolcell.toml"), "version = 1\n[plugins.s]\nsource = 'sampler.wasm'\nonly = ['parse']")?;
    for builder in [builder.clone().project(root.join("below")), builder.project_root(&root)] {
        let tools = builder.load().await?;
        assert_eq!(tools.call(Call::new("parse", json!({"text": "7"}))).await.result?, Output::Json(json!(7)));
    }
    Ok(())
}

fn dialects(tools: &[Tool]) -> Result<(), Error> {
    let parse = tools.iter().find(|tool| tool.name == "parse").unwrap();
    for dialect in [
        Dialect::Mcp, Dialect::Anthropic, Dialect::AnthropicStrict, Dialect::OpenAi, Dialect::OpenAiStrict,
        Dialect::OpenAiResponses, Dialect::OpenAiResponsesStrict, Dialect::Gemini,
    ] {
        let Adapted { tools, withheld, .. } = dialect.adapt(std::slice::from_ref(parse))?;
        let reasons: Vec<(String, String)> = withheld.into_iter().map(|Withheld { name, reason, .. }| (name, reason)).collect();
        assert_eq!((Vec::<Value>::len(&tools), reasons), (1, vec![]));
        assert_eq!(dialect.restore(parse, json!({"text": "7"})), json!({"text": "7"}));
    }
    Ok(())
}

struct OwnToolbox;

#[async_trait::async_trait]
impl Toolbox for OwnToolbox {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        Ok(Arc::from([Tool::new("ping", "Answer.", json!({"type": "object"}))]))
    }

    async fn call(&self, call: Call) -> Outcome {
        if let Some(observer) = &call.observer {
            observer(CallEvent::log(LogLevel::Info, "pinged"));
        }
        assert_eq!(call.approver.unwrap()(ApprovalRequest::default()).await, Approval::Granted);
        Outcome::new(Ok(Output::Json(json!("pong"))))
    }
}

/// A toolbox may also say when its tools change.
struct Restless;

#[async_trait::async_trait]
impl Toolbox for Restless {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        Err(Error::new("not now"))
    }

    async fn call(&self, _: Call) -> Outcome {
        Outcome::new(Err(ToolError::failed("not now")))
    }

    async fn changed(&self) {}
}

struct OwnModel(Mutex<VecDeque<Vec<ModelEvent>>>);

impl Model for OwnModel {
    fn dialect(&self) -> Dialect {
        Dialect::Mcp
    }

    fn stream<'a>(&'a self, system: Option<&'a str>, _: &'a [Message], tools: &'a [Tool]) -> ModelStream<'a> {
        assert_eq!((system, tools.len()), (Some("Be brief."), 1));
        let events = self.0.lock().unwrap().pop_front().unwrap();
        Box::pin(futures_util::stream::iter(events.into_iter().map(Ok::<ModelEvent, Error>)))
    }
}

async fn own_model_and_toolbox(setting: &Setting) -> Result<(), Box<dyn std::error::Error>> {
    Restless.changed().await;
    let request = ToolRequest::new("1", "ping", json!({}));
    assert_eq!(ToolRequest::from_json("1", "ping", "{}"), request);
    let ToolRequest { id, name, arguments, problem, .. } = request.clone().unusable("broken");
    let _: (String, String, Value) = (id, name, arguments);
    assert_eq!(problem.as_deref(), Some("broken"));
    let thought = Reasoning::new("mine", "Hm.", json!(null));
    let Reasoning { provider, text, data, .. } = thought.clone();
    assert_eq!((provider.as_str(), text.as_str(), data), ("mine", "Hm.", Value::Null));
    let _ = [Finish::Truncated, Finish::Stopped(String::new())];
    let _ = Part::Image { data: String::new(), mime_type: String::new() };

    let model = OwnModel(Mutex::new(VecDeque::from([
        vec![
            ModelEvent::Notice("waiting".into()),
            ModelEvent::Part(Part::Reasoning(thought)),
            ModelEvent::Part(Part::ToolRequest(request.clone())),
            ModelEvent::Usage(Usage::new(3, 4)),
            ModelEvent::Finish(Finish::Complete),
        ],
        vec![ModelEvent::Text("Done.".into()), ModelEvent::Part(Part::text("Done.")), ModelEvent::Finish(Finish::Complete)],
    ])));
    let mut conversation = Conversation::new(Some("Be brief.".into()), &OwnToolbox.list().await?);
    conversation.push(Message::new(Role::User, vec![Part::Text { text: "Hi.".into() }]));
    conversation.push(Message::new(Role::Assistant, vec![Part::text("Hello.")]));
    conversation.say("Ping.");
    let ((events, report), session) = (collector::<Event>(), setting.root.join("session.json"));
    let agent = Agent::new(Arc::new(model), Arc::new(OwnToolbox))
        .max_turns(2)
        .max_result_bytes(1000)
        .recover_text_calls(false)
        .save_to(&session)
        .on_event(report)
        .approve_with(|_: ApprovalRequest| async { Approval::Granted });
    assert_eq!(agent.run(&mut conversation, &CancellationToken::new()).await?, Stop::Answered);

    let mut lines: Vec<String> = Vec::new();
    for event in events.lock().unwrap().drain(..) {
        lines.push(match event {
            Event::Text { text, .. } => text,
            Event::ToolStart { id, name, arguments, .. } => format!("start {id} {name} {arguments}"),
            Event::ToolReport { id, name, report, .. } => format!("report {id} {name} {}", json!(report)["log"]["message"]),
            Event::ToolEnd { id, name, outcome, duration, .. } => {
                let _: Duration = duration;
                format!("end {id} {name} {:?}", outcome.error_text())
            }
            Event::Usage(Usage { input_tokens, output_tokens, .. }) => format!("used {}", u64::pow(input_tokens, 2) + output_tokens),
            Event::Notice { message, .. } | Event::Error { message, .. } => message,
            Event::Done { stop, .. } => format!("{stop:?}"),
            _ => continue,
        });
    }
    for line in ["waiting", "used 13", "start 1 ping {}", "report 1 ping \"pinged\"", "end 1 ping None", "Done.", "Answered"] {
        assert!(lines.iter().any(|seen| seen == line), "{line} is not in {lines:?}");
    }

    assert_eq!((conversation.system(), conversation.tools().len()), (Some("Be brief."), 1));
    let [.., asked, Message { role, parts, .. }, answer] = conversation.messages() else { panic!("too few messages") };
    assert_eq!((asked.requests().collect::<Vec<_>>(), *role, answer.text()), (vec![&request], Role::User, "Done.".into()));
    let expected = ToolResult::new(&request, vec![Content::Text { text: "pong".into() }], false);
    assert_eq!(parts, &[Part::ToolResult(expected.clone())]);
    let ToolResult { id, name, content, is_error, .. } = expected;
    let _: (String, String, Vec<Content>, bool) = (id, name, content, is_error);

    assert_eq!(Conversation::load(&session)?.as_ref(), Some(&conversation));
    conversation.save(setting.root.join("copy.json"))?;
    assert_eq!(Conversation::load(setting.root.join("copy.json"))?, Some(conversation));
    Ok(())
}

async fn provided_model(setting: &Setting, tools: Toolcell) -> Result<(), Box<dyn std::error::Error>> {
    let model = ModelClient::new("openai-chat/frozen")?
        .base_url(&setting.model_url)?
        .api_key("made-up")
        .max_tokens(100u32)
        .idle_timeout(Duration::from_secs(90));
    model.check()?;
    assert_eq!(model.dialect(), Dialect::OpenAi);
    let mut conversation = Conversation::new(None, &tools.list().await?);
    conversation.say("Hi.");
    let stop = Agent::new(Arc::new(model), Arc::new(tools)).run(&mut conversation, &CancellationToken::new()).await?;
    assert_eq!((stop, conversation.messages()[1].text()), (Stop::Answered, "Hello.".into()));
    Ok(())
}
