//! `wasi:sockets`. A guest may import it, but wasmtime refuses every socket and lookup. This
//! binding notes each attempt as a denial.

use toolcell_core::{Capability, Cause, Denial};
use wasmtime::component::Linker;
use wasmtime_wasi::p2::bindings::sockets::{ip_name_lookup, tcp_create_socket, udp_create_socket};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsCtxView, WasiSocketsView};

use crate::sandbox::Sandbox;

fn recorded<'a>(sandbox: &'a mut Sandbox, what: &str) -> WasiSocketsCtxView<'a> {
    sandbox
        .broker
        .ledger()
        .deny(Denial::new(Capability::Socket, what, Cause::NotGranted));
    sandbox.sockets()
}

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    tcp_create_socket::add_to_linker::<_, WasiSockets>(linker, |sandbox| recorded(sandbox, "tcp"))?;
    udp_create_socket::add_to_linker::<_, WasiSockets>(linker, |sandbox| recorded(sandbox, "udp"))?;
    ip_name_lookup::add_to_linker::<_, WasiSockets>(linker, |sandbox| recorded(sandbox, "lookup"))
}
