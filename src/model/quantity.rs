//! Kubernetes quantities, such as `100m` and `1.5Gi`.

use super::GIB;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", 1024.0 * 1024.0),
    ("Gi", GIB),
    ("Ti", GIB * 1024.0),
    ("Pi", GIB * 1024.0 * 1024.0),
    ("Ei", GIB * GIB),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

pub fn parse(text: &str) -> Option<f64> {
    let (number, scale) = SUFFIXES
        .iter()
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)))
        .unwrap_or((text, 1.0));
    let number: f64 = number.parse().ok()?;
    // Dividing keeps 100m at exactly 0.1.
    Some(if scale < 1.0 { number / (1.0 / scale).round() } else { number * scale })
        .filter(|value| value.is_finite() && *value >= 0.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_of_quantity_is_read() {
        for (text, value) in [
            ("100m", 0.1),
            ("1.5Gi", 1_610_612_736.0),
            ("1e3", 1000.0),
            ("1E3", 1000.0),
            ("12e-1", 1.2),
            ("129M", 129_000_000.0),
            ("1E", 1e18),
            ("2Ki", 2048.0),
            ("250000000n", 0.25),
            ("500u", 0.0005),
            ("+.5", 0.5),
            ("7k", 7000.0),
        ] {
            assert_eq!(super::parse(text), Some(value), "{text}");
        }
        for text in ["", "Gi", "1K", "inf", "NaN", "-1", "1e999"] {
            assert_eq!(super::parse(text), None, "{text}");
        }
    }
}
