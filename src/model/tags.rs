//! A group's tags, and what they say to the helper.

use super::{NodeGroupName, Os, Taint, quantity};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::collections::BTreeMap;

pub const TAG_PREFIX: &str = "ca-priority-helper/";
pub const TEMPLATE_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";
pub const EKS_NODEGROUP_TAG: &str = "eks:nodegroup-name";
/// eksctl sets these two both as tags and as labels.
pub const EKSCTL_NODEGROUP_KEY: &str = "alpha.eksctl.io/nodegroup-name";
pub const EKSCTL_CLUSTER_KEY: &str = "alpha.eksctl.io/cluster-name";
const NODEGROUP_TAGS: [&str; 3] = [EKS_NODEGROUP_TAG, EKSCTL_NODEGROUP_KEY, "kops.k8s.io/instancegroup"];

/// Read once, when they are made, and not at each scoring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, String>", into = "BTreeMap<String, String>")]
pub struct Tags {
    all: BTreeMap<String, String>,
    nodegroup: Option<NodeGroupName>,
    steering: Steering,
    template: TemplateTags,
}

impl Tags {
    pub fn nodegroup(&self) -> Option<&str> {
        self.nodegroup.as_deref()
    }

    /// Whether EKS manages the group. The autoscaler then also asks EKS for its labels and taints.
    pub fn is_managed(&self) -> bool {
        self.all.contains_key(EKS_NODEGROUP_TAG)
    }

    /// The cluster and the node group, by which EKS knows a managed group.
    pub fn eks_names(&self) -> Option<(&str, &str)> {
        Some((self.all.get("eks:cluster-name")?, self.all.get(EKS_NODEGROUP_TAG)?))
    }

    /// As EKS tags a managed group, else from the autoscaler's usual discovery tag.
    pub fn cluster_name(&self) -> Option<&str> {
        let mut names = self.all.keys().filter_map(|key| key.strip_prefix("k8s.io/cluster-autoscaler/"));
        self.eks_names()
            .map(|names| names.0)
            .or_else(|| names.find(|name| *name != "enabled" && !name.contains('/')))
    }

    pub fn template(&self) -> &TemplateTags {
        &self.template
    }

    /// A label that the tags give already stays as it is.
    pub fn with_template_label(&self, key: &str, value: &str) -> Self {
        let mut all = self.all.clone();
        all.entry(format!("{TEMPLATE_PREFIX}label/{key}")).or_insert_with(|| value.to_owned());
        all.into()
    }

    pub fn steering(&self) -> &Steering {
        &self.steering
    }
}

/// A bad value is left out, with a warning.
impl From<BTreeMap<String, String>> for Tags {
    fn from(all: BTreeMap<String, String>) -> Self {
        let mut steering = Steering::default();
        for (key, value) in &all {
            let Some(name) = key.strip_prefix(TAG_PREFIX) else { continue };
            if let Err(expected) = steering.set(name, &value.trim().to_ascii_lowercase()) {
                steering.warnings.push(format!("tag {key}={value:?} is ignored: {expected}"));
            }
        }
        let nodegroup = NODEGROUP_TAGS.iter().find_map(|key| all.get(*key)).map(|name| name.as_str().into());
        Self { template: TemplateTags::of(&all), all, nodegroup, steering }
    }
}

impl From<Tags> for BTreeMap<String, String> {
    fn from(tags: Tags) -> Self {
        tags.all
    }
}

impl FromIterator<(String, String)> for Tags {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(tags: I) -> Self {
        BTreeMap::from_iter(tags).into()
    }
}

impl std::ops::Deref for Tags {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

/// What the autoscaler's `node-template` tags say of a group's nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateTags {
    pub labels: BTreeMap<SmolStr, SmolStr>,
    pub taints: Vec<Taint>,
    /// CPU in cores, and memory in bytes.
    pub resources: BTreeMap<SmolStr, f64>,
}

impl TemplateTags {
    pub fn of(tags: &BTreeMap<String, String>) -> Self {
        let named = |kind: &'static str| {
            tags.iter().filter_map(move |(key, value)| {
                Some((SmolStr::from(key.strip_prefix(TEMPLATE_PREFIX)?.strip_prefix(kind)?), value.as_str()))
            })
        };
        let taint = |(key, text): (SmolStr, &str)| {
            let (value, effect) = text.rsplit_once(':')?;
            Some(Taint { key, value: value.into(), effect: effect.parse().ok()? })
                .filter(|taint| !taint.is_passing())
        };
        Self {
            labels: named("label/").map(|(key, value)| (key, value.into())).collect(),
            taints: named("taint/").filter_map(taint).collect(),
            resources: named("resources/")
                .filter_map(|(name, amount)| Some((name, quantity::parse(amount)?)))
                .collect(),
        }
    }
}

/// What a group's own tags ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    pub pin: Option<i64>,
    pub bonus: Option<i64>,
    pub disabled: bool,
    pub os: Option<Os>,
    pub use_reservations: bool,
    pub warnings: Vec<String>,
}

impl Steering {
    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let boolean = || value.parse::<bool>().map_err(|_| "give true or false");
        match name {
            "priority" => {
                let pin = value.parse::<i64>().ok().filter(|pin| *pin >= 0);
                self.pin = Some(pin.ok_or("give a whole number, 0 or more")?);
            }
            "bonus" => self.bonus = Some(value.parse().map_err(|_| "give a whole number")?),
            "enabled" => self.disabled = !boolean()?,
            "use-reservations" => self.use_reservations = boolean()?,
            "os" => self.os = Some(value.parse().map_err(|_| "give linux or windows")?),
            _ => return Err("the known tags are priority, bonus, enabled, os and use-reservations"),
        }
        Ok(())
    }
}
