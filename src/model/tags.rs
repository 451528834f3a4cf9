//! A group's tags, and what they say to the helper.

use super::{NodeGroupName, Os};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const TAG_PREFIX: &str = "ca-priority-helper/";
const NODEGROUP_TAGS: [&str; 3] =
    ["eks:nodegroup-name", "alpha.eksctl.io/nodegroup-name", "kops.k8s.io/instancegroup"];

/// Read once, when they are made, and not at each scoring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, String>", into = "BTreeMap<String, String>")]
pub struct Tags {
    all: BTreeMap<String, String>,
    nodegroup: Option<NodeGroupName>,
    steering: Steering,
}

impl Tags {
    pub fn nodegroup(&self) -> Option<&str> {
        self.nodegroup.as_deref()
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
        Self { all, nodegroup, steering }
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

/// What a group's own tags ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steering {
    pub pin: Option<i64>,
    pub bonus: Option<i64>,
    pub disabled: bool,
    pub os: Os,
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
            "os" if value == "windows" => self.os = Os::Windows,
            "os" if value == "linux" => self.os = Os::Linux,
            "os" => return Err("give linux or windows"),
            _ => return Err("the known tags are priority, bonus, enabled, os and use-reservations"),
        }
        Ok(())
    }
}
