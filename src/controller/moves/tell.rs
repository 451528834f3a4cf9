//! Each step goes to the log, the journal, an Event, the metrics and the page.

use super::Mover;
use crate::{
    controller::{events::EventReason, move_status::Returns},
    journal::{Entry, Event, Return},
    model::NodeName,
    moves::{Step, Undo},
    views,
};
use jiff::Timestamp;

impl Mover {
    pub(super) fn publish(&self, edit: impl FnOnce(&mut Returns)) {
        let moving = self.moves.iter().filter_map(|(node, known)| {
            Some(Return::of(node, known.state.as_ref()?.step, known.state.as_ref(), None))
        });
        self.returns.send_modify(|returns| {
            (returns.outlook.enabled, returns.moving) = (self.settings.is_on, moving.collect());
            edit(returns);
        });
    }

    pub(super) fn tell_pause(&self, pause: Option<String>) {
        if let Some(why) = pause.as_ref().filter(|_| self.overview.returns.borrow().pause != pause) {
            tracing::info!("moves are paused: {why}");
        }
        self.publish(|returns| returns.pause = pause);
    }

    pub(super) async fn tell(&mut self, node: &NodeName, step: Step, undo: Option<&Undo>) {
        let known = self.moves.get(node).cloned().unwrap_or_default();
        let told = Return::of(node, step, known.state.as_ref(), undo);
        let words = views::moves::step(&told);
        let words = self.overview.decision().map(|decision| decision.names().within(&words)).unwrap_or(words);
        let (name, state, pauses, timeout) =
            (node.clone(), known.state, undo.map(Undo::pauses).unwrap_or_default(), self.settings.timeout);
        let why = undo.cloned();
        self.edit_backoffs(move |backoffs| {
            why.iter().for_each(|why| backoffs.note_undo(why, Timestamp::now()));
            let evicted = state.as_ref().and_then(|state| Some((&state.hops, state.evicting_from?)));
            backoffs.note_step(&name, step, pauses, evicted, timeout, Timestamp::now());
        })
        .await;
        let entry = Entry { time: Timestamp::now(), group: known.group, event: Event::Return(told.into()) };
        self.overview.journal.with(|shared| shared.record(entry)).await;
        self.publish(|returns| *returns.steps.entry(step).or_default() += 1);
        tracing::info!("move: {words}");
        let reason = match step {
            Step::MakingRoom => EventReason::ReturnStarted,
            Step::Cordoned => EventReason::ReturnCordoned,
            Step::Evicting => EventReason::ReturnEvicting,
            Step::Emptied => EventReason::ReturnEmptied,
            Step::Finished => EventReason::ReturnFinished,
            Step::Undone => EventReason::ReturnUndone,
        };
        self.recorder.record(reason, &words).await;
    }
}
