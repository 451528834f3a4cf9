//! The annotation that each write leaves on the ConfigMap, for `plan` and for a restart.

use crate::model::{GroupName, ManagedGroup};
use crate::{
    inputs::{
        hints::{HintTexts, known_texts},
        snapshot::Snapshot,
    },
    model::{Activities, Catalog, Demand, MoveSettings, Preset, Settings, TagFilter, yes},
    scheduling::node_template,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub const ANNOTATION: &str = "ca-priority-helper/inputs";
pub const PRIORITIES_KEY: &str = "priorities";
/// Beside it: the table that was there before our first write.
pub const ORIGINAL_KEY: &str = "original-priorities";
pub const JOURNAL_CONFIGMAP: &str = "cluster-autoscaler-priority-journal";
const VERSION: u32 = 1;
/// An object's annotations share 256 KiB; some is left for other tools.
const MAX_BYTES: usize = 200 << 10;
/// Keeps each write small in a fleet with hundreds of types.
const MAX_CATALOG_BYTES: usize = 64 << 10;

const FAILURES_KEPT: usize = 60;
const LAUNCHES_KEPT: usize = 100;

/// Where the inputs are found, and all other flags that commands need beside the scoring.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discovery {
    pub tags: TagFilter,
    pub hints_configmap: String,
    pub status_configmap: String,
    #[serde(default = "journal_configmap")]
    pub journal_configmap: String,
    #[serde(default = "yes")]
    pub watch_pods: bool,
    #[serde(default)]
    #[serde(rename = "returning")]
    pub moves: MoveSettings,
}

fn journal_configmap() -> String {
    JOURNAL_CONFIGMAP.to_owned()
}

impl Discovery {
    pub fn watches_pods(&self, settings: &Settings) -> bool {
        self.watch_pods && settings.preset == Preset::Balanced
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub settings: Settings,
    pub discovery: Discovery,
    /// So that a key which stops parsing keeps its last good value across a restart.
    #[serde(default, deserialize_with = "known_texts")]
    pub hints: HintTexts,
    /// So that a restart while a price source is down does not forget what was known.
    #[serde(default)]
    pub catalog: Option<Catalog>,
    /// So that the memory of earlier demand survives a restart.
    #[serde(default)]
    pub demand: Arc<Demand>,
    /// So that a restart or takeover while scaling activities cannot be read drops no hold.
    #[serde(default)]
    pub activities: Activities,
    /// Whether the user's own table still stands in for the hint `tiers`. Once false, it stays so.
    #[serde(default)]
    pub keeps_table: bool,
    /// So that a restart while EKS cannot be asked does not forget the labels and taints of an empty managed node group.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub managed_groups: BTreeMap<GroupName, ManagedGroup>,
    /// Why the leader cannot store its journal, which the journal itself can then not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub journal_problem: Option<String>,
}

/// Version 1 was also written with these fields outside their places, where its first readers would pass over them.
fn migrate(stored: &mut Value) {
    let mut shift = |from: &str, parent: &str, key: &str| {
        let value = stored.pointer_mut(from).map(Value::take).filter(|value| !value.is_null());
        if let Some((value, parent)) = value.zip(stored.pointer_mut(parent).and_then(Value::as_object_mut)) {
            parent.insert(key.to_owned(), value);
        }
    };
    shift("/later/rank_within_tiers", "/settings", "rank_within_tiers");
    shift("/later/tiers", "/hints", "tiers");
    shift("/local_prices", "/catalog", "local_prices");
    let slots = stored.get_mut("pod_slots").map(Value::take).unwrap_or_default();
    let specs = stored.pointer_mut("/catalog/specs").and_then(Value::as_object_mut);
    for (name, spec) in specs.into_iter().flatten() {
        spec.as_object_mut()
            .zip(slots.get(name))
            .map(|(spec, slots)| spec.insert("pod_slots".to_owned(), slots.clone()));
    }
}

impl Record {
    pub fn new(snapshot: &Snapshot, settings: Settings, discovery: Discovery) -> Self {
        Self {
            version: VERSION,
            activities: behind_holds(snapshot, &settings),
            keeps_table: snapshot.keeps_table(settings.preset),
            managed_groups: snapshot.last_shown(),
            catalog: Some(snapshot.catalog.only(&node_template::products(snapshot, settings.preset))),
            settings,
            discovery,
            hints: snapshot.hints.texts.clone(),
            demand: snapshot.demand.clone(),
            journal_problem: None,
        }
    }

