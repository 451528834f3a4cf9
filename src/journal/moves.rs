//! The journal's part in moves: the entry for each step, and the back-offs that it stores beside the entries.

use super::{Entry, Event, Journal, MoveStep};
use crate::{
    model::NodeName,
    moves::{Backoffs, Move, Setback, Step, Undo},
};
use jiff::{SignedDuration, Timestamp};

/// Nothing tells when a node would have gone without its move, so each move's saving counts for this long.
const SAVING_LASTS_HOURS: f64 = 6.0;

impl MoveStep {
    /// `None` for any step but the last.
    pub(super) fn saving_once_finished(&self) -> Option<f64> {
        (self.step.parse() == Ok(Step::Finished)).then_some(self.hourly_saving.unwrap_or(0.0))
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

    /// What finished moves have saved so far, as an estimate.
    pub(super) fn saved_by_moves(&self) -> f64 {
        let hourly: f64 = self.days.values().map(|day| day.moves_hourly_saving).sum();
        let recent = self
            .entries
            .iter()
            .rev()
            .map(|entry| (entry, SAVING_LASTS_HOURS - super::hours(entry.time, self.settled_at)));
        let yet_to_come =
            recent.take_while(|(_, left)| *left > 0.0).filter_map(|(entry, left)| match &entry.event {
                Event::Move(told) => Some(told.saving_once_finished()? * left),
                _ => None,
            });
        (hourly * SAVING_LASTS_HOURS - yet_to_come.sum::<f64>()).max(0.0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finished_moves_saving_grows_for_six_hours_and_an_undone_one_has_none() {
        let start: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let mut journal = Journal::new(start);
        for step in [Step::Emptied, Step::Undone, Step::Finished] {
            let told = MoveStep { hourly_saving: Some(0.5), ..MoveStep::of(&"a".into(), step, None, None) };
            journal.record(Entry { time: start, group: None, event: Event::Move(told.into()) });
        }
        let saved = [0, 2, 6, 50].map(|hours| {
            journal.settled_at = start + SignedDuration::from_hours(hours);
            journal.balance().estimated_saving_by_moves
        });
        assert_eq!((saved, journal.balance().moves), ([0.0, 1.0, 3.0, 3.0], 1));
    }
}
