//! The polling and watching loops on a paused clock, with scripted replies.

use super::{poll::Polled, *};
use crate::{
    cluster::{KubeError, Permission, Watch, WatchUpdate},
    model::Reservation,
};
use futures::{StreamExt, channel::mpsc};
use std::sync::{Arc, Mutex};
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
enum Reply {
    Value(u32),
    Error,
    Denied,
    Hang,
}

/// Gives its replies in turn, and then the last one for ever.
struct Script {
    source: Source,
    replies: Vec<Reply>,
    calls: Arc<Mutex<Vec<Instant>>>,
    seen_revision: u64,
}

impl Polled for Script {
    const FOLLOWS: &[Source] = &[Source::Nodes];

    fn interval(&self) -> Duration {
        MINUTE * 10
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        self.calls.lock().unwrap().push(Instant::now());
        self.seen_revision = board.read().revision(Self::FOLLOWS);
        match if self.replies.len() > 1 { self.replies.remove(0) } else { self.replies[0] } {
            Reply::Value(available) => {
                let value = Reservation {
                    instance_type: "m5.x".into(),
                    zone: "a".into(),
                    os: Default::default(),
                    id: None,
                    must_be_named: false,
                    placement_group: None,
                    available,
                };
                board.set(self.source, vec![value], |facts| &mut facts.reservations);
                Ok(())
            }
            Reply::Error => Err("throttled".to_owned().into()),
            Reply::Denied => Err(FetchError { message: "denied".to_owned(), is_lasting: true }),
            Reply::Hang => std::future::pending().await,
        }
    }

    fn early(&mut self, board: &Board) -> Option<Duration> {
        (board.read().revision(Self::FOLLOWS) != self.seen_revision).then_some(SECOND * 5)
    }
}

/// Starts a poller, and gives a way to read the seconds between its calls.
fn poll(board: &Board, source: Source, replies: &[Reply]) -> impl Fn() -> Vec<f64> + use<> {
    let calls = Arc::<Mutex<Vec<Instant>>>::default();
    let script = Script { source, replies: replies.to_vec(), calls: calls.clone(), seen_revision: 0 };
    tokio::spawn(poll::task(board, source, script));
    move || calls.lock().unwrap().windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect()
}

fn value(board: &Board) -> u32 {
    board.read().facts.reservations[0].available
}

#[tokio::test(start_paused = true)]
async fn a_poll_is_never_later_than_its_interval_and_signals_only_a_change() {
    let board = Board::default();
    let gaps = poll(&board, Source::Advisor, &[Reply::Value(1), Reply::Value(1), Reply::Value(2)]);
    sleep(MINUTE).await;
    let first = board.read().revision(&[Source::Advisor]);
    sleep(MINUTE * 100).await;
    assert!(gaps().len() == 10 && gaps().iter().all(|gap| (570.0..=600.001).contains(gap)), "{:?}", gaps());
    assert_eq!((value(&board), board.read().revision(&[Source::Advisor])), (2, first + 1));
}

