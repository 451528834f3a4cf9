//! The capacity reservations of groups that ask for them.

use super::{Board, FetchError, Inputs, poll::Polled};
use crate::{aws::Aws, inputs::hints::Effect, model::Source};
use std::time::Duration;
use tokio::time::Instant;

/// Makes no call until a group, a tag or a rule asks for reservations, or for a return to spot, which must leave reserved nodes alone.
pub struct Reservations {
    aws: Aws,
    seen_revision: u64,
    has_asked: bool,
}

impl Reservations {
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), seen_revision: 0, has_asked: false }
    }

    fn are_wanted(inputs: &Inputs) -> bool {
        inputs.facts.groups.iter().any(|group| group.steering().use_reservations || group.needs_reservation)
            || inputs.facts.hints.rules.iter().any(|rule| {
                matches!(
                    rule.effect,
                    Effect::UseReservations(true) | Effect::ReturnToSpot(true) | Effect::Consolidate(true)
                )
            })
    }
}

impl Polled for Reservations {
    /// A launch or a new node may have used up the room.
    const FOLLOWS: &[Source] = &[Source::Groups, Source::Nodes, Source::Activities, Source::Hints];

    fn interval(&self) -> Duration {
        Duration::from_secs(60)
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        self.seen_revision = board.read().revision(Self::FOLLOWS);
        self.has_asked = Self::are_wanted(&board.read());
        let read = if self.has_asked { self.aws.reservations().await } else { Ok(Vec::new()) };
        // Room that can no longer be confirmed may be used up, and a lift would then buy on-demand at full price.
        board.set(Source::Reservations, read.clone().unwrap_or_default(), |facts| &mut facts.reservations);
        Ok(read.map(drop)?)
    }

    fn fetched_at(&self) -> Option<Instant> {
        self.has_asked.then(Instant::now)
    }

    fn early(&mut self, board: &Board) -> Option<Duration> {
        let inputs = board.read();
        (inputs.revision(Self::FOLLOWS) != self.seen_revision && Self::are_wanted(&inputs))
            .then_some(Duration::from_secs(5))
    }
}
