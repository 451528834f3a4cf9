//! Makes outside text safe to print or to embed.

use std::borrow::Cow;

/// Spells out control characters, so that outside text cannot forge a log line or drive a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// In double quotes, with the escapes that YAML and HCL share. Without quotes, YAML 1.1 reads `no` and `on` as booleans.
pub fn quoted(text: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if breaks_yaml(c) => format!("\\u{:04X}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(spell)))
}

/// Characters that YAML folds or forbids, even between quotes.
pub fn breaks_yaml(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::one_line("a\nb\x1b[2J"), r"a\nb\u{1b}[2J");
    }
}
