//! Builds an operation's request.

use std::hash::{BuildHasher, RandomState};

use serde_json::Value;
use toolcell_sdk::http::Request;
use toolcell_sdk::{Error, Result};

use crate::plan::{Body, Plan, Style};
use crate::styles::{Escape, assignments, for_url, pairs, plain};

pub fn build(plan: &Plan, arguments: &Value) -> Result<Request> {
    let of = |place: &str, escape: Escape| {
        let given = (plan.parameters.iter())
            .filter(|it| it.place == place && !arguments[&it.argument].is_null());
        Vec::from_iter(
            given.flat_map(|it| pairs(&it.name, &arguments[&it.argument], &it.style, escape)),
        )
    };
    let mut url = filled(&plan.url, arguments)?;
    let query = assignments(of("query", for_url), "&");
    if !query.is_empty() {
        url += &format!("{}{query}", if url.contains('?') { '&' } else { '?' });
    }
    let mut request = Request::new(&plan.method, url)
        .header("user-agent", "toolcell")
        .header("accept", &plan.accept);
    let cookies = Some(assignments(of("cookie", for_url), "; ")).filter(|it| !it.is_empty());
    for (name, value) in of("header", str::to_owned)
        .into_iter()
        .chain(cookies.map(|it| ("cookie".into(), it)))
    {
        if value.contains(char::is_control) {
            return Err(Error::invalid_arguments(format!(
                "the header {name} must be one line"
            )));
        }
        request = request.header(name, value);
    }
    let Some((body, value)) = plan.body.as_ref().zip(arguments.get("body")) else {
        return Ok(request);
    };
    let (media_type, bytes) = encoded(body, value);
    Ok(request.header("content-type", media_type).body(bytes))
}

/// Fills the URL in as the host fills in the tool's need. It has already refused a value that could lead elsewhere.
fn filled(template: &str, arguments: &Value) -> Result<String> {
    let mut pieces = template.split('{');
    let mut url = pieces.next().unwrap_or_default().to_owned();
    for (place, after) in pieces.filter_map(|piece| piece.split_once('}')) {
        let several = place.strip_suffix("...");
        let name = several.unwrap_or(place).trim_end_matches(['/', ',']);
        let text = match &arguments[name] {
            Value::Array(items) => {
                Vec::from_iter(items.iter().map(|item| for_url(&plain(item)))).join(",")
            }
            value if several.is_some() => for_url(&plain(value)).replace("%2F", "/"),
            value => for_url(&plain(value)),
        };
        if text.is_empty() && several.is_none() {
            return Err(Error::invalid_arguments(format!("`{name}` is empty")));
        }
        url += &(text + after);
    }
    Ok(url)
}

/// The body's type and its text.
fn encoded(body: &Body, value: &Value) -> (String, String) {
    let fields = |escape: Escape, of_object: &Style| {
        let members = value.as_object().into_iter().flatten();
        Vec::from_iter(members.flat_map(|(name, value)| {
            let usual = if value.is_object() {
                of_object
            } else {
                &Style::Repeated
            };
            pairs(name, value, body.styles.get(name).unwrap_or(usual), escape)
        }))
    };
    let text = match &*body.encoding {
        "json" => value.to_string(),
        "form" => assignments(fields(for_url, &Style::Repeated), "&"),
        "multipart" => return multipart(fields(str::to_owned, &Style::Json), value),
        _ => plain(value),
    };
    (body.media_type.clone(), text)
}

fn multipart(fields: Vec<(String, String)>, form: &Value) -> (String, String) {
    // No field can guess the boundary, and so none can end itself early.
    let boundary = format!("toolcell-{:016x}", RandomState::new().hash_one(&fields));
    let parts = fields.iter().map(|(name, value)| {
        let kind = if form[name].is_object() { "Content-Type: application/json\r\n" } else { "" };
        let name = name
            .replace('"', "%22")
            .replace('\r', "%0D")
            .replace('\n', "%0A");
        format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n{kind}\r\n{value}\r\n"
        )
    });
    let text = format!("{}--{boundary}--\r\n", String::from_iter(parts));
    (format!("multipart/form-data; boundary={boundary}"), text)
}