    /// `None` if the annotation is absent. Fields that this version does not know are passed over.
    pub fn of(annotations: &BTreeMap<String, String>) -> Option<Result<Self, String>> {
        annotations.get(ANNOTATION).map(|text| Self::parse(text))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut stored = serde_json::from_str(text).map_err(|error| error.to_string())?;
        migrate(&mut stored);
        let record: Self = serde_json::from_value(stored).map_err(|error| error.to_string())?;
        if record.version != VERSION {
            return Err(format!(
                "it has format version {}, and this release reads version {VERSION}",
                record.version
            ));
        }
        Ok(record)
    }

    /// Leaves out the catalog, then the demand, activities and managed node groups, and then the longest hints, until it fits.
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
        if text.len() > MAX_BYTES {
            (self.demand, self.activities, self.managed_groups) = Default::default();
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

/// The newest failures, and the launches that could have ended their holds.
fn behind_holds(snapshot: &Snapshot, settings: &Settings) -> Activities {
    let mut failures = snapshot.activities.failures.clone();
    failures.retain(|failure| snapshot.now.duration_since(failure.last) < settings.lookback());
    failures.sort_by_key(|failure| Reverse(failure.last));
    failures.truncate(FAILURES_KEPT);
    let since = failures.last().map_or(jiff::Timestamp::MAX, |oldest| oldest.last);
    let mut launches: Vec<_> =
        snapshot.activities.launches.iter().filter(|launch| launch.at >= since).collect();
    launches.sort_by_key(|launch| Reverse(launch.at));
    let mut seen = BTreeSet::new();
    let latest = launches.into_iter().filter(|launch| seen.insert((&launch.group, &launch.zone)));
    Activities { failures, launches: latest.take(LAUNCHES_KEPT).cloned().collect(), ..Activities::default() }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::hints::Key;

    fn discovery() -> Discovery {
        Discovery {
            tags: "asg:a".parse().unwrap(),
            hints_configmap: "h".into(),
            status_configmap: "s".into(),
            journal_configmap: "j".into(),
            watch_pods: true,
            moves: Default::default(),
        }
    }

    #[test]
    fn what_version_1_kept_apart_is_read_and_then_stored_in_its_place() {
        let output: Value = serde_json::from_str(include_str!("../../tests/data/output-v1.json")).unwrap();
        let mut stored: Value =
            serde_json::from_str(output["metadata"]["annotations"][ANNOTATION].as_str().unwrap()).unwrap();
        let as_written = Record::parse(&stored.to_string()).unwrap();
        assert!(as_written.settings == Settings::default() && as_written.discovery.moves.return_to_spot);
        assert_eq!((as_written.hints.len(), as_written.activities.failures.len()), (1, 1));

        stored["later"] = serde_json::json!({"rank_within_tiers": false, "tiers": "1: a"});
        stored["pod_slots"] = serde_json::json!({"m5.xlarge": 58});
        stored["local_prices"] = serde_json::json!({"us-east-1-bos-1": {"linux": {"m5.xlarge": 0.24}}});
        let record = Record::parse(&stored.to_string()).unwrap();
        let catalog = record.catalog.as_ref().unwrap();
        assert_eq!((record.settings.rank_within_tiers, &*record.hints[&Key::Tiers]), (false, "1: a"));
        assert_eq!((catalog.specs[&"m5.xlarge".into()].pod_slots, catalog.local_prices.len()), (Some(58), 1));
        let text = record.clone().into_annotation();
        assert!(!text.contains("later") && Record::parse(&text).unwrap() == record, "{text}");
    }

    #[test]
    fn a_setting_of_a_later_release_is_passed_over_and_a_later_format_is_named() {
        let discovery = serde_json::json!({"tags": "asg:a".parse::<TagFilter>().unwrap(), "hints_configmap": "h", "status_configmap": "s"});
        let mut stored =
            serde_json::json!({"version": 1, "settings": Settings::default(), "discovery": discovery});
        stored["settings"]["malus_for_rain"] = 5.into();
        stored["hints"] = serde_json::json!({"omens": "1: a"});
        assert_eq!(Record::parse(&stored.to_string()).unwrap().settings, Settings::default());
        stored["version"] = 2.into();
        assert!(Record::parse(&stored.to_string()).unwrap_err().contains("format version 2"));
    }

    #[test]
    fn hints_too_long_for_an_annotation_are_left_out_of_it() {
        let hints = HintTexts::from([(Key::Bonus, "#".repeat(300 << 10)), (Key::Malus, "1: a".to_owned())]);
        let text = Record { hints, ..Record::new(&Snapshot::default(), Settings::default(), discovery()) }
            .into_annotation();
        assert_eq!(Record::parse(&text).unwrap().hints, HintTexts::from([(Key::Malus, "1: a".to_owned())]));
    }
}
