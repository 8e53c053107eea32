//! Sizes, durations and counts, in their usual spellings.

use std::time::Duration;

use crate::{Error, Result};

/// Far beyond any real limit, and small enough that no sum of times overflows.
pub(crate) const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
pub(crate) const LARGEST: u64 = 1 << 60;

/// `512M`, `512MiB`, `1.5G` or a count of bytes. A bare `M` is binary, as in Docker and systemd;
/// `MB` is decimal.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    let mut spelled = text.trim().to_owned();
    if spelled.ends_with(|c: char| "kmgtp".contains(c.to_ascii_lowercase())) {
        spelled.push_str("iB");
    }
    match spelled.parse::<bytesize::ByteSize>() {
        Ok(size) if (1..=LARGEST).contains(&size.0) => Ok(size.0),
        _ => Err(Error::invalid(format!("`{text}` is not a size above zero"))
            .with_help("write it like 512M, 512MiB or 1.5G, with a point and no commas")),
    }
}

/// `90s`, `2m`, `1h 30m`, `500ms`, `14d` or a number of seconds.
pub(crate) fn parse_duration(text: &str) -> Result<Duration> {
    let spelled = text.trim();
    if units(spelled).any(|unit| unit == "M") {
        return Err(minutes_or_months(text));
    }
    let duration = match spelled.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&spelled.to_lowercase()).ok(),
    };
    duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a duration above zero and up to 100 years"))
            .with_help("write it like 500ms, 90s, 2m, 1.5h or 14d")
    })
}

/// The age of stored data. It needs a unit: `14` would be meant as days, and purge nearly everything.
pub(crate) fn parse_age(text: &str) -> Result<Duration> {
    if text.trim().parse::<f64>().is_ok() {
        return Err(Error::invalid(format!("the age `{text}` has no unit"))
            .with_help("write it like 12h or 14d"));
    }
    parse_duration(text)
}

/// The age past which data is deleted. Whoever meant `6m` as months would lose nearly everything.
pub(crate) fn parse_expiry(text: &str) -> Result<Duration> {
    if units(text).any(|unit| unit == "m") {
        return Err(minutes_or_months(text));
    }
    parse_age(text)
}

/// A spelling that [`parse_expiry`] reads back.
pub(crate) fn format_expiry(age: Duration) -> String {
    let spelled = humantime::format_duration(age).to_string();
    let parts = spelled.split(' ').map(|part| match part.strip_suffix('m') {
        Some(minutes) => format!("{minutes}min"),
        None => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join(" ")
}

fn units(duration: &str) -> impl Iterator<Item = &str> {
    duration.split(|c: char| !c.is_alphabetic())
}

fn minutes_or_months(text: &str) -> Error {
    Error::invalid(format!("`{text}` could mean minutes or months"))
        .with_help("write `min` for minutes, or `months`")
}

/// No program starts in so few bytes, so a small bare number has lost its unit.
pub(crate) fn parse_memory(text: &str) -> Result<u64> {
    match text.trim().parse::<u64>() {
        Ok(bytes @ 1..0x10_0000) => {
            Err(Error::invalid(format!("`{bytes}` would be {bytes} bytes"))
                .with_help(format!("add a unit, as in {bytes}M")))
        }
        _ => parse_size(text),
    }
}

/// A whole number from 1 to `most`.
pub(crate) fn parse_count(text: &str, most: u64) -> Result<u64> {
    let count = text.trim().parse().ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| Error::invalid(format!("`{text}` is not a whole number from 1 to {most}")))
}

/// The shortest spelling that [`parse_size`] reads back exactly.
pub(crate) fn format_size(bytes: u64) -> String {
    [(40, "T"), (30, "G"), (20, "M"), (10, "K")]
        .into_iter()
        .find(|(shift, _)| bytes.trailing_zeros() >= *shift && bytes != 0)
        .map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_the_usual_spellings() {
        for text in ["512M", "512m", "512MiB", "512 MiB", "512Mi", "0.5G", "536870912"] {
            assert_eq!(parse_size(text).unwrap(), 512 << 20, "{text}");
        }
        assert_eq!(parse_size("1MB").unwrap(), 1_000_000);
        for text in ["", "0", "-1", "lots", "1,5G", "1e999", "99999999999T", "M", "1\0"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_take_the_usual_spellings() {
        for text in ["90s", "90", "90S", "1m30s", "1m 30s", "1.5m", "90000ms", "90 seconds"] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_secs(90), "{text}");
        }
        for text in ["", "0", "0s", "-1", "soon", "2M", "1,5s", "NaN", "inf", "1e30", "999999y"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        assert!(parse_duration("2M 3d").is_err());
    }

    #[test]
    fn an_expiry_never_guesses_between_minutes_and_months() {
        for text in ["6m", "6M", "6 m", "1y 6m", "6m2d"] {
            let error = parse_expiry(text).unwrap_err().to_string();
            assert!(error.contains("minutes or months"), "{text}: {error}");
        }
        assert_eq!(parse_expiry("6min").unwrap(), Duration::from_secs(360));
        assert!(parse_expiry("6months").unwrap() > Duration::from_secs(180 * 24 * 3600));
        for text in ["6min", "1ms", "90min", "45d", "400d", "6months"] {
            let age = parse_expiry(text).unwrap();
            assert_eq!(parse_expiry(&format_expiry(age)).unwrap(), age, "{text}");
        }
    }
}
