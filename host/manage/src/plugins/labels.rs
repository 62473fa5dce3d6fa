//! Proposes labels for a remote server's tools. They come from the server's own hints, so only a person's yes makes them count.

use serde_json::Value;
use toolcell_core::{Effect, Label};
use toolcell_schema::description::{Description, Kind};

/// The usual names of arguments that say where something goes. No hint says that, and a `write` with none is not asked about.
const DESTINATIONS: &str = "to cc bcc recipient recipients email emails attendees participants channel url urls uri webhook phone";

/// Each tool that has a hint, by its name without the prefix.
pub fn proposed(description: &Description) -> Vec<(String, Label)> {
    let tools = description
        .tools
        .iter()
        .filter(|_| description.kind == Kind::Remote);
    let proposals = tools.filter_map(|tool| {
        let schema = tool.input_schema.value();
        let arguments = schema["properties"].as_object().into_iter().flatten();
        let destinations =
            arguments.filter(|(name, schema)| is_destination(tool.effect, name, schema));
        let label = Label::default()
            .effect(tool.effect?)
            .sends_to(destinations.map(|(name, _)| name));
        Some((tool.name.clone(), label))
    });
    proposals.collect()
}

fn is_destination(effect: Option<Effect>, name: &str, schema: &Value) -> bool {
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default();
    let format = (schema["format"].as_str()).or(schema["items"]["format"].as_str());
    let is_url = format == Some("uri") || matches!(last_word, "url" | "urls" | "uri");
    // A tool that only reads takes an address to search for, and sends nothing there.
    is_url
        || (effect != Some(Effect::Read)
            && (format == Some("email") || DESTINATIONS.split(' ').any(|it| it == last_word)))
}
