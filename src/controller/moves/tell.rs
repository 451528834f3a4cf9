//! Each step goes to the log, the journal, an Event, the metrics and the page.

use super::Mover;
use crate::{
    cluster::Subject,
    controller::{events::EventReason, move_status::MoveStatus},
    journal::{Entry, Event, MoveStep},
    model::{NodeName, Pod},
    moves::{Backoffs, Step, Undo},
    views,
};
use jiff::Timestamp;

impl Mover {
    pub(super) fn publish(&self, edit: impl FnOnce(&mut MoveStatus)) {
        let moving = self.moves.iter().filter_map(|(node, known)| {
            Some(MoveStep::of(node, known.state.as_ref()?.step, known.state.as_ref(), None))
        });
        self.move_status.send_modify(|move_status| {
            (move_status.outlook.enabled, move_status.moving) =
                (self.settings.return_to_spot, moving.collect());
            edit(move_status);
        });
    }

    pub(super) fn tell_pause(&self, pause: Option<String>) {
        if let Some(why) = pause.as_ref().filter(|_| self.overview.move_status.borrow().pause != pause) {
            tracing::info!("moves are paused: {why}");
        }
        self.publish(|move_status| move_status.pause = pause);
    }

    pub(super) async fn tell(&mut self, node: &NodeName, step: Step, undo: Option<&Undo>) {
        let known = self.moves.get(node).cloned().unwrap_or_default();
        let told = MoveStep::of(node, step, known.state.as_ref(), undo);
        let words = views::moves::step(&told);
        let words = self.overview.decision().map(|decision| decision.names().within(&words)).unwrap_or(words);
        let (name, why, timeout) = (node.clone(), undo.cloned(), self.settings.timeout);
        let note = move |backoffs: &mut Backoffs| {
            backoffs.note(&name, step, known.state.as_ref(), why.as_ref(), timeout, Timestamp::now());
        };
        self.edit_backoffs(note).await;
        let entry = Entry { time: Timestamp::now(), group: known.group, event: Event::Move(told.into()) };
        self.overview.journal.with(|shared| shared.record(entry)).await;
        if step == Step::Undone {
            self.overview.store_journal.notify_one();
        }
        self.publish(|move_status| *move_status.steps.entry(step).or_default() += 1);
        tracing::info!("move: {words}");
        let reason = match step {
            Step::MakingRoom => EventReason::MoveStarted,
            Step::Cordoned => EventReason::MoveCordoned,
            Step::Evicting => EventReason::MoveEvicting,
            Step::Emptied => EventReason::MoveEmptied,
            Step::Finished => EventReason::MoveFinished,
            Step::Undone => EventReason::MoveUndone,
        };
        self.recorder.record(reason, &words).await;
        if step != Step::Finished {
            self.recorder.record_on(Subject::Node(node), reason, &words).await;
        }
    }

    /// An app's owner looks at its workload, and not at nodes or the helper.
    pub(super) async fn tell_of_pod(&self, pod: &Pod, reason: EventReason, words: &str) {
        tracing::info!("move: {words}");
        if let Some(workload) = pod.workload() {
            self.recorder.record_on(Subject::Workload(workload), reason, words).await;
        }
    }
}
