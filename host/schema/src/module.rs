//! Tells a WASI preview 1 command from other core modules, and says what those are. It reads no function's body.

use toolcell_core::{Error, text};
use wasmparser::{BinaryReaderError, ExternalKind, MemoryType, Parser, Payload, TypeRef};

use crate::wit::check_header;

/// The module from which a preview 1 command imports everything.
pub const WASI: &str = "wasi_snapshot_preview1";
pub const NO_EXCEPTIONS: &str = "toolcell does not run WebAssembly exceptions, so build it without them: for C++ with \
    -fno-exceptions in place of -fwasm-exceptions, for C without setjmp, and for Rust with panic = \"abort\"";

/// What decides whether a core module can run.
#[derive(Default)]
pub struct Outline<'a> {
    /// The module, name and type of each import.
    pub imports: Vec<(&'a str, &'a str, TypeRef)>,
    pub memories: Vec<MemoryType>,
    /// The function that runs when the module is instantiated, which is not `_start`.
    pub start: Option<u32>,
    exports_start: bool,
    exports_memory: bool,
    has_tags: bool,
}

/// Refuses what is plainly neither a whole component nor a WASI command, and says what it is instead.
pub fn check_plugin(bytes: &[u8]) -> Result<(), Error> {
    if Parser::is_core_wasm(bytes) {
        command(bytes).map(drop)
    } else {
        check_header(bytes)
    }
}

/// The outline of a core module, if that is a WASI command.
pub fn command(bytes: &[u8]) -> Result<Outline<'_>, Error> {
    let outline = Outline::read(bytes).map_err(|error| {
        Error::new(format!(
            "the module is truncated or damaged at byte {}: {}; download or build it again",
            error.offset(),
            text::one_line(&text::shorten(error.message(), 300))
        ))
    })?;
    match outline.obstacle() {
        Some(obstacle) => Err(Error::new(obstacle)),
        None => Ok(outline),
    }
}

impl<'a> Outline<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, BinaryReaderError> {
        let mut outline = Self::default();
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let import = import?;
                        (outline.imports).push((import.module, import.name, import.ty));
                    }
                }
                Payload::MemorySection(section) => {
                    outline.memories = section.into_iter().take(2).collect::<Result<_, _>>()?;
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let export = export?;
                        let export = (export.name, export.kind);
                        outline.exports_start |= export == ("_start", ExternalKind::Func);
                        outline.exports_memory |= export == ("memory", ExternalKind::Memory);
                    }
                }
                Payload::StartSection { func, .. } => outline.start = Some(func),
                Payload::TagSection(_) => outline.has_tags = true,
                _ => {}
            }
        }
        Ok(outline)
    }

    /// Why the module cannot run, if it cannot.
    fn obstacle(&self) -> Option<String> {
        let mut known = (self.imports.iter()).filter_map(|(from, name, _)| made_for(from, name));
        if let Some(known) = known.next() {
            return Some(known.to_owned());
        }
        let is_shared = |ty: &TypeRef| matches!(ty, TypeRef::Memory(memory) if memory.shared);
        if self.imports.iter().any(|(.., ty)| is_shared(ty))
            || self.memories.iter().any(|memory| memory.shared)
        {
            return Some(THREADS.to_owned());
        }
        if self.has_tags {
            return Some(format!("this module uses exceptions; {NO_EXCEPTIONS}"));
        }
        let is_wasi = |from: &str, ty: &TypeRef| from == WASI && matches!(ty, TypeRef::Func(_));
        if let Some((from, name, _)) = self.imports.iter().find(|(from, _, ty)| !is_wasi(from, ty))
        {
            return Some(format!(
                "this core WebAssembly module was made for another host: it imports `{}`, and toolcell gives a module only WASI preview 1; use a build for wasm32-wasip1 that imports nothing else",
                text::one_line(&text::shorten(&format!("{from}.{name}"), 200))
            ));
        }
        if !self.exports_start {
            return Some(LIBRARY.to_owned());
        }
        let has_one_memory = matches!(self.memories[..], [memory] if !memory.memory64);
        (!has_one_memory || !self.exports_memory).then(|| {
            "this module is no usual WASI command, which has one 32-bit memory and exports it as `memory`; build it for wasm32-wasip1".to_owned()
        })
    }
}

const THREADS: &str = "this module uses threads, which toolcell cannot hold to a call's limits; build it for \
    wasm32-wasip1 in place of wasm32-wasip1-threads, and without -pthread";
const LIBRARY: &str = "this is a core WebAssembly module, not a component, and it has no `_start`, so it is a library \
    and no command; build it with `--target wasm32-wasip2`, or wrap it with `wasm-tools component new`";

/// What a module is, if only one other host has this import.
fn made_for(from: &str, name: &str) -> Option<&'static str> {
    let is_emscriptens = ["emscripten_", "_emscripten_", "__syscall_", "_abort_js"]
        .iter()
        .any(|start| name.starts_with(start));
    Some(match from {
        _ if from.starts_with("extism:") || name.starts_with("extism_") => {
            "this is an Extism plugin, which gets its input through Extism's own host functions; build it as a \
             WASI command, or with a toolcell SDK"
        }
        // An optimised build has its imports renamed to a.a, a.b and so on.
        _ if is_emscriptens || from == "a" => {
            "this is an Emscripten build, which needs the JavaScript that came with it; use a build for \
             wasm32-wasip1, such as wasi-sdk makes"
        }
        _ if from == "wbg" || name.starts_with("__wbindgen") || name.starts_with("__wbg_") => {
            "this module was built with wasm-bindgen, and needs the JavaScript that came with it; build it with \
             `--target wasm32-wasip2`"
        }
        "go" | "gojs" => {
            "this is a Go program for browsers, which needs wasm_exec.js; build it with GOOS=wasip1"
        }
        "wasi" if name.replace('_', "-") == "thread-spawn" => THREADS,
        "wasi_unstable" => {
            "this module was built for a draft of WASI from before preview 1; build it again for wasm32-wasip1"
        }
        _ => return None,
    })
}
