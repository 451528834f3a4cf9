//! One name pattern, found anywhere in a name, as Go would find it.

use super::re2;
use regex::{Regex, RegexBuilder};

const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Most patterns are plain text, perhaps anchored, and a regex for each would cost kilobytes.
#[derive(Clone, Debug)]
pub enum Pattern {
    Plain { text: Box<str>, at_start: bool, at_end: bool },
    Regex(Regex),
}

impl Pattern {
    /// An error says why Go would refuse it.
    pub fn new(pattern: &str) -> Result<Self, &'static str> {
        let (after_start, before_end) = (pattern.strip_prefix('^'), pattern.strip_suffix('$'));
        let text = after_start.unwrap_or(pattern);
        let text = text.strip_suffix('$').unwrap_or(text);
        if !text.contains(re2::is_special) {
            return Ok(Self::Plain {
                text: text.into(),
                at_start: after_start.is_some(),
                at_end: before_end.is_some(),
            });
        }
        let regex = RegexBuilder::new(&re2::to_rust(pattern)?).size_limit(MAX_COMPILED_BYTES).build();
        regex.map(Self::Regex).map_err(|_| "it is too large, or repeats a flag; simplify it")
    }

    pub fn is_match(&self, name: &str) -> bool {
        match self {
            Self::Plain { text, at_start: true, at_end: true } => name == &**text,
            Self::Plain { text, at_start: true, .. } => name.starts_with(&**text),
            Self::Plain { text, at_end: true, .. } => name.ends_with(&**text),
            Self::Plain { text, .. } => name.contains(&**text),
            Self::Regex(regex) => regex.is_match(name),
        }
    }
}
