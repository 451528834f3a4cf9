//! Scaling activities: launches that failed or succeeded, and instances that were lost.

use super::{Action, Aws, AwsError, named, pages::Pages};
use crate::model::{GroupName, InstanceEvent, Origin, text::clipped};
use aws_sdk_autoscaling::{
    operation::describe_scaling_activities::{
        DescribeScalingActivitiesError, DescribeScalingActivitiesOutput,
    },
    primitives::DateTime,
    types::Filter,
};
use jiff::Timestamp;

const INTERRUPTION_CAUSES: [&str; 2] =
    ["Spot Instance interruption notice", "instance rebalance recommendation"];

const AWS_OWN_CAUSES: [&str; 3] = [
    "to aid in balancing the group's zones",
    "to balance instances in zones",
    "instance rebalance recommendation",
];

#[derive(Clone, Debug)]
pub struct Activity {
    pub id: String,
    /// Timed at the activity's start.
    pub event: InstanceEvent,
    pub outcome: Outcome,
    pub is_finished: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Launching,
    Launched,
    Failed { message: String, at: Timestamp, origin: Origin, requested_at: Option<Timestamp> },
    Terminated(Ending),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Interrupted,
    /// A health check found it terminated or stopped.
    Vanished,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// One short try for each page.
    Polling,
    /// With the SDK's retries.
    Patient,
}

/// Unfinished activities come first, and then the newest.
pub struct ActivityPages<'a> {
    pages: Pages<'a, DescribeScalingActivitiesOutput, DescribeScalingActivitiesError>,
    /// What has not been read yet.
    pub rest: Cursor,
}

/// A place in a listing of activities, from which it can be resumed.
#[derive(Clone)]
pub struct Cursor {
    since: Timestamp,
    token: Option<String>,
}

impl Cursor {
    pub fn restarted(&self) -> Self {
        self.since.into()
    }
}

impl From<Timestamp> for Cursor {
    fn from(since: Timestamp) -> Self {
        Self { since, token: None }
    }
}

impl ActivityPages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Activity>>, AwsError> {
        let Some(page) = self.pages.next().await? else { return Ok(None) };
        self.rest.token = page.next_token.clone();
        Ok(Some(page.activities().iter().filter_map(activity).collect()))
    }

    pub fn has_more(&self) -> bool {
        self.pages.has_more()
    }
}

impl Aws {
    pub fn activities(
        &self,
        group: Option<&GroupName>,
        from: impl Into<Cursor>,
        pace: Pace,
    ) -> ActivityPages<'_> {
        let rest: Cursor = from.into();
        let lower_bound =
            Filter::builder().name("StartTimeLowerBound").values(format!("{:.0}", rest.since)).build();
        let client = if pace == Pace::Polling { &self.autoscaling_for_polls } else { &self.autoscaling };
        let request = client
            .describe_scaling_activities()
            .set_auto_scaling_group_name(group.map(ToString::to_string))
            .filters(lower_bound)
            .set_next_token(rest.token.clone())
            .max_records(100);
        let pages = self.pages(Action::DescribeScalingActivities, request.into_paginator().send(), |page| {
            page.next_token()
        });
        ActivityPages { pages, rest }
    }
}

fn activity(raw: &aws_sdk_autoscaling::types::Activity) -> Option<Activity> {
    let time = |time: &DateTime| Timestamp::from_millisecond(time.to_millis().ok()?).ok();
    let started = time(raw.start_time()?)?;
    let description = raw.description().unwrap_or_default();
    let (status, cause) = (raw.status_code()?.as_str(), raw.cause().unwrap_or_default());
    let is_finished = matches!(status, "Successful" | "Failed" | "Cancelled");
    let outcome = if description.starts_with("Launching a new EC2 instance") {
        let is_for_warm_pool = description.contains("into warm pool");
        match status {
            "Failed" | "Cancelled" => {
                let in_description = description.split_once("Status Reason:").map(|(_, reason)| reason);
                let message = named::<&str>(raw.status_message()).or(in_description).unwrap_or_default();
                let is_own = is_for_warm_pool || AWS_OWN_CAUSES.iter().any(|sign| cause.contains(sign));
                Outcome::Failed {
                    message: clipped(message.trim(), 600).into_owned(),
                    at: raw.end_time().and_then(time).map_or(started, |ended| ended.max(started)),
                    origin: if is_own { Origin::Aws } else { Origin::ScaleUp },
                    requested_at: request_time(cause),
                }
            }
            _ if is_for_warm_pool => Outcome::Other,
            "Successful" => Outcome::Launched,
            _ => Outcome::Launching,
        }
    } else if description.starts_with("Terminating EC2 instance") && !description.contains("warm pool") {
        // The cause also shows on the replacement's launch; counting removals counts each loss once.
        Outcome::Terminated(if INTERRUPTION_CAUSES.iter().any(|sign| cause.contains(sign)) {
            Ending::Interrupted
        } else if cause.contains("EC2 health check") && cause.contains("terminated or stopped") {
            Ending::Vanished
        } else {
            Ending::Other
        })
    } else {
        Outcome::Other
    };
    let details: serde_json::Value =
        raw.details().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut words = description.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let event = InstanceEvent {
        group: named(raw.auto_scaling_group_name())?,
        at: started,
        instance: named(words.find(|word| word.starts_with("i-"))),
        zone: named(details.get("Availability Zone").and_then(|zone| zone.as_str())),
        subnet: named(details.get("Subnet ID").and_then(|subnet| subnet.as_str())),
    };
    Some(Activity { id: raw.activity_id().unwrap_or_default().to_owned(), event, outcome, is_finished })
}

/// From `At 2025-03-05T10:00:09Z a user request explicitly set group desired capacity …`.
fn request_time(cause: &str) -> Option<Timestamp> {
    cause.rsplit_once(" a user request")?.0.rsplit(' ').next()?.parse().ok()
}
