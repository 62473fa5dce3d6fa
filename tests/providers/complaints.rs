//! A refusal's kind says whether the context was full or an image was refused.

use futures_util::StreamExt;
use serde_json::json;
use toolcell::ProblemKind;
use toolcell::agent::{Message, Model, ModelClient, Part, Role};

use super::*;

async fn kind_of(wire: Wire, reply: Reply) -> (ProblemKind, usize) {
    let provider = Provider::start(wire, vec![reply.header("retry-after-ms", "1"); 5]);
    let client = ModelClient::new(&format!("{}/model", wire.provider())).unwrap();
    let client = client.base_url(&provider.url()).unwrap().api_key("");
    let messages = [Message::new(Role::User, vec![Part::text("Go on.")])];
    let mut events: Vec<_> = client.stream(None, &messages, &[]).collect().await;
    let kind = events.pop().unwrap().unwrap_err().kind();
    (kind, provider.requests().len())
}

#[tokio::test]
async fn each_form_is_known_as_a_status_in_a_stream_and_behind_a_gateway() {
    use ProblemKind::{ContextFull, ImageRefused};
    let says = |message: &str| json!({"message": message});
    let coded = |code: &str| json!({"message": "No.", "code": code});
    for (wire, status, error, kind) in [
        (
            Wire::Anthropic,
            400,
            says("prompt is too long: 9 tokens > 8"),
            ContextFull,
        ),
        (
            Wire::Responses,
            400,
            coded("context_length_exceeded"),
            ContextFull,
        ),
        (
            Wire::Gemini,
            400,
            says("The input token count (9) exceeds 8"),
            ContextFull,
        ),
        (
            Wire::Chat,
            500,
            says("Context size has been exceeded."),
            ContextFull,
        ),
        (
            Wire::Anthropic,
            400,
            says("Could not process image"),
            ImageRefused,
        ),
        (
            Wire::Anthropic,
            400,
            says("max allowed size for many-image requests: 2000 pixels"),
            ImageRefused,
        ),
        (
            Wire::Gemini,
            400,
            says("Unsupported MIME type: image/gif"),
            ImageRefused,
        ),
        (
            Wire::Chat,
            500,
            says("image input is not supported"),
            ImageRefused,
        ),
        (
            Wire::Chat,
            404,
            says("No endpoints found that support image input"),
            ImageRefused,
        ),
        (Wire::Responses, 400, coded("invalid_image"), ImageRefused),
        (
            Wire::Responses,
            400,
            json!({"error": {"code": "invalid_value", "message": "The image data you provided does not represent a valid image."}}),
            ImageRefused,
        ),
        (
            Wire::Responses,
            400,
            coded("image_parse_error"),
            ImageRefused,
        ),
        (
            Wire::Chat,
            400,
            says("Unknown model `image-reader`"),
            ProblemKind::Model,
        ),
    ] {
        let body = json!({"error": error});
        let wrapped = json!({"error": {"message": "Provider returned error", "metadata": {"raw": body.to_string()}}});
        for reply in [
            Reply::status(status, &body),
            Reply::status(status, &wrapped),
            Reply::events([body.clone()]),
            Reply::events([wrapped.clone()]),
        ] {
            assert_eq!(kind_of(wire, reply).await, (kind, 1), "{error}");
        }
    }
}

#[tokio::test]
async fn a_rate_limit_or_a_reply_that_only_speaks_of_them_is_neither() {
    let limit =
        json!({"error": {"message": "Too many input images for this context window a minute"}});
    let reply = json!({"choices": [{"message": {"content": "Your prompt is too long."}}]});
    for (reply, attempts) in [
        (Reply::status(429, limit), 3),
        (Reply::status(200, reply), 1),
    ] {
        assert_eq!(
            kind_of(Wire::Chat, reply).await,
            (ProblemKind::Model, attempts)
        );
    }
}

#[test]
fn a_gateway_shows_the_cause_that_it_was_given() {
    let wrapped = json!({"error": {"message": "Provider returned error", "metadata": {"raw": "No such region"}}});
    let provider = Provider::start(Wire::Chat, [Reply::status(400, wrapped)]);
    crate::support::assert_contains(
        &error(run(&project(), &provider, &[])),
        &["Provider returned error: No such region"],
    );
}

#[test]
fn usage_counts_cached_tokens_within_the_input() {
    for (wire, written) in Wire::ALL.into_iter().zip([4, 4, 4, 0]) {
        let ran = run(
            &project(),
            &Provider::start(wire, [Reply::text("Done.")]),
            &[],
        )
        .success();
        for (field, tokens) in [
            ("input_tokens", 30),
            ("cache_read_tokens", 20),
            ("cache_write_tokens", written),
        ] {
            assert_eq!(each(&ran, "usage", field), [tokens], "{wire:?} {field}");
        }
    }
}
