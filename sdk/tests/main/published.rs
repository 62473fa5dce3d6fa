use toolcell_sdk::prelude::*;
use toolcell_sdk::testing::TestHost;

use self::acme_geo::types::{Access, Note, Place, Point, Type, Value as Shape};
use self::acme_geo::units::{Byte, Meters};
use self::acme_travel::trips::Trip;

toolcell_sdk::published_types!("acme:geo", "tests/wit");
toolcell_sdk::published_types!("acme:travel@2.0.0", "tests/wit");

#[derive(Default, Serialize, Deserialize)]
struct Journal {
    trip: Trip,
}

#[agent_tools]
impl Journal {
    /// Add a stop.
    fn visit(&mut self, stop: Point, note: Note) -> Trip {
        assert_eq!(note, Note(None));
        self.trip.stops.push(stop);
        self.trip.clone()
    }

    /// Add a stop that is nowhere.
    fn get_lost(&mut self) -> Result<()> {
        let nowhere = serde_json::from_value(json!({"lat_deg": "Infinity"}))?;
        self.trip.stops.push(nowhere);
        Ok(())
    }
}

fn sample() -> Value {
    serde_json::from_str(include_str!("../wit/place.json")).unwrap()
}

fn with(key: &str, value: Value) -> serde_json::Result<Place> {
    let mut json = sample();
    json[key] = value;
    serde_json::from_value(json)
}

#[test]
fn every_kind_of_type_has_the_hosts_json_form() {
    let place = Place {
        id: u64::MAX,
        offsets: (i8::MIN, 2, 3, i64::MIN),
        size: (4, 5),
        visits: 6,
        open: true,
        initial: 'é',
        r#type: Type::HillTop,
        access: Access {
            on_foot: true,
            by_car: true,
        },
        outline: vec![
            Shape::Unknown,
            Shape::AtPoint(Point {
                lat_deg: 0.1,
                height: Some(Meters(2.5)),
            }),
            Shape::FarOff(None),
        ],
        center: None,
        photo: vec![0, 255],
        mask: vec![Byte(1)],
        note: Note(None),
        rating: Some(None),
        checks: vec![
            Ok(Point {
                lat_deg: 1.5,
                height: None,
            }),
            Err("closed".into()),
        ],
        synced: Ok(()),
    };
    assert_eq!(json!(place), sample());
    assert_eq!(with("id", json!("18446744073709551615")).unwrap(), place);
    assert_eq!(
        with("rating", json!({"some": 7.0})).unwrap().rating,
        Some(Some(7))
    );
    assert_eq!(with("type", json!("self")).unwrap().r#type, Type::Self_);
    let unbounded = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Meters);
    assert_eq!(json!(unbounded), json!(["NaN", "Infinity", "-Infinity"]));
}

#[test]
fn any_other_form_is_refused_by_its_key() {
    for (key, value) in [
        ("id", json!(-1)),
        ("id", json!(1e18)),
        ("size", json!([1, 2, 3])),
        ("initial", json!("ab")),
        ("type", json!("hill_top")),
        ("access", json!(["by-air"])),
        ("center", json!("at-point")),
        ("center", json!({"at-point": {"lat_deg": 1e300}})),
        ("center", json!({"at-point": {}})),
        ("photo", json!([0])),
        ("rating", json!(7)),
        ("synced", json!({"ok": 1})),
        ("extra", json!(1)),
    ] {
        let error = with(key, value).unwrap_err().to_string();
        assert!(error.contains(key), "{error}");
    }
}

#[test]
fn published_types_are_arguments_results_and_state() {
    let host = TestHost::start();
    // The type can decode this, but its schema has only numbers, and so the host refuses it.
    let refusal = host.call::<Journal>("visit", json!({"stop": {"lat_deg": "Infinity"}}));
    assert!(refusal.unwrap_err().is_invalid_arguments());
    host.call::<Journal>("get_lost", json!({})).unwrap();
    let trip = host
        .call::<Journal>("visit", json!({"stop": {"lat_deg": 2, "height": 3}}))
        .unwrap();
    let stops = json!([{"lat_deg": "Infinity", "height": null}, {"lat_deg": 2.0, "height": 3.0}]);
    assert_eq!(trip["stops"], stops);

    let tool = &host.describe::<Journal>()["tools"][0];
    let stop = &tool["input_schema"]["properties"]["stop"];
    assert_eq!(stop["title"], "acme:geo/types@1.0.0#point");
    assert_eq!(
        stop["properties"]["lat_deg"],
        json!({"type": "number", "description": "Degrees north."})
    );
    assert_eq!(
        tool["output_schema"]["title"],
        "acme:travel/trips@2.0.0#trip"
    );
}

#[test]
fn a_type_without_floats_can_be_a_key() {
    let notes = [Note(Some("b".into())), Note(None), Note(None)];
    assert_eq!(std::collections::HashSet::from(notes.clone()).len(), 2);
    assert_eq!(
        std::collections::BTreeSet::from(notes).first(),
        Some(&Note(None))
    );
    assert!(Meters(1.0) < Meters(2.0));
}
