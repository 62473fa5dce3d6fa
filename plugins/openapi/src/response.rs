//! Turns a response into a result that fits a page: `{status, body}`, and what leads on from there.

use common::{PAGE_BYTES, TextPage, is_for_program};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_sdk::http::Response;
use toolcell_sdk::{Error, Result};

use crate::plan::Plan;

/// How much of an error's body reaches the model.
const QUOTED_BYTES: usize = 2_000;
const MAX_HEADER_CHARACTERS: usize = 2_000;

#[derive(Serialize)]
struct Answer {
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_page: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Box<RawValue>>,
}

/// Which part of a long body is wanted.
pub struct Page<'a> {
    text: TextPage,
    is_first: bool,
    argument: Option<&'a str>,
}

pub fn page<'a>(plan: &'a Plan, arguments: &Value) -> Result<Page<'a>> {
    let argument = plan.part_argument.as_deref();
    let given = argument
        .and_then(|name| arguments[name].as_str())
        .filter(|it| !it.is_empty());
    let place = given.map(|given| {
        let place = given
            .split_once('-')
            .and_then(|(offset, digest)| Some((offset.parse().ok()?, digest.to_owned())));
        place.ok_or_else(|| {
            Error::invalid_arguments(format!(
                "\"{given:.100}\" is not a part that a note has named"
            ))
        })
    });
    let (offset, digest) = place.transpose()?.unzip();
    Ok(Page {
        text: TextPage::new(offset, None, digest)?,
        is_first: offset.is_none(),
        argument,
    })
}

pub async fn read(response: Response, mut page: Page<'_>) -> Result<String> {
    let header = |name| {
        response
            .header(name)
            .map(|value| format!("{value:.MAX_HEADER_CHARACTERS$}"))
    };
    let status = response.status();
    if !(200..300).contains(&status) {
        return Err(failure(header("location"), header("retry-after"), response).await);
    }
    let mut answer = Answer {
        status,
        next_page: (response.headers())
            .find_map(|(name, links)| next_link(links).filter(|_| name == "link")),
        total_count: header("x-total-count")
            .or(header("x-total"))
            .and_then(|count| count.parse().ok()),
        location: header("location"),
        note: None,
        body: None,
    };
    let media_type = header("content-type").unwrap_or_default();
    let text = match media_type.contains("charset") {
        true => Some(response.text().await?),
        false => String::from_utf8(response.bytes().await?).ok(),
    };
    let Some(text) = text.filter(|text| !text.contains('\0')) else {
        answer.note = Some(format!(
            "The body is binary ({media_type:.100}), and is not shown."
        ));
        return Ok(serde_json::to_string(&answer)?);
    };
    let json = serde_json::from_str::<Value>(&text)
        .ok()
        .filter(|json| media_type.contains("json") && !has_rounded_integer(json));
    let is_json = json.is_some();
    let text = json.map_or(text, |json| json.to_string());
    if is_for_program() || (page.is_first && text.len() <= PAGE_BYTES) {
        let body = if is_json {
            RawValue::from_string(text)
        } else {
            serde_json::value::to_raw_value(&text)
        };
        answer.body = Some(body?).filter(|body| body.get() != "\"\"");
        return Ok(serde_json::to_string(&answer)?);
    }
    page.text.push(&text)?;
    let (part, next) = page.text.into_parts()?;
    let size = text.len();
    answer.note = Some(match (next, page.argument) {
        (Some((offset, digest)), Some(argument)) => {
            format!(
                "The body has {size} bytes, and this is a part of its text. Ask for less, or continue with {argument}=\"{offset}-{digest}\"."
            )
        }
        (Some(_), None) => format!("The body has {size} bytes, and this is the start of its text."),
        (None, _) => "This is the last part of the body's text.".into(),
    });
    answer.body = Some(serde_json::value::to_raw_value(&part)?);
    Ok(serde_json::to_string(&answer)?)
}

/// An integer of more than 64 bits is parsed as a float, so a body that has one is passed on as its text.
fn has_rounded_integer(json: &Value) -> bool {
    match json {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|it| it.abs() >= 2f64.powi(63))
        }
        Value::Array(items) => items.iter().any(has_rounded_integer),
        Value::Object(members) => members.values().any(has_rounded_integer),
        _ => false,
    }
}

/// The URL in a `Link` header that has `rel="next"`.
fn next_link(links: &str) -> Option<String> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let is_next = |details: &str| {
        let mut relations = details
            .split([';', ','])
            .filter_map(|detail| detail.trim().strip_prefix("rel="));
        relations.any(|names| {
            names
                .trim_matches('"')
                .split(' ')
                .any(|name| name == "next")
        })
    };
    links
        .find(|(_, details)| is_next(details))
        .map(|(url, _)| format!("{url:.MAX_HEADER_CHARACTERS$}"))
}

async fn failure(
    location: Option<String>,
    retry_after: Option<String>,
    response: Response,
) -> Error {
    let status = response.status();
    let mut message = format!("the server answered with status {status}");
    message
        .extend(location.map(|url| format!(", and points to {url}, which this tool cannot reach")));
    message.extend(retry_after.map(|time| format!(" (Retry-After: {time})")));
    if status == 401 {
        message +=
            " (it wants a token, which only the operator can give, as a secret of this plugin)";
    }
    let start = response.bytes_up_to(QUOTED_BYTES).await.unwrap_or_default();
    match Vec::from_iter(String::from_utf8_lossy(&start).split_whitespace()).join(" ") {
        words if words.is_empty() => Error::msg(message),
        words => Error::msg(format!("{message}: {words}")),
    }
}
