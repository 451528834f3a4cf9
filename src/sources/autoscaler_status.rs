//! The autoscaler's status ConfigMap, in its text form and its YAML form (from 1.30).

use crate::{
    cluster::ConfigMap,
    model::{Backoff, GroupName, STATUS_LIFETIME},
};
use jiff::{SignedDuration, Timestamp};
use serde_yaml::Value;
use std::collections::BTreeMap;

const TEXT_HEADER: &str = "Cluster-autoscaler status at ";
const UPDATED_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/last-updated";

#[derive(Debug, PartialEq)]
pub struct Status {
    pub time: Timestamp,
    pub groups: BTreeMap<GroupName, ScaleUp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScaleUp {
    Idle,
    InProgress,
    Backoff { since: Option<Timestamp>, error: ErrorCode },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "camelCase")]
pub enum ErrorCode {
    Timeout,
    CloudProviderError,
    #[default]
    Other,
}

impl Status {
    pub fn is_current(&self, now: Timestamp) -> bool {
        now.duration_since(self.time).abs() < STATUS_LIFETIME
    }

    pub fn scaling(&self) -> BTreeMap<GroupName, ScaleUp> {
        self.groups.clone().into_iter().filter(|(_, state)| *state != ScaleUp::Idle).collect()
    }
}

pub fn of_config_map(config_map: &ConfigMap) -> Result<Status, String> {
    let text = config_map.data.get("status");
    let updated = config_map.annotations.get(UPDATED_ANNOTATION).and_then(|time| go_time(time));
    text.and_then(|text| parse(text, updated)).ok_or_else(|| {
        format!("ConfigMap {} holds no status that can be read; check --status-configmap", config_map.name)
    })
}

fn parse(text: &str, updated: Option<Timestamp>) -> Option<Status> {
    let (time, groups) = match text.trim_start().strip_prefix(TEXT_HEADER) {
        Some(rest) => (go_time(rest), text_groups(rest)),
        None => {
            let root: Value = serde_yaml::from_str(text)
                .ok()
                .filter(|root: &Value| root.get("autoscalerStatus").or(root.get("nodeGroups")).is_some())?;
            let groups = root["nodeGroups"].as_sequence().into_iter().flatten().filter_map(yaml_group);
            (root["time"].as_str().and_then(go_time), groups.collect())
        }
    };
    Some(Status { time: time.or(updated)?, groups })
}

fn yaml_group(group: &Value) -> Option<(GroupName, ScaleUp)> {
    let scale_up = &group["scaleUp"];
    let since = scale_up["lastTransitionTime"].as_str().and_then(go_time);
    let error =
        scale_up["backoffInfo"]["errorCode"].as_str().and_then(|code| code.parse().ok()).unwrap_or_default();
    Some((
        group["name"].as_str()?.into(),
        state(scale_up["status"].as_str().unwrap_or_default(), since, error),
    ))
}

fn text_groups(text: &str) -> BTreeMap<GroupName, ScaleUp> {
    let blocks = text
        .split_once("NodeGroups:")
        .map(|(_, groups)| groups)
        .unwrap_or_default()
        .split("\n  Name:")
        .skip(1);
    let group = |block: &str| {
        let scale_up = block
            .split_once("ScaleUp:")
            .map_or("", |(_, rest)| rest.split("ScaleDown:").next().unwrap_or(rest));
        let since = scale_up.split_once("LastTransitionTime:").and_then(|(_, time)| go_time(time));
        Some((
            block.lines().next()?.trim().into(),
            state(scale_up.split_whitespace().next().unwrap_or_default(), since, ErrorCode::Other),
        ))
    };
    blocks.filter_map(group).collect()
}

fn state(word: &str, since: Option<Timestamp>, error: ErrorCode) -> ScaleUp {
    match word {
        "InProgress" => ScaleUp::InProgress,
        "Backoff" => ScaleUp::Backoff { since, error },
        _ => ScaleUp::Idle,
    }
}

/// RFC 3339, or Go's `2024-03-05 10:00:09.5 +0000 UTC`. Go's zero time, in year 1, is no time.
fn go_time(text: &str) -> Option<Timestamp> {
    let mut words = text.split_whitespace();
    let first = words.next()?;
    let time =
        first.parse().ok().or_else(|| format!("{first}T{}{}", words.next()?, words.next()?).parse().ok());
    time.filter(|time| *time > Timestamp::UNIX_EPOCH)
}

