//! The `bonus`, `malus`, `priorities` and `tiers` keys: numbers, each with name patterns.

use super::{
    Pattern,
    pattern::Budget,
    yaml::{Fault, Node},
};
use crate::model::text::{breaks_yaml, clipped, is_blank};

use std::sync::Arc;

pub const MAX_PATTERNS: usize = 2000;
const MAX_PATTERN_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct PatternHint {
    pub value: i64,
    pub pattern: Arc<str>,
    pub line: usize,
    compiled: Pattern,
}

#[derive(Clone, Debug, Default)]
pub struct PatternTable {
    hints: Vec<PatternHint>,
}

impl PatternTable {
    /// A bad entry goes to `skipped`. A fault that spoils the whole key is the error.
    pub fn read(
        documents: &[Node],
        room: usize,
        budget: &mut Budget,
        skipped: &mut Vec<Fault>,
    ) -> Result<Self, Fault> {
        let mut entries = Vec::new();
        for document in documents {
            entries.extend(document.entries("numbers with patterns, such as 200: ['^eks-batch-']")?);
        }
        if let Some(over) = entries.iter().flat_map(|(_, patterns)| patterns.items()).nth(room) {
            return Err(
                over.fault(format!("over the limit of {MAX_PATTERNS} patterns; use wider ones, or rules"))
            );
        }
        let mut table = Self::default();
        for (key, patterns) in entries {
            let Ok(value) = whole_number(key).map_err(|fault| skipped.push(fault)) else { continue };
            for node in patterns.items() {
                let Ok((pattern, compiled)) = read_pattern(node).map_err(|fault| skipped.push(fault)) else {
                    continue;
                };
                budget.spend(compiled.bytes(), node)?;
                table.hints.push(PatternHint { value, pattern, line: node.line, compiled });
            }
        }
        Ok(table)
    }

    pub fn hints(&self) -> &[PatternHint] {
        &self.hints
    }

    /// For each hint, whether its pattern is found anywhere in `name`.
    pub fn matches(&self, name: &str) -> impl Iterator<Item = bool> {
        self.hints.iter().map(move |hint| hint.compiled.is_match(name))
    }

    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&PatternHint> {
        let names: Vec<_> = names.collect();
        self.hints.iter().filter(|hint| !names.iter().any(|name| hint.compiled.is_match(name))).collect()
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
