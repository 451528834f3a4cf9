//! The `bonus`, `malus` and `priorities` keys: numbers, each with name patterns.

use super::{
    Pattern,
    yaml::{Fault, Node},
};
use crate::model::text::{breaks_yaml, clipped, is_blank};
use regex::{RegexSet, RegexSetBuilder};
use std::sync::Arc;

pub const MAX_PATTERNS: usize = 2000;
const MAX_PATTERN_BYTES: usize = 1024;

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
    /// Each with its index in `hints`.
    plain: Vec<(usize, Pattern)>,
    /// One automaton is far smaller than a regex for each.
    regexes: RegexSet,
    regex_indices: Vec<usize>,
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
        let (mut table, mut regexes) = (Self::default(), Vec::new());
        for (key, patterns) in entries {
            let Ok(value) = whole_number(key).map_err(|fault| skipped.push(fault)) else { continue };
            for node in patterns.items() {
                let Ok((pattern, compiled)) = read_pattern(node).map_err(|fault| skipped.push(fault)) else {
                    continue;
                };
                if let Pattern::Regex(regex) = compiled {
                    regexes.push(regex.as_str().to_owned());
                    table.regex_indices.push(table.hints.len());
                } else {
                    table.plain.push((table.hints.len(), compiled));
                }
                table.hints.push(PatternHint { value, pattern, line: node.line });
            }
        }
        table.regexes =
            RegexSetBuilder::new(regexes).size_limit(MAX_COMPILED_TABLE).build().map_err(|_| Fault {
                line: table.hints.first().map_or(1, |hint| hint.line),
                message: "the patterns together compile to over 8 MiB; use fewer counted repeats".to_owned(),
            })?;
        Ok(table)
    }

    pub fn hints(&self) -> &[PatternHint] {
        &self.hints
    }

    fn matching_indices(&self, name: &str) -> impl Iterator<Item = usize> {
        let plain =
            self.plain.iter().filter(move |(_, pattern)| pattern.is_match(name)).map(|(index, _)| *index);
        let any = !self.regex_indices.is_empty() && self.regexes.is_match(name);
        let by_regex = any.then(|| self.regexes.matches(name)).into_iter().flatten();
        plain.chain(by_regex.filter_map(|index| self.regex_indices.get(index).copied()))
    }

    /// The hints whose pattern is found anywhere in `name`.
    pub fn matching(&self, name: &str) -> impl Iterator<Item = &PatternHint> {
        self.matching_indices(name).filter_map(|index| self.hints.get(index))
    }

    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&PatternHint> {
        let matched: std::collections::BTreeSet<_> =
            names.flat_map(|name| self.matching_indices(name)).collect();
        self.hints
            .iter()
            .enumerate()
            .filter(|(index, _)| !matched.contains(index))
            .map(|(_, hint)| hint)
            .collect()
    }
}

pub fn whole_number(node: &Node) -> Result<i64, Fault> {
    let text = node.text().unwrap_or_default().trim_matches(is_blank);
    // `200.0` is how a spreadsheet writes 200; `1.000` could be a thousand.
    let digits = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text).replace('_', "");
    digits.parse().map_err(|_| {
        node.fault(format!(
            "{:?} is not a whole number of 64 bits; write digits only, such as 200",
            clipped(text, 40)
        ))
    })
}

pub fn read_pattern(node: &Node) -> Result<(Arc<str>, Pattern), Fault> {
    let text = node.text().ok_or_else(|| node.fault("a pattern must be text; put it in single quotes"))?;
    let text = text.trim_end_matches('\n');
    let refuse = |why: &str| node.fault(format!("pattern '{}' is skipped: {why}", clipped(text, 60)));
    if text.len() > MAX_PATTERN_BYTES {
        return Err(refuse("it is over the limit of 1 KiB; split it"));
    } else if text.is_empty() {
        return Err(refuse("it is empty; write '.*' to match every group"));
    } else if text.starts_with(['‘', '’', '“', '”']) {
        return Err(refuse("it is in curly quotes; use straight ones"));
    } else if text.contains(breaks_yaml) {
        return Err(refuse(
            "it holds a line break or control character; give each pattern its own list item",
        ));
    }
    Ok((text.into(), Pattern::new(text).map_err(refuse)?))
}