/// Adds what `status` shows to the Backoffs seen before, which outlast the status.
pub fn remember(
    before: &[Backoff],
    status: Option<&Status>,
    now: Timestamp,
    keep_for: SignedDuration,
) -> Vec<Backoff> {
    let recent = before.iter().filter(|backoff| now.duration_since(backoff.last_seen) < keep_for);
    let mut backoffs: BTreeMap<_, _> = recent
        .map(|backoff| {
            ((backoff.group.clone(), backoff.timed_out), Backoff { ongoing: false, ..backoff.clone() })
        })
        .collect();
    for (group, state, time) in
        status.iter().flat_map(|s| s.groups.iter().map(|(group, state)| (group, state, s.time)))
    {
        let ScaleUp::Backoff { since, error } = *state else { continue };
        let (timed_out, refused) = (error == ErrorCode::Timeout, error == ErrorCode::CloudProviderError);
        let continued = before
            .iter()
            .find(|backoff| backoff.ongoing && backoff.group == *group)
            .map(|backoff| backoff.since);
        let since = since.or(continued).unwrap_or(time).min(time);
        backoffs.insert(
            (group.clone(), timed_out),
            Backoff { group: group.clone(), since, last_seen: time, ongoing: true, timed_out, refused },
        );
    }
    backoffs.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2025-03-05T{time}Z").parse().unwrap()
    }

    #[test]
    fn the_text_form_is_read() {
        let text = "Cluster-autoscaler status at 2025-03-05 10:00:09.5 +0000 UTC:
Cluster-wide:
  ScaleUp:     Backoff (ready=3 registered=3)

NodeGroups:
  Name:        spot a
  Health:      Healthy (ready=0)
               LastTransitionTime: 2025-03-05 08:00:00 +0000 UTC m=+1.9
  ScaleUp:     Backoff (ready=0 cloudProviderTarget=0)
               LastProbeTime:      2025-03-05 10:00:09.4 +0000 UTC m=+900.1
               LastTransitionTime: 2025-03-05 10:58:01.2 +0100 CET m=+771.9

  Name:        spot-b
  ScaleUp:     Backoff (ready=0 cloudProviderTarget=0)
               LastTransitionTime: 0001-01-01 00:00:00 +0000 UTC
  ScaleDown:   NoCandidates (candidates=0)
               LastTransitionTime: 2025-03-05 08:00:00 +0000 UTC m=+1.9
";
        let groups = [
            ("spot a".into(), ScaleUp::Backoff { since: Some(at("09:58:01.2")), error: ErrorCode::Other }),
            ("spot-b".into(), ScaleUp::Backoff { since: None, error: ErrorCode::Other }),
        ];
        assert_eq!(parse(text, None), Some(Status { time: at("10:00:09.5"), groups: groups.into() }));
    }

    #[test]
    fn the_yaml_form_is_read() {
        let text = "autoscalerStatus: Running
nodeGroups:
- {name: a, scaleUp: {status: Backoff, backoffInfo: {errorCode: timeout}, lastTransitionTime: null}}
- {name: b, scaleUp: {status: InProgress}}
- {name: c}
time: 2025-03-05 10:00:09 +0000 UTC";
        let groups = [
            ("a".into(), ScaleUp::Backoff { since: None, error: ErrorCode::Timeout }),
            ("b".into(), ScaleUp::InProgress),
            ("c".into(), ScaleUp::Idle),
        ];
        assert_eq!(parse(text, None), Some(Status { time: at("10:00:09"), groups: groups.into() }));
        assert_eq!(parse("autoscalerStatus: Initializing", Some(at("10:00:00"))).unwrap().groups.len(), 0);
    }

    #[test]
    fn anything_else_is_unreadable() {
        for text in ["", "{", "- a", "words", "nodeGroups: 3", "Cluster-autoscaler status at noon"] {
            assert_eq!(parse(text, None), None, "{text}");
        }
    }

    #[test]
    fn a_backoff_keeps_its_start_and_outlasts_the_status() {
        let hour = SignedDuration::from_hours(1);
        let shown = |time| Status {
            time: at(time),
            groups: [("a".into(), ScaleUp::Backoff { since: None, error: ErrorCode::Other })].into(),
        };
        let first = remember(&[], Some(&shown("10:00:00")), at("10:00:00"), hour);
        let second = remember(&first, Some(&shown("10:04:00")), at("10:04:00"), hour);
        let after = remember(&second, None, at("10:05:00"), hour);
        let expected = Backoff {
            group: "a".into(),
            since: at("10:00:00"),
            last_seen: at("10:04:00"),
            ongoing: false,
            timed_out: false,
            refused: false,
        };
        assert_eq!(after, [expected]);
        assert_eq!(remember(&after, None, at("11:05:00"), hour), []);
    }
}
