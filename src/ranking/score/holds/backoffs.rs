//! A hold on each group that the autoscaler has backed off.

use super::evidence::Evidence;
use crate::model::{Backoff, Cause, Hold, Reach, STATUS_LIFETIME, shifted};

pub fn hold(backoff: &Backoff, evidence: &Evidence) -> Option<Hold> {
    let settings = evidence.settings;
    let group = evidence.groups.get(&backoff.group)?.group;
    let (cause, length, reason) = if backoff.timed_out {
        (Cause::Timeout, settings.timeout_hold, ", because its nodes did not arrive in time")
    } else if backoff.refused || evidence.explains(backoff) {
        // A refusal says nothing of the group. A failed launch has a hold of its own, which a new process can find again.
        let length = backoff.ongoing.then_some(STATUS_LIFETIME.min(settings.failure_hold))?;
        (
            Cause::Backoff,
            length,
            if backoff.refused { ", because AWS throttled or denied the resize" } else { "" },
        )
    } else {
        (Cause::Backoff, settings.failure_hold, "")
    };
    let text = format!("the autoscaler's status showed Backoff from {:.0}{reason}", backoff.since);
    let hold =
        Hold::new(cause, Reach::Group(group.name.clone()), text, Some(shifted(backoff.last_seen, length)));
    (!evidence
        .successes
        .of_group(&group.name)
        .any(|success| success.is_finished && success.event.at > backoff.last_seen))
    .then_some(Hold { is_sliding: backoff.ongoing, ..hold })
}
