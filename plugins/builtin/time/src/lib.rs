//! `builtin:time`. It has its own database of zones, and needs nothing.

mod parse;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use toolcell_sdk::prelude::*;

use crate::parse::Given;

#[derive(Serialize, JsonSchema)]
struct Moment {
    /// The local time, with its offset from UTC.
    time: String,
    zone: String,
    weekday: String,
    is_daylight_saving: bool,
}

impl Moment {
    fn new(instant: Timestamp, zone: &TimeZone) -> Self {
        let local = instant.to_zoned_datetime(zone.clone());
        Self {
            time: written(&local),
            zone: name(zone),
            weekday: local.strftime("%A").to_string(),
            is_daylight_saving: zone.to_offset_info(instant).dst().is_dst(),
        }
    }
}

fn written(local: &ZonedDateTime) -> String {
    local.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

fn name(zone: &TimeZone) -> String {
    let offset = || {
        Timestamp::UNIX_EPOCH
            .to_zoned_datetime(zone.clone())
            .strftime("%:z")
            .to_string()
    };
    zone.iana_name().map_or_else(offset, String::from)
}

#[derive(Serialize, JsonSchema)]
struct Conversion {
    from: Moment,
    to: Moment,
    /// Says that the time is skipped or repeated at a change of clocks, and how it was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

struct Time;

#[agent_tools]
impl Time {
    /// Give the current date and time.
    fn current_time(
        /// Such as Europe/Paris or +05:30; UTC if left out
        zone: Option<String>,
    ) -> Result<Moment> {
        let zone = parse::zone(zone.as_deref().unwrap_or_default())?;
        Ok(Moment::new(Timestamp::now(), &zone))
    }

    /// Convert a time from one zone to another.
    fn convert_time(
        /// 2026-03-08T14:30, or 14:30 for today
        time: String,
        /// Such as America/New_York
        from: String,
        to: String,
    ) -> Result<Conversion> {
        let (from, to) = (parse::zone(&from)?, parse::zone(&to)?);
        let (instant, note) = match parse::time(&time, &from)? {
            Given::Instant(instant) => (instant, None),
            Given::Local(local) => {
                let candidates = from.to_ambiguous_timestamp(local);
                let at = |offset: Offset, zone: &TimeZone| -> Result<String> {
                    Ok(written(
                        &offset.to_timestamp(local)?.to_zoned_datetime(zone.clone()),
                    ))
                };
                let note = match candidates.offset() {
                    AmbiguousOffset::Unambiguous { .. } => None,
                    AmbiguousOffset::Gap { before, .. } => Some(format!(
                        "{local} does not exist in {}: it is skipped when the clocks go forward. It was read as {}.",
                        name(&from),
                        at(before, &from)?
                    )),
                    AmbiguousOffset::Fold { after, .. } => Some(format!(
                        "{local} is repeated in {}: it occurs twice when the clocks go back. This is the first. \
                         The second is {}, which is {}.",
                        name(&from),
                        at(after, &from)?,
                        at(after, &to)?
                    )),
                };
                (
                    candidates
                        .compatible()
                        .map_err(|_| Error::invalid_arguments("that time is too far from now"))?,
                    note,
                )
            }
        };
        Ok(Conversion {
            from: Moment::new(instant, &from),
            to: Moment::new(instant, &to),
            note,
        })
    }
}
