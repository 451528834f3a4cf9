//! The decider and the publisher together, on a paused clock, with the ConfigMap in memory.

use super::{
    publish::{OutputStore, Write},
    *,
};
use crate::{
    cluster::{Access, KubeError, Permission},
    inputs::{hints::Hints, snapshot::SnapshotFile},
    model::{Failure, Node, Source},
    ranking::{decision::Checksum, record::Discovery},
    sources::{Board, Published},
};
use jiff::Timestamp;
use std::sync::Mutex;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);
const MOMENT: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Stored {
    version: u32,
    text: String,
    is_down: bool,
    tries: Vec<Instant>,
}

#[derive(Clone, Default)]
struct MemoryOutput(Arc<Mutex<Stored>>);

impl MemoryOutput {
    fn published(&self) -> Option<Published> {
        let stored = self.0.lock().unwrap();
        let published = Published {
            resource_version: stored.version.to_string(),
            sha256: Some(Checksum::of(&stored.text)),
            ..Published::default()
        };
        (stored.version > 0).then_some(published)
    }

    fn set(&self, text: &str) -> String {
        let mut stored = self.0.lock().unwrap();
        (stored.version, stored.text) = (stored.version + 1, text.to_owned());
        stored.version.to_string()
    }
}

impl OutputStore for MemoryOutput {
    fn permission(&self) -> Permission {
        Access::WriteOutput.permission("test", Some("output"))
    }

    async fn read(&self) -> Result<Option<Published>, KubeError> {
        Ok(self.published())
    }

    async fn write(&self, version: Option<&str>, write: Write<'_>) -> Result<String, KubeError> {
        self.0.lock().unwrap().tries.push(Instant::now());
        let refused =
            |code| KubeError::Refused { permission: self.permission().into(), code, message: String::new() };
        if self.0.lock().unwrap().is_down {
            Err(refused(503))
        } else if version != self.published().as_ref().map(|live| &*live.resource_version) {
            Err(refused(409))
        } else {
            Ok(self.set(write.document))
        }
    }
}

struct Controller {
    overview: Overview,
    role: tokio::sync::watch::Sender<Role>,
    output: MemoryOutput,
    started: (Instant, Timestamp),
}

impl Controller {
    /// Runs on the built-in fleet with a write interval of 10 s, and returns once that has first passed.
    async fn start(role: Role) -> Self {
        let (board, mut facts) = (Board::default(), SnapshotFile::demo().unwrap().inputs);
        (facts.hints, facts.activities, facts.backoffs) = Default::default();
        let started = (Instant::now(), facts.now);
        for source in [Source::Groups, Source::Nodes, Source::Hints, Source::Activities, Source::Output] {
            board.register(source, None);
            board.report(source, Ok(()));
        }
        board.update(Source::Groups, |inputs| std::mem::replace(&mut inputs.facts, facts).groups.is_empty());
        let (overview, senders) = Overview::new("test".to_owned(), role, board.clone(), Default::default());
        let pacing = Pacing { rescore_interval: SECOND * 3600, min_write_interval: SECOND * 10 };
        let clock = move || started.1 + started.0.elapsed();
        tokio::spawn(
            Decider::new(board, &"r".into(), Settings::default(), pacing, clock).run(senders.decided),
        );
        let discovery = Discovery {
            tags: "asg:a".parse().unwrap(),
            hints_configmap: "h".into(),
            status_configmap: "s".into(),
            journal_configmap: "j".into(),
            watch_pods: true,
            moves: Default::default(),
        };
        let output = MemoryOutput::default();
        tokio::spawn(
            Publisher::new(output.clone(), overview.clone(), senders.publication, discovery, SECOND * 10)
                .run(),
        );
        sleep(SECOND * 10).await;
        Self { overview, role: senders.role, output, started }
    }

    fn now(&self) -> Timestamp {
        self.started.1 + self.started.0.elapsed()
    }

    async fn hints(&self, file: &str) {
        self.overview.board.set(Source::Hints, Hints::from_file(file), |facts| &mut facts.hints);
        sleep(MOMENT).await;
    }

    async fn watch_delivers(&self, published: Option<Published>) {
        self.overview.board.update(Source::Output, |inputs| {
            inputs.published = published;
            true
        });
        sleep(MOMENT).await;
    }

    fn text(&self) -> String {
        self.output.0.lock().unwrap().text.clone()
    }

    /// The whole seconds after the start at which a write was tried.
    fn tries(&self) -> Vec<u64> {
        self.output.0.lock().unwrap().tries.iter().map(|at| (*at - self.started.0).as_secs()).collect()
    }

    fn last_causes(&self) -> Vec<&'static str> {
        self.overview.publication.borrow().changes[0].causes.clone()
    }
}

