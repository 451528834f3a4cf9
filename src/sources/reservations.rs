//! The capacity reservations of groups that ask for them.

use super::{Board, FetchError, Inputs, poll::Polled};
use crate::{aws::Aws, model::Source, ranking::hints::Effect};
use std::time::Duration;

/// Makes no call until a tag or a rule asks for reservations.
pub struct Reservations {
    aws: Aws,
    seen_revision: u64,
}

impl Reservations {
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), seen_revision: 0 }
    }

    fn are_wanted(inputs: &Inputs) -> bool {
        inputs.facts.groups.iter().any(|group| group.steering().use_reservations)
            || inputs.facts.hints.rules.iter().any(|rule| rule.effect == Effect::UseReservations(true))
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
        let are_wanted = Self::are_wanted(&board.read());
        let read = if are_wanted { self.aws.reservations().await } else { Ok(Vec::new()) };
        // Room that can no longer be confirmed may be used up, and a lift would then buy on-demand at full price.
        board.set(Source::Reservations, read.clone().unwrap_or_default(), |facts| &mut facts.reservations);
        Ok(read.map(drop)?)
    }

    fn early(&mut self, board: &Board) -> Option<Duration> {
        let inputs = board.read();
        (inputs.revision(Self::FOLLOWS) != self.seen_revision && Self::are_wanted(&inputs))
            .then_some(Duration::from_secs(5))
    }
}
