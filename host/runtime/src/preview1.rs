//! Turns a WASI preview 1 command into a component, so that it uses the same bindings as any other guest.
//!
//! The Bytecode Alliance's adapter does that, but has two faults, which a rewrite of the module gets round:
//!
//! - It turns every exit status but 0 into 1. So `proc_exit` is imported from the host instead.
//! - It keeps its data in pages that it adds to the module's memory, and Go's heap runs over those. So the memory is
//!   grown to the call's limit at the start, the adapter's pages come after that, and `memory.size` and `memory.grow`
//!   only count. Pages that are never touched cost nothing.
//!
//! The sandbox does not rest on any of this: what comes out is validated and confined like any component.

use std::borrow::Cow;
use std::convert::Infallible;

use toolcell_core::{Error, text};
use toolcell_schema::module::{self, Outline, WASI};
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER as ADAPTER;
use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, EntityType, Function, FunctionSection, GlobalSection,
    GlobalType, ImportSection, Instruction, MemoryType, Module, SectionId, StartSection,
    TypeSection, ValType,
};
use wasmparser::{Operator, Parser};
use wasmtime::component::Linker;
use wasmtime_wasi::I32Exit;
use wit_component::{ComponentEncoder, StringEncoding};

use crate::sandbox::Sandbox;

/// Part of the name of cached code. Raise the number whenever the rewrite would come out differently.
pub const VERSION: (u32, &[u8]) = (1, ADAPTER);

const HOST: &str = "toolcell:command/host";
const HOST_WIT: &str = "package toolcell:command;
    interface host {
        exit: func(status: s32);
        spare-pages: func(wanted: u32) -> u32;
    }
    world command { import host; }";
const PAGE_BYTES: u64 = 64 << 10;
const MAX_PAGES: u64 = 1 << 16;
/// The adapter's stack and data, and one more for tables that grow.
const RESERVED_PAGES: u64 = 3;

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    let mut host = linker.instance(HOST)?;
    host.func_wrap("exit", |_, (status,): (i32,)| -> wasmtime::Result<()> {
        Err(I32Exit(status).into())
    })?;
    host.func_wrap("spare-pages", |store, (wanted,): (u32,)| {
        let spare = (store.data().memory.left() / PAGE_BYTES).saturating_sub(RESERVED_PAGES);
        Ok((spare.min(wanted.into()) as u32,))
    })
}

/// `bytes` themselves, unless they are a core module.
pub fn as_component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if !Parser::is_core_wasm(bytes) {
        return Ok(bytes.into());
    }
    let adapted = adapt(bytes, module::command(bytes)?);
    adapted.map(Cow::Owned).map_err(|said| {
        let said = format!("{said:#}");
        let said = text::shorten(&said, 500);
        Error::new(format!("it is not a valid WASI command: {said}"))
    })
}

fn adapt(bytes: &[u8], outline: Outline<'_>) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut rewritten = Module::new();
    Rewriter::new(outline).parse_core_module(&mut rewritten, Parser::new(0), bytes)?;
    let mut rewritten = rewritten.finish();

    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("command.wit", HOST_WIT)?;
    let world = resolve.select_world(&[package], None)?;
    wit_component::embed_component_metadata(&mut rewritten, &resolve, world, StringEncoding::UTF8)?;
    let encoder = ComponentEncoder::default().module(&rewritten);
    let encoded = encoder.and_then(|encoder| encoder.adapter(WASI, ADAPTER)?.encode());
    Ok(encoded.map_err(|error| format!("{error:#}"))?)
}

type Rewritten<T = ()> = Result<T, reencode::Error<Infallible>>;

/// Adds one import, two globals and two functions, each after the module's own.
struct Rewriter<'a> {
    outline: Outline<'a>,
    /// The index of the type `(i32) -> i32`. The next is `() -> ()`.
    first_type: u32,
    /// The index of the function that stands for `memory.grow`. The next is the new start function.
    grow: u32,
    /// The index of the global that has the size which the module sees. The next has the most that it can reach.
    size: u32,
}

impl<'a> Rewriter<'a> {
    fn new(outline: Outline<'a>) -> Self {
        Self {
            outline,
            first_type: 0,
            grow: 0,
            size: 0,
        }
    }

    /// The index of the imported `spare-pages`. A command imports only functions.
    fn spare_pages(&self) -> u32 {
        self.outline.imports.len() as u32
    }

    fn add_import(&self, imports: &mut ImportSection) {
        imports.import(HOST, "spare-pages", EntityType::Function(self.first_type));
    }

    fn add_globals(&mut self, globals: &mut GlobalSection) {
        self.size = globals.len();
        let counter = GlobalType {
            val_type: ValType::I32,
            mutable: true,
            shared: false,
        };
        let initial = ConstExpr::i32_const(self.outline.memories[0].initial as i32);
        globals.global(counter, &initial).global(counter, &initial);
    }

