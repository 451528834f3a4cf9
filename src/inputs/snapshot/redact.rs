//! Takes account ids out of a snapshot without changing the ranking that it gives.

use super::Snapshot;
use crate::{
    inputs::hints::{Hints, Key},
    model::{GroupName, TAG_PREFIX},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::sync::Arc;

const ACCOUNT_ID_DIGITS: usize = 12;

impl super::SnapshotFile {
    /// Fit to be shared: without account ids, and without the names of anything that runs in the cluster.
    pub fn redacted(mut self) -> Self {
        let names = self.inputs.groups.iter().map(|group| group.name.clone()).collect();
        let mut redactor = Redactor { ids: Vec::new(), names };
        self = self.anonymised();
        self.inputs = self.inputs.redacted(&mut redactor);
        self.cluster = redactor.strings(&self.cluster);
        self
    }
}

impl Snapshot {
    /// Each account id becomes one stand-in everywhere, so that rules still match the same tags.
    ///
    /// Group names stay whole, since the published document is made of them; so does a number that is in one.
    fn redacted(mut self, redactor: &mut Redactor) -> Self {
        for group in Arc::make_mut(&mut self.groups) {
            group.tags = group
                .tags
                .iter()
                .map(|(key, value)| (redactor.tag(key, key), redactor.tag(key, value)))
                .collect();
            group.unreadable = group.unreadable.as_deref().map(|why| redactor.text(why));
        }
        // Labels and taints get the same stand-ins in groups and in pods, so that the same pods still fit.
        self.node_traits = redactor.strings(&self.node_traits);
        self.managed_groups = redactor.strings(&self.managed_groups);
        self.demand = redactor.strings(&self.demand);
        for failure in &mut Arc::make_mut(&mut self.activities).failures {
            failure.message = redactor.text(&failure.message);
        }
        for why in self.gaps.values_mut() {
            *why = redactor.text(why);
        }
        // A 12-digit number in the rules that no tag holds is a weight, or part of a name pattern.
        let mut texts = self.hints.texts.clone();
        if let Some(rules) = texts.get_mut(&Key::Rules) {
            *rules = replace_ids(rules, |id| redactor.known(id));
            self.hints = Arc::new(Hints::from_texts(&texts));
        }
        self
    }
}

struct Redactor {
    ids: Vec<String>,
    names: Vec<GroupName>,
}

impl Redactor {
    fn known(&self, id: &str) -> Option<String> {
        self.ids.iter().position(|known| known == id).map(|index| format!("{:012}", index + 1))
    }

    fn text(&mut self, text: &str) -> String {
        replace_ids(text, |id| {
            if self.known(id).is_none() && !self.names.iter().any(|name| name.contains(id)) {
                self.ids.push(id.to_owned());
            }
            self.known(id)
        })
    }

    /// Redacts every string value in `data`.
    fn strings<T: Clone + Serialize + DeserializeOwned>(&mut self, data: &T) -> T {
        let mut json = serde_json::to_value(data).unwrap_or_default();
        let mut pending = vec![&mut json];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = self.text(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        serde_json::from_value(json).unwrap_or_else(|_| data.clone())
    }

    fn tag(&mut self, key: &str, text: &str) -> String {
        if key.starts_with(TAG_PREFIX) { text.to_owned() } else { self.text(text) }
    }
}

fn replace_ids(text: &str, mut stand_in: impl FnMut(&str) -> Option<String>) -> String {
    let mut out = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_id = word.len() == ACCOUNT_ID_DIGITS && word.bytes().all(|b| b.is_ascii_digit());
        match is_id.then(|| stand_in(word)).flatten() {
            Some(stand_in) => out.push_str(&piece.replacen(word, &stand_in, 1)),
            None => out.push_str(piece),
        }
    }
    out
}
