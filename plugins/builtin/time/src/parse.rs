//! Reads zones and times as a model writes them. What could mean several things is refused.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use toolcell_sdk::prelude::*;

pub enum Given {
    /// A time with an offset, which says by itself when it is.
    Instant(Timestamp),
    Local(DateTime),
}

pub fn zone(given: &str) -> Result<TimeZone> {
    let name = given.trim().replace(' ', "_");
    if name.is_empty() {
        return Ok(TimeZone::UTC);
    }
    // The database has these as fixed offsets, but in summer people mean the region's time by them.
    let is_abbreviation = ["EST", "MST"].contains(&&*name.to_ascii_uppercase());
    // The default database would look for the system's files first.
    let database = TimeZoneDatabase::bundled();
    let offset = ["UTC", "GMT"]
        .iter()
        .find_map(|start| name.strip_prefix(start));
    let found = match offset.unwrap_or(&name) {
        offset if offset.starts_with(['+', '-']) => {
            let padded = match offset.split(':').next() {
                Some(hours) if hours.len() == 2 => format!("{}0{}", &offset[..1], &offset[1..]),
                _ => offset.to_owned(),
            };
            DateTimeParser::new()
                .parse_time_zone_with(&database, padded)
                .ok()
        }
        _ => database.get(&name).ok().filter(|_| !is_abbreviation),
    };
    found.filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let city = format!("/{}", name.rsplit('/').next().unwrap_or_default()).to_lowercase();
        let mut names = database.available().map(|name| name.to_string());
        let advice = match names.find(|name| name.to_lowercase().ends_with(&city)) {
            Some(name) => format!("did you mean {name}?"),
            None => "name a region and its main city, such as America/New_York, or an offset such as +05:30".into(),
        };
        Error::invalid_arguments(format!("\"{given:.100}\" is not a time zone; {advice}"))
    })
}

/// A time with no date is today's in `zone`.
pub fn time(given: &str, zone: &TimeZone) -> Result<Given> {
    let text = given.trim();
    if let Ok(instant) = text.parse() {
        return Ok(Given::Instant(instant));
    }
    // jiff would drop a zone that follows a local time.
    if let Some(local) = text.parse().ok().filter(|_| !text.contains('[')) {
        return Ok(Given::Local(local));
    }
    let formats = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I %p"];
    let time = formats
        .iter()
        .find_map(|format| Time::strptime(format, text).ok());
    let time = time.ok_or_else(|| {
        Error::invalid_arguments(format!(
            "\"{given:.100}\" is not a time that exists, or not in one of these forms: 2026-03-08T14:30, 2026-03-08T14:30+02:00, or 14:30 for today"
        ))
    })?;
    let today = Timestamp::now().to_zoned_datetime(zone.clone()).date();
    Ok(Given::Local(today.to_datetime(time)))
}