#[tokio::test(start_paused = true)]
async fn a_failing_poll_backs_off_keeps_its_last_value_and_goes_stale_after_three_intervals() {
    let board = Board::default();
    let gaps = poll(&board, Source::Advisor, &[Reply::Value(7), Reply::Error]);
    let is_stale = || board.read().health[&Source::Advisor].is_stale();
    sleep(MINUTE * 29).await;
    assert!(!is_stale());
    sleep(MINUTE * 2).await;
    assert!(is_stale() && value(&board) == 7);
    for (gap, longest) in gaps()[1..9].iter().zip([1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0]) {
        assert!((longest * 0.75..=longest + 0.001).contains(gap), "{:?}", gaps());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lasting_error_is_retried_ever_more_seldom() {
    let gaps = poll(&Board::default(), Source::Advisor, &[Reply::Denied]);
    sleep(MINUTE * 60).await;
    assert!(gaps().len() < 20 && (450.0..=600.001).contains(gaps().last().unwrap()), "{:?}", gaps());
}

#[test]
fn a_failed_poll_of_activities_waits_longer_than_a_good_one_and_at_most_two_minutes() {
    for (failures, longest) in [(1, 20), (2, 40), (3, 80), (4, 120), (99, 120)] {
        let delay = activities::retry_delay(SECOND * 10, failures);
        assert!((SECOND * longest * 3 / 4..=SECOND * longest).contains(&delay), "{failures}: {delay:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_changes_to_a_followed_source_causes_one_early_poll() {
    let board = Board::default();
    board.register(Source::Nodes, None);
    let gaps = poll(&board, Source::Advisor, &[Reply::Value(1)]);
    for _ in 0..4 {
        sleep(SECOND).await;
        board.update(Source::Nodes, |_| true);
    }
    sleep(MINUTE).await;
    assert_eq!(gaps(), [5.0]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_holds_up_no_other_source() {
    let board = Board::default();
    let _ = poll(&board, Source::Groups, &[Reply::Value(1), Reply::Hang]);
    let _ = poll(&board, Source::Advisor, &[Reply::Value(1), Reply::Value(2), Reply::Value(3)]);
    sleep(MINUTE * 21).await;
    assert_eq!(value(&board), 3);
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_first_inputs_ends_when_more_waiting_cannot_help() {
    use {Reply::*, Waiting::*};
    for (groups, advisor, waiting, seconds) in [
        (Value(1), Value(1), UntilLoaded, Some(0)),
        (Value(1), Denied, UntilLoaded, Some(0)),
        (Value(1), Error, UntilLoaded, Some(20)),
        (Denied, Value(1), UntilLoaded, None),
        (Value(1), Hang, UntilAnswered, Some(20)),
        (Error, Error, UntilAnswered, Some(0)),
    ] {
        let (board, started) = (Board::default(), Instant::now());
        let _ = (poll(&board, Source::Groups, &[groups]), poll(&board, Source::Advisor, &[advisor]));
        let waited = tokio::time::timeout(MINUTE * 60, board.first_inputs(waiting, |_| {})).await;
        assert_eq!(waited.ok().map(|()| started.elapsed().as_secs()), seconds);
    }
}

struct Watched {
    board: Board,
    changes: mpsc::UnboundedSender<Result<WatchUpdate<()>, KubeError>>,
}

impl Watched {
    fn start() -> Self {
        let (board, (changes, received)) = (Board::default(), mpsc::unbounded());
        let watch = Watch { permission: Self::permission(), changes: received.boxed() };
        let handle = |_: &Board, change| {
            (!matches!(change, WatchUpdate::ListingBegan | WatchUpdate::Listed(()))).then_some(Ok(()))
        };
        tokio::spawn(watch::task(&board, Source::Nodes, watch, handle));
        Self { board, changes }
    }

    fn permission() -> Permission {
        Access::WatchNodes.permission("test", None)
    }

    async fn send(&self, change: Result<WatchUpdate<()>, KubeError>, then_wait: Duration) {
        self.changes.unbounded_send(change).unwrap();
        sleep(then_wait).await;
    }

    fn health(&self) -> health::Health {
        self.board.read().health[&Source::Nodes].clone()
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_loaded_only_when_its_listing_ends_and_says_so_if_that_stalls() {
    let watched = Watched::start();
    watched.send(Ok(WatchUpdate::ListingBegan), SECOND).await;
    watched.send(Ok(WatchUpdate::Listed(())), SECOND * 14).await;
    assert!(!watched.health().has_loaded && watched.health().error.is_none());
    sleep(SECOND * 2).await;
    assert!(watched.health().error.unwrap().message.contains("list and watch nodes: no answer in time"));
    watched.send(Ok(WatchUpdate::ListingEnded), SECOND).await;
    watched.send(Ok(WatchUpdate::Expired), SECOND).await;
    assert!(watched.health().has_loaded && watched.health().error.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_keeps_failing_is_stale_after_a_minute_and_recovers_by_staying_quiet() {
    let watched = Watched::start();
    watched.send(Ok(WatchUpdate::ListingEnded), MINUTE * 60).await;
    assert_eq!(watched.health().age(), Duration::ZERO);
    for tries in 1..=14 {
        watched.send(Err(KubeError::unanswered(&Watched::permission())), SECOND * 5).await;
        assert_eq!(watched.health().is_stale(), tries > 12, "{tries}");
    }
    sleep(SECOND * 18).await;
    assert!(watched.health().error.is_some(), "a connection that has gone silent has not yet failed");
    sleep(SECOND * 7).await;
    assert_eq!((watched.health().error, watched.health().errors), (None, 14));
}
