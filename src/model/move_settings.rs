//! What a user can set about moves.

use jiff::{SignedDuration, Timestamp, civil::Time, tz::TimeZone};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// On a node that is being moved. It holds the whole state of the move.
pub const MOVE_ANNOTATION: &str = "ca-priority-helper/return";
/// With the value `off` on the output ConfigMap, it stops every move. No Helm or Argo CD sync removes it there.
pub const STOP_ANNOTATION: &str = "ca-priority-helper/moves";
/// The same until the time in its value. It is another key, so that one left over never gets in the way of `kubectl annotate`.
pub const STOP_UNTIL_ANNOTATION: &str = "ca-priority-helper/moves-off-until";
/// On a node whose `scale-down-disabled` annotation 0.2.0 has set, and that is to be removed again. It names the install.
pub const SCALE_DOWN_PAUSED: &str = "ca-priority-helper/scale-down-paused";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// The label of a placeholder, and a toleration by which it is known among the waiting pods.
pub const PLACEHOLDER_KEY: &str = "ca-priority-helper/placeholder";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MoveSettings {
    #[serde(rename = "is_on")]
    pub return_to_spot: bool,
    pub consolidates: bool,
    pub restarts_single_replicas: bool,
    pub least_age: SignedDuration,
    /// `None` for the default, which depends on `consolidates`.
    pub concurrency: Option<Concurrency>,
    pub window: Option<Window>,
    /// For making room. Every other wait is a multiple of it.
    pub timeout: SignedDuration,
    pub placeholder_namespace: String,
    pub placeholder_image: String,
    pub placeholder_priority_class: Option<String>,
    /// In place of those in its Deployment.
    pub autoscaler_flags: Option<String>,
}

impl Default for MoveSettings {
    fn default() -> Self {
        Self {
            return_to_spot: false,
            consolidates: false,
            restarts_single_replicas: false,
            least_age: SignedDuration::from_mins(30),
            concurrency: None,
            window: None,
            timeout: SignedDuration::from_mins(10),
            placeholder_namespace: "ca-priority-helper-placeholders".to_owned(),
            placeholder_image: "registry.k8s.io/pause:3.10".to_owned(),
            placeholder_priority_class: None,
            autoscaler_flags: None,
        }
    }
}

/// How many nodes may move at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Concurrency {
    Nodes(u32),
    Share { percent: u32 },
}

impl Concurrency {
    /// Each move asks the API server about its node and its placeholders every two seconds.
    const MOST_NODES: u32 = 50;
}

impl FromStr for Concurrency {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str, most| text.trim().parse().ok().filter(|number| (1..=most).contains(number));
        let parsed = match text.strip_suffix('%') {
            Some(share) => number(share, 100).map(|percent| Self::Share { percent }),
            None => number(text, Self::MOST_NODES).map(Self::Nodes),
        };
        parsed.ok_or("give a number of nodes from 1 to 50, or a share of the nodes such as 10%")
    }
}

/// Why a node is moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MoveReason {
    #[default]
    ReturnToSpot,
    Consolidation,
    Drain,
}

impl MoveReason {
    /// The key of the rule that selects groups for it.
    pub fn rule(self) -> &'static str {
        match self {
            Self::ReturnToSpot => "returnToSpot",
            Self::Consolidation => "consolidate",
            Self::Drain => "drain",
        }
    }
}

impl MoveSettings {
    pub fn moves_nodes(&self) -> bool {
        self.return_to_spot || self.consolidates
    }

    pub fn allows(&self, reason: MoveReason) -> bool {
        match reason {
            MoveReason::ReturnToSpot => self.return_to_spot,
            MoveReason::Consolidation => self.consolidates,
            MoveReason::Drain => self.moves_nodes(),
        }
    }

    /// In a cluster of that many nodes. A share is rounded up, so that a small cluster can move one.
    pub fn most_at_once(&self, nodes: usize) -> usize {
        let usual =
            if self.consolidates { Concurrency::Share { percent: 10 } } else { Concurrency::Nodes(1) };
        let most = match self.concurrency.unwrap_or(usual) {
            Concurrency::Nodes(count) => count as usize,
            Concurrency::Share { percent } => (nodes * percent as usize).div_ceil(100),
        };
        most.clamp(1, Concurrency::MOST_NODES as usize)
    }
}

/// A part of each day, in UTC. It may span midnight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    from: Time,
    to: Time,
}

impl Window {
    pub fn is_open(self, now: Timestamp) -> bool {
        let time = TimeZone::UTC.to_datetime(now).time();
        if self.from < self.to {
            (self.from..self.to).contains(&time)
        } else {
            !(self.to..self.from).contains(&time)
        }
    }
}

impl FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = |text: &str| Time::strptime("%H:%M", text.trim().replace("24:00", "00:00")).ok();
        let window = text
            .split_once(['-', '–'])
            .and_then(|(from, to)| Some(Self { from: time(from)?, to: time(to)? }));
        window
            .filter(|window| window.from != window.to)
            .ok_or("give two different times of day in UTC, such as 22:00-06:00")
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{} UTC", self.from.strftime("%H:%M"), self.to.strftime("%H:%M"))
    }
}

/// In dollars, after commitments. An eviction is a disturbance, however safe it is.
pub const LEAST_MONTHLY_SAVING_FOR_A_POD: f64 = 10.0;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_may_span_midnight() {
        let times = ["00:00", "05:59", "06:00", "21:59", "22:00"]
            .map(|time| format!("2027-01-01T{time}Z").parse().unwrap());
        for (text, open) in [
            ("22:00-06:00", [1, 1, 0, 0, 1]),
            ("6:00 - 22:00", [0, 0, 1, 1, 0]),
            ("22:00-24:00", [0, 0, 0, 0, 1]),
        ] {
            assert_eq!(
                times.map(|time| u8::from(text.parse::<Window>().unwrap().is_open(time))),
                open,
                "{text}"
            );
        }
        assert!(
            ["", "22-6", "10:00-10:00", "25:00-01:00", "22:00-06:00 CET"]
                .iter()
                .all(|text| text.parse::<Window>().is_err())
        );
    }
}
