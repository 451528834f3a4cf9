//! The annotation that each write leaves on the ConfigMap, for `plan` and for a restart.

use crate::{
    model::{Catalog, Settings, TagFilter},
    ranking::hints::HintTexts,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const ANNOTATION: &str = "ca-priority-helper/inputs";
pub const PRIORITIES_KEY: &str = "priorities";
const VERSION: u32 = 1;
/// An object's annotations share 256 KiB; some is left for other tools.
const MAX_BYTES: usize = 200 << 10;
/// Keeps each write small in a fleet with hundreds of types.
const MAX_CATALOG_BYTES: usize = 64 << 10;

/// Where the inputs are found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discovery {
    pub tags: TagFilter,
    pub hints_configmap: String,
    pub status_configmap: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub settings: Settings,
    pub discovery: Discovery,
    /// So that a key which stops parsing keeps its last good value across a restart.
    #[serde(default)]
    pub hints: HintTexts,
    /// So that a restart while a price source is down does not forget what was known.
    #[serde(default)]
    pub catalog: Option<Catalog>,
}

impl Record {
    pub fn new(settings: Settings, discovery: Discovery, hints: HintTexts, catalog: Catalog) -> Self {
        Self { version: VERSION, settings, discovery, hints, catalog: Some(catalog) }
    }

    /// `None` if the annotation is absent, was edited, or is of a later format.
    pub fn of(annotations: &BTreeMap<String, String>) -> Option<Self> {
        Self::parse(annotations.get(ANNOTATION)?)
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|record| record.version == VERSION)
    }

    /// Leaves out the catalog, and then the longest hints, until it fits.
    pub fn into_annotation(mut self) -> String {
        let mut text = json(&self);
        // The catalog is only measured alone where the whole is long enough for it to be too large.
        let is_too_large = |catalog: &mut Catalog| {
            text.len() > MAX_BYTES
                || (text.len() > MAX_CATALOG_BYTES && json(catalog).len() > MAX_CATALOG_BYTES)
        };
        if self.catalog.take_if(is_too_large).is_some() {
            text = json(&self);
        }
        while text.len() > MAX_BYTES
            && let Some((&longest, _)) = self.hints.iter().max_by_key(|(_, text)| text.len())
        {
            self.hints.remove(&longest);
            text = json(&self);
        }
        text
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranking::hints::Key;

    #[test]
    fn hints_too_long_for_an_annotation_are_left_out_of_it() {
        let discovery = Discovery {
            tags: "asg:a".parse().unwrap(),
            hints_configmap: "h".into(),
            status_configmap: "s".into(),
        };
        let hints = HintTexts::from([(Key::Bonus, "#".repeat(300 << 10)), (Key::Malus, "1: a".to_owned())]);
        let text = Record::new(Settings::default(), discovery, hints, Catalog::default()).into_annotation();
        assert_eq!(Record::parse(&text).unwrap().hints, HintTexts::from([(Key::Malus, "1: a".to_owned())]));
    }
}
