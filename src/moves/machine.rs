//! What to do next with one move. It looks only at what is seen now, so any process can carry on from any step.

use super::{Hops, Lessons, Move, Step, drain::Blocker};
use crate::model::{Anchor, NodeName, Placeholder, PodOrigin, PodUid, Resident, shifted};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cordon {
    None,
    Ours,
    SomeoneElses,
}

pub struct Seen<'a> {
    pub now: Timestamp,
    pub cordon: Cordon,
    /// The flag is on, and a rule selects the node's group.
    pub is_wanted: bool,
    /// What would now keep the node itself from being chosen.
    pub blocker: Option<Blocker>,
    pub is_target_held: bool,
    pub are_sources_fresh: bool,
    pub do_others_wait: bool,
    pub residents: &'a [Resident],
    pub placeholders: &'a [Placeholder],
    /// Whether a node is there, is spot, and takes pods.
    pub is_usable: &'a dyn Fn(&NodeName) -> bool,
    /// The cluster's pods that have no node.
    pub unplaced: &'a [PodOrigin],
    pub lessons: &'a Lessons,
}

impl Seen<'_> {
    fn placeholder(&self, pod: &Resident) -> Option<&Placeholder> {
        self.placeholders.iter().find(|one| one.for_pod == pod.uid)
    }

    /// The nodes that hold room, if they do for every pod.
    fn rooms(&self) -> Option<BTreeSet<NodeName>> {
        self.residents
            .iter()
            .map(|pod| self.placeholder(pod)?.runs_on.clone().filter(self.is_usable))
            .collect()
    }

    /// The rooms if the move may go on, else what to do meanwhile.
    fn ready_rooms(&self) -> Result<BTreeSet<NodeName>, Action> {
        let lacking: Vec<_> =
            self.residents.iter().filter(|pod| self.placeholder(pod).is_none()).cloned().collect();
        match self.rooms() {
            _ if !self.are_sources_fresh => Err(Action::Wait),
            _ if !lacking.is_empty() => Err(Action::CreatePlaceholders(lacking)),
            Some(rooms) if !self.do_others_wait => Ok(rooms),
            _ => Err(Action::Wait),
        }
    }

    /// The largest pod with budget left. Small ones come last, since they fit into whatever remains.
    fn next_to_leave(&self) -> Option<PodUid> {
        let size = |pod: &Resident| pod.shape.requests.resources();
        let with_budget = self.residents.iter().filter(|pod| pod.anchor.is_none());
        with_budget.min_by(|a, b| size(b).by_size(&size(a))).map(|pod| pod.uid.clone())
    }
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Wait,
    CreatePlaceholders(Vec<Resident>),
    /// Stores a new state. From `Cordoned` on, the node is cordoned in the same write.
    Advance(Box<Move>),
    DeletePlaceholders(Vec<Placeholder>),
    /// If its budget allows.
    Evict(Resident),
    Undo(Undo),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Undo {
    #[error("the return to spot was turned off for it")]
    TurnedOff,
    #[error("the controller is stopping")]
    Stopping,
    #[error("its stored state cannot be read")]
    Unreadable,
    #[error("someone else cordoned or uncordoned it")]
    CordonChanged,
    #[error("{0}")]
    Blocked(Blocker),
    #[error("a hold began on the spot groups")]
    Held,
    #[error("the room on spot was not ready in time")]
    NoRoom,
    #[error("a node that was to take its pods has gone")]
    RoomLost,
    #[error("a pod arrived for which no room was made")]
    NewPod,
    #[error("an evicted pod found no node")]
    PodsPending,
    #[error("no eviction was allowed for too long")]
    EvictionRefused,
    #[error("the autoscaler did not remove it")]
    NotRemoved,
    #[error("it went before it was emptied")]
    NodeWent,
    #[error("{0}")]
    Refused(String),
}

impl Undo {
    /// Whether trying again at once would likely end the same way.
    pub fn backs_off(&self) -> bool {
        !matches!(self, Self::TurnedOff | Self::Stopping | Self::Unreadable | Self::NodeWent)
    }
}

pub(super) fn owner_key(origin: PodOrigin) -> Option<String> {
    origin.owner.map(|owner| format!("{owner:08x}"))
}

impl Move {
    /// `timeout` is the time allowed for making room.
    pub fn next(&self, seen: &Seen, timeout: SignedDuration) -> Action {
        let expected = if self.step == Step::MakingRoom { Cordon::None } else { Cordon::Ours };
        let outcome = match self.step {
            _ if !seen.is_wanted => Err(Undo::TurnedOff),
            _ if seen.cordon != expected => Err(Undo::CordonChanged),
            Step::MakingRoom | Step::Cordoned => self.make_room(seen, self.longest_wait(timeout)),
            Step::Evicting => self.evict(seen, timeout),
            _ => self.await_removal(seen, timeout),
        };
        outcome.unwrap_or_else(Action::Undo)
    }

    /// How long its step may go without progress.
    pub fn longest_wait(&self, timeout: SignedDuration) -> SignedDuration {
        match self.step {
            Step::MakingRoom => timeout,
            // The autoscaler would remove a new node that stays empty for ten minutes.
            Step::Cordoned | Step::Evicting => timeout / 2,
            // It needs ten quiet minutes, and each scale-up starts those again.
            _ => timeout.saturating_mul(6),
        }
    }

    fn is_overdue(&self, seen: &Seen, limit: SignedDuration) -> bool {
        seen.now > shifted(self.since, limit)
    }

    fn advanced(&self, step: Step, seen: &Seen) -> Self {
        Self { step, since: seen.now, ..self.clone() }
    }

