//! The journal's part in moves: the entry for each step, and the back-offs that it stores beside the entries.

use super::{Entry, Event, Journal, MoveStep};
use crate::{
    model::NodeName,
    moves::{Backoffs, Move, Setback, Step, Undo},
};
use jiff::{SignedDuration, Timestamp};

impl MoveStep {
    pub(super) fn is_the_last(&self) -> bool {
        self.step.parse() == Ok(Step::Finished)
    }

    pub fn of(node: &NodeName, step: Step, state: Option<&Move>, undo: Option<&Undo>) -> Self {
        let cordon = if state.is_some_and(|state| state.is_drained_by_others) {
            format!(
                ". It stays cordoned, because someone else evicted some of its pods; `kubectl uncordon {node}` lifts that"
            )
        } else {
            String::new()
        };
        Self {
            node: node.clone(),
            step: step.to_string().into(),
            to: state.and_then(|state| state.to.clone()),
            reason: state.map(|state| state.reason).unwrap_or_default(),
            hourly_saving: state.map(|state| state.hourly_saving),
            evictions: state.map_or(0, |state| state.evictions),
            why: undo.map(|undo| format!("{undo}{cordon}").into()),
            backs_off: undo.is_some_and(|undo| undo.setback() != Setback::None),
            evicting_from: state.and_then(|state| state.evicting_from),
            hops: state.map(|state| state.hops.clone()).unwrap_or_default(),
        }
    }
}

impl Journal {
    pub fn backoffs(&self, timeout: SignedDuration, now: Timestamp) -> Backoffs {
        let mut backoffs = self.backoffs.clone().unwrap_or_else(|| self.backoffs_from_entries(timeout));
        backoffs.expire(timeout, now);
        backoffs
    }

    /// The migration of a journal that was stored before back-offs had a field of their own.
    fn backoffs_from_entries(&self, timeout: SignedDuration) -> Backoffs {
        let mut backoffs = Backoffs::default();
        for Entry { time, event, .. } in &self.entries {
            if let Event::Move(told) = event
                && let Ok(step) = told.step.parse()
            {
                let evicted = told.evicting_from.map(|from| (&told.hops, from));
                let setback = if told.backs_off { Setback::Failure } else { Setback::None };
                backoffs.note_step(&told.node, step, setback, evicted, timeout, *time);
            }
        }
        backoffs
    }
}
