//! The `bonus`, `malus` and `priorities` keys: numbers, each with name patterns.

use super::{
    re2,
    yaml::{Fault, Node},
};
use crate::text::clipped;
use regex::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use std::sync::Arc;

pub const MAX_PATTERNS: usize = 2000;
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_PATTERN: usize = 1 << 20;
const MAX_COMPILED_TABLE: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct PatternHint {
    pub value: i64,
    pub pattern: Arc<str>,
    pub line: usize,
}

#[derive(Clone, Debug, Default)]
pub struct PatternTable {
    hints: Vec<PatternHint>,
    matcher: RegexSet,
}

impl PatternTable {
    /// A bad entry goes to `skipped`. A fault that spoils the whole key is the error.
    pub fn read(documents: &[Node], room: usize, skipped: &mut Vec<Fault>) -> Result<Self, Fault> {
        let mut entries = Vec::new();
        for document in documents {
            entries.extend(document.entries("numbers with patterns, such as 200: ['^eks-batch-']")?);
        }
        if let Some(over) = entries.iter().flat_map(|(_, patterns)| patterns.items()).nth(room) {
            return Err(
                over.fault(format!("over the limit of {MAX_PATTERNS} patterns; use wider ones, or rules"))
            );
        }
        let (mut hints, mut translated) = (Vec::new(), Vec::new());
        for (key, patterns) in entries {
            let Ok(value) = whole_number(key).map_err(|fault| skipped.push(fault)) else { continue };
            for node in patterns.items() {
                match read_pattern(node) {
                    Ok((pattern, regex)) => {
                        hints.push(PatternHint { value, pattern, line: node.line });
                        translated.push(regex.as_str().to_owned());
                    }
                    Err(fault) => skipped.push(fault),
                }
            }
        }
        let matcher =
            RegexSetBuilder::new(translated).size_limit(MAX_COMPILED_TABLE).build().map_err(|_| Fault {
                line: hints.first().map_or(1, |hint| hint.line),
                message: "the patterns together compile to over 8 MiB; use fewer counted repeats".to_owned(),
            })?;
        Ok(Self { hints, matcher })
    }

    pub fn hints(&self) -> &[PatternHint] {
        &self.hints
    }

    /// The hints whose pattern is found anywhere in `name`.
    pub fn matching(&self, name: &str) -> impl Iterator<Item = &PatternHint> {
        let any = !self.hints.is_empty() && self.matcher.is_match(name);
        any.then(|| self.matcher.matches(name))
            .into_iter()
            .flatten()
            .filter_map(|index| self.hints.get(index))
    }

    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&PatternHint> {
        let matched: std::collections::BTreeSet<_> =
            names.flat_map(|name| self.matcher.matches(name)).collect();
        self.hints
            .iter()
            .enumerate()
            .filter(|(index, _)| !matched.contains(index))
            .map(|(_, hint)| hint)
            .collect()
    }
}

pub fn whole_number(node: &Node) -> Result<i64, Fault> {
    let text = node.text().unwrap_or_default().trim();
    // `200.0` is how a spreadsheet writes 200; `1.000` could be a thousand.
    let digits = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text).replace('_', "");
    digits.parse().map_err(|_| {
        node.fault(format!(
            "{:?} is not a whole number of 64 bits; write digits only, such as 200",
            clipped(text, 40)
        ))
    })
}

pub fn read_pattern(node: &Node) -> Result<(Arc<str>, Regex), Fault> {
    let text = node.text().ok_or_else(|| node.fault("a pattern must be text; put it in single quotes"))?;
    let text = text.trim_end_matches('\n');
    let refuse = |why: &str| node.fault(format!("pattern '{}' is skipped: {why}", clipped(text, 60)));
    if text.len() > MAX_PATTERN_BYTES {
        return Err(refuse("it is over the limit of 1 KiB; split it"));
    } else if text.is_empty() {
        return Err(refuse("it is empty; write '.*' to match every group"));
    } else if text.starts_with(['‘', '’', '“', '”']) {
        return Err(refuse("it is in curly quotes; use straight ones"));
    } else if text.contains(crate::render::breaks_yaml) {
        return Err(refuse(
            "it holds a line break or control character; give each pattern its own list item",
        ));
    }
    Ok((text.into(), go_regex(text).map_err(refuse)?))
}

/// Compiles a pattern to match what it would match in Go.
pub fn go_regex(pattern: &str) -> Result<Regex, &'static str> {
    let regex = RegexBuilder::new(&re2::to_rust(pattern)?).size_limit(MAX_COMPILED_PATTERN).build();
    regex.map_err(|_| "it is too large, or repeats a flag; simplify it")
}
