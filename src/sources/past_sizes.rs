//! The groups' sizes in the last weeks, from their launches and terminations. Only commands read these.

use crate::{
    aws::{Aws, AwsError, Outcome, Pace},
    inputs::snapshot::Snapshot,
    model::*,
};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use std::{cmp::Reverse, collections::BTreeMap};

/// These limits bound the calls, whose rate limit is shared with the autoscaler.
const MOST_GROUPS: usize = 50;
const MOST_PAGES_FOR_A_GROUP: usize = 30;
const CONCURRENT_CALLS: usize = 3;

/// For the groups with the most instances. A very busy group's reach back less far.
pub async fn read(snapshot: &Snapshot, aws: &Aws) -> Result<BTreeMap<GroupName, PastSizes>, AwsError> {
    let mut groups = Vec::from_iter(snapshot.groups.iter());
    groups.sort_by_key(|group| Reverse(group.instances.len()));
    let each =
        Vec::from_iter(groups.into_iter().take(MOST_GROUPS).map(|group| of_group(group, snapshot.now, aws)));
    stream::iter(each).buffer_unordered(CONCURRENT_CALLS).try_collect().await
}

async fn of_group(group: &Group, now: Timestamp, aws: &Aws) -> Result<(GroupName, PastSizes), AwsError> {
    let mut since = shifted(now, -PAST_SIZES_REACH).max(group.created.unwrap_or(Timestamp::MIN));
    let (mut pages, mut changes) = (aws.activities(Some(&group.name), since, Pace::Patient), BTreeMap::new());
    for read in 1..=MOST_PAGES_FOR_A_GROUP {
        let Some(page) = pages.next().await? else { break };
        if let Some(oldest) = page.last().filter(|_| read == MOST_PAGES_FOR_A_GROUP && pages.has_more()) {
            since = oldest.event.at;
        }
        for activity in page {
            let change = match activity.outcome {
                Outcome::Launched | Outcome::Launching => 1,
                Outcome::Terminated(_) if activity.is_finished => -1,
                _ => continue,
            };
            changes.insert(activity.id, (activity.event.at, change));
        }
    }
    let sizes = PastSizes::of(group.instances.len() as u32, changes.into_values().collect(), since, now);
    Ok((group.name.clone(), sizes))
}
