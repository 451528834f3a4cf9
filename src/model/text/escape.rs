//! Makes outside text safe to print or to embed.

use std::borrow::Cow;

/// Control characters, those that change the direction of text, and Unicode's own line breaks.
pub fn drives_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spelled_out(text: &str, is_meant: impl Fn(char) -> bool, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(&is_meant) {
        return text.into();
    }
    text.chars().map(|c| if is_meant(c) { spell(c) } else { c.to_string() }).collect::<String>().into()
}

/// Spells those out, so that outside text cannot forge a log line or drive a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    spelled_out(text, drives_a_terminal, |c| c.escape_default().to_string())
}

/// The same for a whole page, which keeps its line breaks and tabs.
pub fn many_lines(text: &str) -> Cow<'_, str> {
    spelled_out(
        text,
        |c| drives_a_terminal(c) && !matches!(c, '\n' | '\t'),
        |c| c.escape_default().to_string(),
    )
}

/// The same JSON, with escapes for the characters that JSON allows in a string and a terminal obeys.
pub fn json_for_a_terminal(json: &str) -> Cow<'_, str> {
    spelled_out(json, |c| c > ' ' && drives_a_terminal(c), |c| format!("\\u{:04x}", u32::from(c)))
}

/// In double quotes, with the escapes that YAML and HCL share. Without quotes, YAML 1.1 reads `no` and `on` as booleans.
pub fn quoted(text: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if breaks_yaml(c) || drives_a_terminal(c) => format!("\\u{:04X}", u32::from(c)),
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
        assert_eq!(super::one_line("é\u{202e}\u{9b}"), r"é\u{202e}\u{9b}");
        assert_eq!(super::json_for_a_terminal("[\n\"é\u{202e}\u{9b}\"]"), "[\n\"é\\u202e\\u009b\"]");
    }
}
