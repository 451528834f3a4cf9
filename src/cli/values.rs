//! Parsers for flag values, in the forms that Go programs take.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::SignedDuration;
use std::{
    net::{SocketAddr, ToSocketAddrs},
    str::FromStr,
    time::Duration,
};

const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 365);

/// Go's durations: `90s`, `1h30m`, `1.5h`, `0`.
pub fn signed_duration(text: &str) -> Result<SignedDuration, String> {
    match if text == "0" { Ok(SignedDuration::ZERO) } else { text.parse() } {
        Ok(duration) if duration.is_negative() || duration > LONGEST => {
            Err("give a duration from 0s to 8760h".to_owned())
        }
        Ok(duration) => Ok(duration),
        Err(_) => Err("give a number and a unit (h, m, s or ms), such as 90s or 1h30m".to_owned()),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    signed_duration(text).map(SignedDuration::unsigned_abs)
}

pub fn at_most(hours: u64, text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|length| *length <= Duration::from_hours(hours))
        .ok_or_else(|| format!("give at most {hours}h"))
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|interval| !interval.is_zero())
        .ok_or_else(|| "give a duration above zero, such as 10m".to_owned())
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match &*text.to_ascii_lowercase() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("give true or false".to_owned()),
    }
}

/// One of an enum's variants, by name, so that the rooms below need not know clap.
pub fn variant<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

/// `85%`, `85` or `0.85`.
pub fn share(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse::<f64>().ok();
    let share =
        number.map(|number| if text.ends_with('%') || number > 1.0 { number / 100.0 } else { number });
    share
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "give a share from 0% to 100%, such as 85%".to_owned())
}

/// Also Go's `:8080`, and a host name.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    text.to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .ok_or_else(|| "give an address and a port, such as 0.0.0.0:8080".to_owned())
}

/// The name of a ConfigMap or a namespace.
pub fn object_name(text: &str) -> Result<String, String> {
    let is_inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(is_inner) && !label.starts_with('-') && !label.ends_with('-')
    };
    if text.len() <= 253 && text.split('.').all(is_label) {
        Ok(text.to_owned())
    } else {
        Err("give a Kubernetes name: lower-case letters, digits, '-' and '.'".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_gos() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("10m0s", 600_000),
            ("1m500ms", 60_500),
            ("0", 0),
            ("0s", 0),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "ten", "-5s", "5s ago", "1d", "99999999999999999999h", "9000h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
