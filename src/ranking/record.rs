//! The annotation that each write leaves on the ConfigMap, for `plan` and for a restart.

use crate::{
    inputs::{
        hints::{HintTexts, Key, known_texts},
        snapshot::Snapshot,
    },
    model::{
        Activities, Catalog, Demand, InstanceType, LocalPrices, Preset, ReturnSettings, Settings, TagFilter,
        yes,
    },
    scheduling::node_template,
};
use serde::{Deserialize, Serialize, Serializer};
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
    pub returning: ReturnSettings,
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
    #[serde(serialize_with = "first_settings")]
    pub settings: Settings,
    pub discovery: Discovery,
    /// So that a key which stops parsing keeps its last good value across a restart.
    #[serde(default, serialize_with = "first_hints", deserialize_with = "known_texts")]
    pub hints: HintTexts,
    #[serde(default)]
    later: Later,
    /// So that a restart while a price source is down does not forget what was known.
    #[serde(default)]
    pub catalog: Option<Catalog>,
    /// These two are kept beside the catalog, because the first release refuses a catalog with a field that it does not know.
    #[serde(default)]
    pod_slots: BTreeMap<InstanceType, u32>,
    #[serde(default)]
    local_prices: Arc<LocalPrices>,
    /// So that the memory of earlier demand survives a restart.
    #[serde(default)]
    pub demand: Arc<Demand>,
    /// So that a restart or takeover while scaling activities cannot be read drops no hold.
    #[serde(default)]
    pub activities: Activities,
}

/// The first release drops an annotation with a setting or hint key that it does not know, so those are stored apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Later {
    rank_within_tiers: Option<bool>,
    tiers: Option<String>,
}

fn first_settings<S: Serializer>(settings: &Settings, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::to_value(settings).map_err(serde::ser::Error::custom)?;
    fields.as_object_mut().map(|fields| fields.remove("rank_within_tiers"));
    fields.serialize(serializer)
}

fn first_hints<S: Serializer>(hints: &HintTexts, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(hints.iter().filter(|(key, _)| **key != Key::Tiers))
}

impl Record {
    pub fn new(snapshot: &Snapshot, settings: Settings, discovery: Discovery) -> Self {
        let mut catalog = snapshot.catalog.only(&node_template::products(snapshot, settings.preset));
        let specs = Arc::make_mut(&mut catalog.specs).iter_mut();
        let pod_slots =
            specs.filter_map(|(name, spec)| Some((name.clone(), spec.pod_slots.take()?))).collect();
        let local_prices = std::mem::take(&mut catalog.local_prices);
        let (hints, demand) = (snapshot.hints.texts.clone(), snapshot.demand.clone());
        Self {
            version: VERSION,
            activities: behind_holds(snapshot, &settings),
            later: Later {
                rank_within_tiers: Some(settings.rank_within_tiers),
                tiers: hints.get(&Key::Tiers).cloned(),
            },
            settings,
            discovery,
            hints,
            catalog: Some(catalog),
            pod_slots,
            local_prices,
            demand,
        }
    }

    /// `None` if the annotation is absent. Fields that this version does not know are passed over.
    pub fn of(annotations: &BTreeMap<String, String>) -> Option<Result<Self, String>> {
        annotations.get(ANNOTATION).map(|text| Self::parse(text))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut record: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if record.version != VERSION {
            return Err(format!(
                "it has format version {}, and this release reads version {VERSION}",
                record.version
            ));
        }
        for (name, spec) in record.catalog.iter_mut().flat_map(|catalog| Arc::make_mut(&mut catalog.specs)) {
            spec.pod_slots = record.pod_slots.get(name).copied();
        }
        record.catalog.iter_mut().for_each(|catalog| catalog.local_prices = record.local_prices.clone());
        record.settings.rank_within_tiers = record.later.rank_within_tiers.unwrap_or(true);
        record.hints.extend(record.later.tiers.clone().map(|text| (Key::Tiers, text)));
        Ok(record)
    }

    /// Leaves out the catalog, then the demand and activities, and then the longest hints, until it fits.
    pub fn into_annotation(mut self) -> String {
        let mut text = json(&self);
        // The catalog is only measured alone where the whole is long enough for it to be too large.
        let is_too_large = |catalog: &mut Catalog| {
            text.len() > MAX_BYTES
                || (text.len() > MAX_CATALOG_BYTES && json(catalog).len() > MAX_CATALOG_BYTES)
        };
        if self.catalog.take_if(is_too_large).is_some() {
            (self.pod_slots, self.local_prices) = Default::default();
            text = json(&self);
        }
        if text.len() > MAX_BYTES {
            (self.demand, self.activities) = Default::default();
            text = json(&self);
        }
        while text.len() > MAX_BYTES
            && let Some((&longest, _)) = self.hints.iter().max_by_key(|(_, text)| text.len())
        {
            self.hints.remove(&longest);
            self.later.tiers.take_if(|_| longest == Key::Tiers);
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
    use crate::inputs::hints::Hints;

    fn discovery() -> Discovery {
        Discovery {
            tags: "asg:a".parse().unwrap(),
            hints_configmap: "h".into(),
            status_configmap: "s".into(),
            journal_configmap: "j".into(),
            watch_pods: true,
            returning: Default::default(),
        }
    }

    #[test]
    fn tiers_are_stored_where_the_first_release_does_not_look() {
        let snapshot = Snapshot {
            hints: Hints::from_file("{tiers: {1: a}, bonus: {1: b}}").into(),
            ..Snapshot::default()
        };
        let record =
            Record::new(&snapshot, Settings { rank_within_tiers: false, ..Settings::default() }, discovery());
        let text = record.clone().into_annotation();
        let stored: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            (stored["settings"].as_object().unwrap().len(), stored["hints"].as_object().unwrap().len()),
            (18, 1)
        );
        assert_eq!(Record::parse(&text).unwrap(), record);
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