    fn grow_function(&self) -> Function {
        let (size, most) = (self.size, self.size + 1);
        let mut function = Function::new([]);
        let code = &mut function.instructions();
        // if pages > most - size: fail with a real `memory.grow`, so that the host knows why the call may end
        code.local_get(0).global_get(most).global_get(size);
        code.i32_sub().i32_gt_u().if_(BlockType::Empty);
        code.i32_const(MAX_PAGES as i32 + 1).memory_grow(0);
        code.return_().end();
        // before = size; size += pages; return before
        code.global_get(size).global_get(size).local_get(0);
        code.i32_add().global_set(size).end();
        function
    }

    fn start_function(&mut self) -> Rewritten<Function> {
        let memory = self.outline.memories[0];
        let most = (memory.maximum.unwrap_or(MAX_PAGES)).min(MAX_PAGES - RESERVED_PAGES);
        let mut function = Function::new([]);
        let code = &mut function.instructions();
        // memory.grow(spare-pages(wanted)); most = memory.size
        code.i32_const(most.saturating_sub(memory.initial) as i32);
        code.call(self.spare_pages()).memory_grow(0).drop();
        code.memory_size(0).global_set(self.size + 1);
        if let Some(own) = self.outline.start {
            code.call(self.function_index(own)?);
        }
        code.end();
        Ok(function)
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Infallible;

    /// The new import comes before every function that the module defines.
    fn function_index(&mut self, index: u32) -> Rewritten<u32> {
        Ok(index.saturating_add((index >= self.spare_pages()).into()))
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Rewritten<Instruction<'a>> {
        match operator {
            Operator::MemorySize { mem: 0 } => Ok(Instruction::GlobalGet(self.size)),
            Operator::MemoryGrow { mem: 0 } => Ok(Instruction::Call(self.grow)),
            other => utils::instruction(self, other),
        }
    }

    fn memory_type(&mut self, memory: wasmparser::MemoryType) -> Rewritten<MemoryType> {
        Ok(MemoryType {
            maximum: None,
            ..memory.into()
        })
    }

    fn start_section(&mut self, _: u32) -> Rewritten<u32> {
        Ok(self.grow + 1)
    }

    fn parse_type_section(
        &mut self,
        types: &mut TypeSection,
        section: wasmparser::TypeSectionReader<'_>,
    ) -> Rewritten {
        utils::parse_type_section(self, types, section)?;
        self.first_type = types.len();
        types.ty().function([ValType::I32], [ValType::I32]);
        types.ty().function([], []);
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        _: wasmparser::ImportSectionReader<'_>,
    ) -> Rewritten {
        for (from, name, ty) in self.outline.imports.clone() {
            let is_exit = name == "proc_exit";
            let (from, name) = if is_exit {
                (HOST, "exit")
            } else {
                (from, name)
            };
            imports.import(from, name, self.entity_type(ty)?);
        }
        self.add_import(imports);
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        section: wasmparser::FunctionSectionReader<'_>,
    ) -> Rewritten {
        utils::parse_function_section(self, functions, section)?;
        self.grow = self.spare_pages() + 1 + functions.len();
        functions.function(self.first_type);
        functions.function(self.first_type + 1);
        Ok(())
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        section: wasmparser::GlobalSectionReader<'_>,
    ) -> Rewritten {
        utils::parse_global_section(self, globals, section)?;
        self.add_globals(globals);
        Ok(())
    }

    fn parse_code_section(
        &mut self,
        code: &mut CodeSection,
        section: wasmparser::CodeSectionReader<'_>,
    ) -> Rewritten {
        utils::parse_code_section(self, code, section)?;
        code.function(&self.grow_function());
        code.function(&self.start_function()?);
        Ok(())
    }

    /// Names and debugging data no longer fit the code, and the encoder would take other sections as orders.
    fn parse_custom_section(
        &mut self,
        _: &mut Module,
        _: wasmparser::CustomSectionReader<'_>,
    ) -> Rewritten {
        Ok(())
    }

    /// Writes the sections that the module lacks, each where it would have been.
    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        after: Option<SectionId>,
        before: Option<SectionId>,
    ) -> Rewritten {
        let is_skipped = |id| after < Some(id) && before.is_none_or(|next| next > id);
        if is_skipped(SectionId::Import) {
            let mut imports = ImportSection::new();
            self.add_import(&mut imports);
            module.section(&imports);
        }
        if is_skipped(SectionId::Global) {
            let mut globals = GlobalSection::new();
            self.add_globals(&mut globals);
            module.section(&globals);
        }
        if is_skipped(SectionId::Start) {
            let function_index = self.grow + 1;
            module.section(&StartSection { function_index });
        }
        Ok(())
    }
}