#[tokio::test(start_paused = true)]
async fn changes_within_the_write_interval_become_one_write_at_its_end() {
    let controller = Controller::start(Role::Unelected).await;
    controller.hints("priorities: {7: first}").await;
    assert!(controller.text().contains("first") && controller.overview.in_sync());
    for text in ["second", "third"] {
        sleep(SECOND * 4).await;
        controller.hints(&format!("priorities: {{7: {text}}}")).await;
        assert!(controller.text().contains("first") && !controller.overview.in_sync());
    }
    sleep(SECOND * 2).await;
    assert!(controller.text().contains("third") && controller.overview.in_sync());
    sleep(SECOND * 7200).await;
    assert_eq!((controller.tries(), controller.last_causes()), (vec![0, 10, 20], vec!["hints"]));
}

#[tokio::test(start_paused = true)]
async fn a_rule_ends_at_its_until_with_no_new_input() {
    let controller = Controller::start(Role::Unelected).await;
    let (before, until) = (controller.text(), controller.now() + SECOND * 100);
    controller
        .hints(&format!("rules: [{{match: {{nodegroup: batch}}, bonus: 5000, until: '{until}'}}]"))
        .await;
    sleep(SECOND * 101).await;
    assert_eq!(
        (controller.tries(), controller.last_causes(), controller.text()),
        (vec![0, 10, 110], vec!["time"], before)
    );
}

#[tokio::test(start_paused = true)]
async fn a_hold_ends_with_no_new_input() {
    let controller = Controller::start(Role::Unelected).await;
    let (before, now) = (controller.text(), controller.now());
    let failure = Failure {
        origin: Default::default(),
        requested_at: None,
        group: "spot-m5-b".into(),
        first: now,
        last: now,
        zone: None,
        subnet: None,
        message: "odd".into(),
    };
    controller.overview.board.update(Source::Activities, |inputs| {
        Arc::make_mut(&mut inputs.facts.activities).failures.push(failure);
        true
    });
    sleep(SECOND * 601).await;
    assert_eq!(
        (controller.tries(), controller.last_causes(), controller.text()),
        (vec![0, 10, 610], vec!["time"], before)
    );
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_nodes_is_scored_once_in_two_write_intervals_and_its_last_node_is_not_lost() {
    let controller = Controller::start(Role::Unelected).await;
    for number in 0..250 {
        let name = format!("node-{number}").into();
        controller.overview.board.update(Source::Nodes, |inputs| {
            Arc::make_mut(&mut inputs.nodes).insert(name, Node::default().into()).is_none()
        });
        sleep(SECOND / 10).await;
    }
    sleep(SECOND * 60).await;
    let decided = controller.overview.decided.borrow().clone();
    assert_eq!((decided.scorings, decided.decision.unwrap().snapshot.nodes[0].count), (1 + 3, 250));
}

#[tokio::test(start_paused = true)]
async fn a_standby_decides_and_writes_only_while_it_leads() {
    let controller = Controller::start(Role::Standby { leader: None }).await;
    assert!(controller.overview.decision().is_some() && controller.tries().is_empty());
    controller.role.send_replace(Role::Leader { until: Instant::now() + SECOND * 30 });
    sleep(SECOND * 31).await;
    controller.hints("priorities: {7: late}").await;
    sleep(SECOND * 60).await;
    assert_eq!(controller.tries(), [10]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_retried_with_backoff_until_it_lands() {
    let controller = Controller::start(Role::Unelected).await;
    controller.output.0.lock().unwrap().is_down = true;
    controller.hints("priorities: {7: new}").await;
    sleep(SECOND * 60).await;
    let publication = controller.overview.publication.borrow().clone();
    // Five quick tries in 6 to 8 s, and then one every 3.75 to 5 s.
    assert!(
        (16..=20).contains(&publication.write_errors) && publication.problem.is_some(),
        "{:?}",
        controller.tries()
    );
    controller.output.0.lock().unwrap().is_down = false;
    sleep(SECOND * 5).await;
    assert!(controller.text().contains("new") && controller.overview.publication.borrow().problem.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_outside_edit_is_repaired_but_a_late_echo_of_our_own_write_is_not_one() {
    let controller = Controller::start(Role::Unelected).await;
    let first = controller.output.published();
    controller.hints("priorities: {7: new}").await;
    sleep(SECOND * 10).await;
    controller.watch_delivers(first).await;
    assert_eq!((controller.tries().len(), controller.overview.publication.borrow().reverts), (2, 0));
    controller.output.set("1: [mine]");
    controller.watch_delivers(controller.output.published()).await;
    assert!(controller.text().contains("new"));
    assert_eq!(
        (controller.last_causes(), controller.overview.publication.borrow().reverts),
        (vec!["drift"], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_that_conflicts_is_made_again_at_once() {
    let controller = Controller::start(Role::Unelected).await;
    controller.output.set("an edit that the watch has not delivered");
    controller.hints("priorities: {7: new}").await;
    assert!(controller.text().contains("new") && controller.tries() == [0, 10, 10]);
}
