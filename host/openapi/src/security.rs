//! Declares an operation's security scheme as a secret, which the host holds and adds to the request.

use serde_json::Value;
use toolcell_core::Capability;
use toolcell_policy::secret::header_name;
use toolcell_policy::{Delivery, Need};

use crate::document::{Document, Operation, items, members, string};

/// The secrets are optional, since most services answer some requests without one.
pub fn needs(document: &Document, operation: &Operation<'_>, origin: &str) -> Vec<Need> {
    let root = &document.root;
    let schemes = if document.is_swagger {
        &root["securityDefinitions"]
    } else {
        &root["components"]["securitySchemes"]
    };
    let secret = |name: &str, delivery| Need {
        capability: Capability::Secret,
        target: name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"_-*".contains(c),
            "_",
        ),
        optional: true,
        each: false,
        delivery,
    };
    let to_origin = |delivery| Delivery {
        send_to: Some(origin.into()),
        ..delivery
    };
    if members(schemes).next().is_none() {
        return vec![
            secret("token", to_origin(in_header("Authorization", "Bearer {}"))),
            secret("*", Delivery::default()),
        ];
    }
    // Each way to sign in is a list of schemes that are needed together.
    let ways: Vec<Vec<&String>> = match operation.own.get("security").or(root.get("security")) {
        Some(ways) => items(ways)
            .map(|way| members(way).map(|(name, _)| name).collect())
            .collect(),
        None => members(schemes).map(|(name, _)| vec![name]).collect(),
    };
    let deliveries = |way: Vec<&String>| -> Option<Vec<_>> {
        let one = |name: &String| {
            Some((
                name.clone(),
                delivery(document.resolved(&schemes[name]).ok()?)?,
            ))
        };
        way.into_iter().map(one).collect()
    };
    let usable = ways
        .into_iter()
        .filter(|way| !way.is_empty())
        .filter_map(deliveries);
    let best = usable.min_by_key(|way| way.iter().map(|(_, (rank, _))| *rank).max());
    Vec::from_iter(
        best.into_iter()
            .flatten()
            .map(|(name, (_, delivery))| secret(&name, to_origin(delivery))),
    )
}

fn in_header(name: &str, format: &str) -> Delivery {
    Delivery {
        header: Some(name.into()),
        format: Some(format.into()),
        ..Delivery::default()
    }
}

/// How a scheme's token is sent, after its rank. The lowest is the one that a person most likely has a token for.
fn delivery(scheme: &Value) -> Option<(u8, Delivery)> {
    let name = string(&scheme["name"]);
    let kind = [&scheme["type"], &scheme["scheme"], &scheme["in"]]
        .map(|part| string(part).to_ascii_lowercase());
    Some(match kind.each_ref().map(String::as_str) {
        ["http", "bearer", _] => (0, in_header("Authorization", "Bearer {}")),
        ["apikey", _, "header"] if name.eq_ignore_ascii_case("authorization") => {
            // Swagger 2 has no bearer scheme, so only its prose can say that the key follows a word.
            let prose = string(&scheme["description"]).to_ascii_lowercase();
            let has_word = prose.contains("bearer") || prose.contains("\"token\"");
            (
                1,
                in_header(name, if has_word { "Bearer {}" } else { "{}" }),
            )
        }
        ["apikey", _, "header"] => (2, in_header(&header_name(name).ok()?, "{}")),
        ["oauth2" | "openidconnect", ..] => (3, in_header("Authorization", "Bearer {}")),
        ["apikey", _, "query"] => (
            4,
            Delivery {
                query: Some(name.into()),
                ..Delivery::default()
            },
        ),
        ["http", "basic", _] | ["basic", ..] => (5, in_header("Authorization", "Basic {}")),
        ["apikey", _, "cookie"] => (6, in_header("Cookie", &format!("{name}={{}}"))),
        _ => return None,
    })
}
