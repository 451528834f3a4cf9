//! One name pattern, found anywhere in a name, as Go would find it.

use super::{
    re2,
    yaml::{Fault, Node},
};
use regex_automata::{Input, meta::Regex, nfa::thompson::WhichCaptures};

const MAX_COMPILED_BYTES: usize = 1 << 20;
/// For all keys together. During an edit, up to three sets of hints are alive.
const BUDGET_BYTES: usize = 8 << 20;

/// The memory that the hints may still take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    spent: usize,
}

impl Budget {
    pub fn spend(&mut self, bytes: usize, on: &Node) -> Result<(), Fault> {
        self.spent += bytes;
        if self.spent > BUDGET_BYTES {
            return Err(on.fault("the patterns and rules up to here compile to over 8 MiB; use fewer, and write .+ in place of a counted repeat such as .{1,255}"));
        }
        Ok(())
    }
}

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
        // A name is matched only once, so the faster engines would not repay their memory.
        let smallest = Regex::config()
            .hybrid(false)
            .dfa(false)
            .onepass(false)
            .backtrack(false)
            .which_captures(WhichCaptures::Implicit);
        let regex = Regex::builder()
            .configure(smallest.nfa_size_limit(Some(MAX_COMPILED_BYTES)))
            .build(&re2::to_rust(pattern)?);
        regex.map(Self::Regex).map_err(|_| "it is too large, or repeats a flag; simplify it")
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain { text, .. } => text.len(),
            Self::Regex(regex) => regex.memory_usage(),
        }
    }

    pub fn is_match(&self, name: &str) -> bool {
        match self {
            Self::Plain { text, at_start: true, at_end: true } => name == &**text,
            Self::Plain { text, at_start: true, .. } => name.starts_with(&**text),
            Self::Plain { text, at_end: true, .. } => name.ends_with(&**text),
            Self::Plain { text, .. } => name.contains(&**text),
            // A regex would otherwise keep its scratch space, which is larger than itself.
            Self::Regex(regex) => {
                regex.search_half_with(&mut regex.create_cache(), &Input::new(name).earliest(true)).is_some()
            }
        }
    }
}
