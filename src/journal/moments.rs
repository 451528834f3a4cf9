//! The last minutes of rankings, in brief. A node joins a minute or more after it was chosen, and by
//! then the pods and the ranking are others.

use crate::{
    model::{Demand, GroupName, Hold, Merit, RankedGroup, State},
    ranking::decision::Decision,
};
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;

/// The autoscaler gives up on a node after 15 minutes.
const LONGEST_BOOT: SignedDuration = SignedDuration::from_mins(20);
/// The autoscaler acts on what it saw up to this long before.
const SCAN_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
const MOMENTS_KEPT: std::ops::RangeInclusive<usize> = 8..=100;
/// Over all moments.
const STANDINGS_KEPT: usize = 20_000;

pub struct Moment {
    pub time: Timestamp,
    pub demand: Arc<Demand>,
    /// In the ranking's order.
    pub standings: Vec<Standing>,
}

pub struct Standing {
    pub group: GroupName,
    pub priority: i64,
    pub merit: Merit,
    pub at_maximum: bool,
    pub is_overridden: bool,
    pub cannot_launch: bool,
    /// The share of its next nodes' price that no commitment had room for.
    pub uncommitted_share: f64,
    pub held_by: Option<Arc<Hold>>,
}

fn standing(group: &RankedGroup, demand: &Demand) -> Standing {
    let demoted_by = group.demoted_by().filter(|_| group.state == State::Held);
    Standing {
        group: group.name.clone(),
        priority: group.priority,
        merit: Merit::of(group),
        at_maximum: group.at_maximum,
        is_overridden: group.overridden_by.is_some(),
        cannot_launch: group.cannot_launch(),
        // With no waiting pods the ranking counted one node, and the scale-up may be many.
        uncommitted_share: if demand.waiting.is_empty() { 1.0 } else { group.uncommitted_share() },
        held_by: group.holds.iter().find(|hold| demoted_by == Some(hold)).cloned(),
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Moments(Vec<Moment>);

impl Moments {
    pub fn add(&mut self, Decision { snapshot, ranking, .. }: &Decision) {
        let now = snapshot.now;
        if self.0.last().is_some_and(|last| last.time >= now) {
            return;
        }
        self.0.push(Moment {
            time: now,
            demand: snapshot.demand.clone(),
            standings: ranking.groups.iter().map(|group| standing(group, &snapshot.demand)).collect(),
        });
        let expired =
            self.0.iter().skip(1).take_while(|next| now.duration_since(next.time) > LONGEST_BOOT).count();
        self.0.drain(..expired);
        let most =
            (STANDINGS_KEPT / ranking.groups.len().max(1)).clamp(*MOMENTS_KEPT.start(), *MOMENTS_KEPT.end());
        // The one that goes lasted the shortest for its age, so that recent ones stay dense.
        let worth = |pair: &[Moment]| match pair {
            [one, next] => {
                next.time.duration_since(one.time).as_secs_f64()
                    / (now.duration_since(one.time).as_secs_f64() + 60.0)
            }
            _ => f64::INFINITY,
        };
        let least = self.0.windows(2).map(worth).enumerate().skip(1).min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((index, _)) = least.filter(|_| self.0.len() > most) {
            self.0.remove(index);
        }
    }

    /// The one in which the autoscaler chose a node that was launched at `time`.
    ///
    /// A node that joins at once has taken its pods by then, so the last one with waiting pods counts, if that is recent.
    pub fn of_launch(&self, time: Timestamp) -> Option<&Moment> {
        let mut ended = time;
        for moment in self.0.iter().rev().filter(|moment| moment.time <= time) {
            if time.duration_since(std::mem::replace(&mut ended, moment.time)) > SCAN_INTERVAL {
                break;
            } else if !moment.demand.waiting.is_empty() {
                return Some(moment);
            }
        }
        self.at(time)
    }

    /// The one in force at `time`, else the first after it.
    fn at(&self, time: Timestamp) -> Option<&Moment> {
        self.0.iter().rev().find(|moment| moment.time <= time).or(self.0.first())
    }
}
