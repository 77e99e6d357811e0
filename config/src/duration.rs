//! Durations as people write them: `"5d"`, `"7 days"`, `"1h 30m"`.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

/// Far beyond any sensible setting, and small enough that date arithmetic cannot overflow.
const LONGEST: Duration = Duration::from_secs(1000 * 365 * 86_400);

pub(crate) fn required<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a duration with a unit, such as \"30s\" or \"5d\"")]
    enum Written {
        Text(String),
    }
    let Written::Text(text) = Written::deserialize(deserializer)?;
    // Only a single letter tells months from minutes by its case.
    let is_word = text.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
    let in_lower_case =
        |error| if is_word { humantime::parse_duration(&text.trim().to_lowercase()) } else { Err(error) };
    humantime::parse_duration(text.trim())
        .or_else(in_lower_case)
        .ok()
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| {
            de::Error::custom(format!(
                "\"{text}\" is not a duration; write a number and a unit, such as \"30s\" or \"5d\""
            ))
        })
}

pub(crate) fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    required(deserializer).map(Some)
}
