//! Finds what a span needs to know of an MCP request, above all the caller's own span.

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use toolcell_core::trace::{self, McpRequest, Remote, Span};

/// None while traces are off.
pub(crate) fn request(context: &RequestContext<RoleServer>) -> Option<McpRequest> {
    trace::is_on().then(|| McpRequest {
        id: context.id.to_string(),
        protocol_version: context.protocol_version().map(|it| it.to_string()),
        parent: Remote::new(|name| Some(context.meta.get(name)?.as_str()?.to_owned())),
        carrier: carrier(context),
    })
}

/// The span of a request that is no call. That of a call is made by the toolbox, which knows how it has ended.
pub(crate) fn span(method: &'static str, context: &RequestContext<RoleServer>) -> Span {
    request(context).map_or_else(Span::default, |it| Span::of_mcp_request(method, None, &it))
}

#[cfg(feature = "http")]
fn carrier(context: &RequestContext<RoleServer>) -> Option<Remote> {
    let head = context.extensions.get::<axum::http::request::Parts>()?;
    Some(Remote::new(|name| {
        Some(head.headers.get(name)?.to_str().ok()?.to_owned())
    }))
}

#[cfg(not(feature = "http"))]
fn carrier(_: &RequestContext<RoleServer>) -> Option<Remote> {
    None
}
