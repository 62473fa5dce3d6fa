//! The answer to an HTTP request that is turned away before MCP sees it. Nothing has run for such a
//! request.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::RequestId;
use serde_json::json;

pub struct Refusal {
    pub status: StatusCode,
    /// Names the cause.
    pub message: String,
    /// The request's id, if its body was read and has one.
    pub id: Option<RequestId>,
    /// The `WWW-Authenticate` that tells the client how to get a token which would do.
    pub challenge: Option<HeaderValue>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            id: None,
            challenge: None,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self {
            status,
            message,
            id,
            challenge,
        } = self;
        let body =
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32600, "message": message}});
        let mut response = (
            status,
            [(header::CONTENT_TYPE, "application/json")],
            body.to_string(),
        )
            .into_response();
        if let Some(challenge) = challenge {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, challenge);
        } else if status == StatusCode::TOO_MANY_REQUESTS {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}
