//! A file, an HTTP API and state, each open only to the tool that needs it.

use toolcell_sdk::prelude::*;

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    pinned: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Units {
    Metric,
    Imperial,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Forecast {
    summary: String,
    /// The day's highest temperature.
    high: f64,
}

#[agent_tools]
impl Notes {
    /// Count the words in a file.
    async fn count_words(&self, path: ReadPath) -> Result<usize> {
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        Ok(text.split_whitespace().count())
    }

    /// Look up today's forecast.
    #[requires(http = "GET https://api.example.com/forecast/{city}")]
    async fn get_forecast(
        &self,
        /// The city's name in English.
        city: String,
        /// Metric, unless given.
        units: Option<Units>,
    ) -> Result<Forecast> {
        let units = match units.unwrap_or(Units::Metric) {
            Units::Metric => "metric",
            Units::Imperial => "imperial",
        };
        let url = format!("https://api.example.com/forecast/{}", http::encode(&city));
        Ok(http::get(url)
            .query("units", units)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?)
    }

    /// Pin a note.
    async fn pin_note(&mut self, text: String) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::invalid_arguments("a note needs some text"));
        }
        self.pinned.push(text);
        Ok(())
    }

    /// List the pinned notes, oldest first.
    fn list_notes(&self) -> &[String] {
        &self.pinned
    }
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use toolcell_sdk::testing::{Reply, TestHost, block_on};

    use super::*;

    #[test]
    fn words_are_counted() {
        let path = std::env::temp_dir().join(format!("notes-{}.txt", std::process::id()));
        std::fs::write(&path, "one two\r\nthree").unwrap();
        let count = block_on(Notes::default().count_words(ReadPath::new(&path)));
        std::fs::remove_file(path).unwrap();
        assert_eq!(count.unwrap(), 3);
    }

    #[test]
    fn the_forecast_comes_from_the_api() {
        let (host, forecast) = (TestHost::start(), json!({"summary": "Rain", "high": 21.5}));
        let url = "https://api.example.com/forecast/S%C3%A3o%20Paulo?units=metric";
        host.respond("GET", url, Reply::new(200).json(forecast.clone()));
        assert_eq!(
            host.call::<Notes>("get_forecast", json!({"city": "São Paulo"}))
                .unwrap(),
            forecast
        );
    }

    #[test]
    fn notes_last_from_call_to_call() {
        let host = TestHost::start();
        host.call::<Notes>("pin_note", json!({"text": "milk"}))
            .unwrap();
        assert!(
            host.call::<Notes>("pin_note", json!({"text": " "}))
                .unwrap_err()
                .is_invalid_arguments()
        );
        assert_eq!(
            host.call::<Notes>("list_notes", json!({})).unwrap(),
            json!(["milk"])
        );
    }
}