    fn make_room(&self, seen: &Seen, limit: SignedDuration) -> Result<Action, Undo> {
        still_movable(seen)?;
        if seen.is_target_held {
            return Err(Undo::Held);
        } else if self.is_overdue(seen, limit) || seen.placeholders.iter().any(|one| one.has_failed) {
            return Err(Undo::NoRoom);
        }
        Ok(match seen.ready_rooms() {
            Err(meanwhile) => meanwhile,
            Ok(_) if seen.residents.iter().any(|pod| pod.anchor.is_some()) => Action::Wait,
            Ok(_) if self.step == Step::MakingRoom => {
                Action::Advance(self.advanced(Step::Cordoned, seen).into())
            }
            Ok(rooms) => {
                let mut hops = Hops::new();
                for (owner, pod) in
                    seen.residents.iter().filter_map(|pod| Some((owner_key(pod.origin)?, pod)))
                {
                    let most = hops.entry(owner).or_default();
                    *most = seen.lessons.hops(pod.origin).saturating_add(1).max(*most);
                }
                let pods = seen.residents.iter().map(|pod| pod.uid.clone()).collect();
                Action::Advance(
                    Self {
                        pods,
                        rooms,
                        leaving: seen.next_to_leave(),
                        hops,
                        evicting_from: Some(seen.now),
                        ..self.advanced(Step::Evicting, seen)
                    }
                    .into(),
                )
            }
        })
    }

    /// Whether a pod that replaces an evicted one has no node yet. One that stays so ends the move.
    fn awaits_replacement(&self, seen: &Seen, timeout: SignedDuration) -> Result<bool, Undo> {
        let is_replacement =
            |pod: &&PodOrigin| super::lessons::replaces(**pod, &self.hops, self.evicting_from).is_some();
        match seen.unplaced.iter().filter(is_replacement).map(|pod| pod.created).min() {
            // A pod's time is cut to whole seconds, so the shortest timeouts still leave it some.
            Some(oldest) if seen.now > shifted(oldest, (timeout / 20).max(SignedDuration::from_secs(3))) => {
                Err(Undo::PodsPending)
            }
            oldest => Ok(oldest.is_some()),
        }
    }

    /// Each pod's room is held until its turn. Freed all at once, it would be taken in another pattern, and leave some pod out.
    fn evict(&self, seen: &Seen, timeout: SignedDuration) -> Result<Action, Undo> {
        // Once it is empty, the autoscaler may already have shrunk its group.
        if !seen.residents.is_empty() {
            still_movable(seen)?;
        }
        let awaits_replacement = self.awaits_replacement(seen, timeout)?;
        let is_overdue = self.is_overdue(seen, self.longest_wait(timeout));
        let evictions = self.pods.len().saturating_sub(seen.residents.len()) as u32;
        let is_leaving = |uid: &PodUid| self.leaving.as_ref() == Some(uid);
        let is_spent = |one: &&Placeholder| {
            one.has_failed
                || is_leaving(&one.for_pod)
                || seen.residents.iter().all(|pod| pod.uid != one.for_pod)
        };
        let spent: Vec<_> = seen.placeholders.iter().filter(is_spent).cloned().collect();
        let leaving = seen.residents.iter().find(|pod| is_leaving(&pod.uid));
        let lacks_room = leaving.is_none() && seen.rooms().is_none();
        if seen.residents.iter().any(|pod| !self.pods.contains(&pod.uid)) {
            Err(Undo::NewPod)
        } else if !spent.is_empty() && !is_overdue {
            Ok(Action::DeletePlaceholders(spent))
        } else if seen.residents.is_empty() {
            Ok(Action::Advance(Self { evictions, ..self.advanced(Step::Emptied, seen) }.into()))
        } else if evictions > self.evictions {
            Ok(Action::Advance(Self { evictions, ..self.advanced(Step::Evicting, seen) }.into()))
        } else if !self.rooms.iter().all(seen.is_usable) {
            Err(Undo::RoomLost)
        } else if lacks_room && seen.is_target_held {
            Err(Undo::Held)
        } else if is_overdue {
            Err(if lacks_room { Undo::NoRoom } else { Undo::EvictionRefused })
        } else if awaits_replacement || !seen.are_sources_fresh {
            Ok(Action::Wait)
        } else if let Some(pod) = leaving {
            Ok(Action::Evict(pod.clone()))
        } else {
            Ok(match (seen.ready_rooms(), seen.next_to_leave()) {
                (Err(meanwhile), _) => meanwhile,
                (_, None) => Action::Wait,
                (Ok(rooms), leaving) => {
                    Action::Advance(Self { rooms, leaving, ..self.advanced(Step::Evicting, seen) }.into())
                }
            })
        }
    }

    fn await_removal(&self, seen: &Seen, timeout: SignedDuration) -> Result<Action, Undo> {
        // Later pods of the same controllers wait for reasons of their own.
        if !self.is_overdue(seen, timeout / 2) {
            self.awaits_replacement(seen, timeout)?;
        }
        if !seen.residents.is_empty() {
            Err(Undo::NewPod)
        } else if self.is_overdue(seen, self.longest_wait(timeout)) {
            Err(Undo::NotRemoved)
        } else {
            Ok(Action::Wait)
        }
    }
}

/// A budget that is used up is only waited for, since this very move uses it.
fn still_movable(seen: &Seen) -> Result<(), Undo> {
    let anchored = seen.residents.iter().find_map(|pod| {
        Some(Blocker::Pod(pod.name.clone(), pod.anchor.filter(|anchor| *anchor != Anchor::NoBudgetLeft)?))
    });
    seen.blocker.clone().or(anchored).map_or(Ok(()), |blocker| Err(Undo::Blocked(blocker)))
}
