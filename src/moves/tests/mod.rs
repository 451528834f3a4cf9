//! The machine against a small model of a cluster, in which time moves only when the test says so.

use super::{drain::Blocker, *};
use crate::{
    journal::{Entry, Event},
    model::*,
};
use jiff::SignedDuration;

const TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
const TICK: SignedDuration = SignedDuration::from_secs(2);

struct World {
    now: Timestamp,
    /// As the node holds it, so that every step is taken by a process that knows nothing else.
    stored: Option<String>,
    cordon: Cordon,
    residents: Vec<Resident>,
    placeholders: Vec<Placeholder>,
    unplaced: Vec<PodOrigin>,
    /// Pods for which a placeholder has run on the spot node, and was not preempted before their turn.
    had_room: BTreeSet<PodUid>,
    evicted: Vec<PodUid>,
    undone: Option<Undo>,
    blocker: Option<Blocker>,
    is_wanted: bool,
    is_held: bool,
    is_fresh: bool,
    do_others_wait: bool,
    has_spot: bool,
    has_budget: bool,
    is_room_stolen: bool,
}

fn resident(number: usize) -> Resident {
    let origin = PodOrigin { owner: Some(7), created: Timestamp::UNIX_EPOCH };
    Resident {
        name: PodName::default(),
        uid: number.to_string().as_str().into(),
        origin,
        shape: PodShape::plain(100, 100).into(),
        anchor: None,
    }
}

impl World {
    fn new() -> Self {
        let now = "2027-01-01T00:00:00Z".parse().unwrap();
        let relocation = Relocation {
            to: "spot".into(),
            new_nodes: 1,
            hourly_cost: 2.0,
            hourly_cost_there: 1.0,
            targets: Vec::new(),
            only_on: Vec::new(),
        };
        Self {
            now,
            stored: Some(Move::begin(relocation, "ns", now).to_text()),
            cordon: Cordon::None,
            residents: (0..3).map(resident).collect(),
            placeholders: Vec::new(),
            unplaced: Vec::new(),
            had_room: BTreeSet::new(),
            evicted: Vec::new(),
            undone: None,
            blocker: None,
            is_wanted: true,
            is_held: false,
            is_fresh: true,
            do_others_wait: false,
            has_spot: true,
            has_budget: true,
            is_room_stolen: false,
        }
    }

    fn state(&self) -> Option<Move> {
        Move::parse(self.stored.as_ref()?)
    }

    fn tick(&mut self) {
        self.now += TICK;
        let Some(state) = self.state() else { return };
        let seen = Seen {
            now: self.now,
            cordon: self.cordon,
            is_wanted: self.is_wanted,
            blocker: self.blocker.clone(),
            is_target_held: self.is_held,
            are_sources_fresh: self.is_fresh,
            do_others_wait: self.do_others_wait,
            residents: &self.residents,
            placeholders: &self.placeholders,
            is_usable: &|_| self.has_spot,
            unplaced: &self.unplaced,
            lessons: &Lessons::default(),
        };
        match state.next(&seen, TIMEOUT) {
            Action::Wait => {}
            Action::CreatePlaceholders(pods) => {
                self.placeholders.extend(pods.into_iter().map(|pod| Placeholder {
                    for_pod: pod.uid,
                    runs_on: None,
                    has_failed: false,
                }))
            }
            Action::DeletePlaceholders(spent) => self.placeholders.retain(|one| !spent.contains(one)),
            Action::Advance(state) => {
                assert_ne!(self.cordon, Cordon::SomeoneElses);
                (self.stored, self.cordon) = (Some(state.to_text()), Cordon::Ours);
            }
            Action::Evict(pod) => {
                assert!(self.had_room.contains(&pod.uid), "no room was made");
                assert!(
                    self.has_spot && self.placeholders.iter().all(|one| one.for_pod != pod.uid),
                    "the room is not there, or is still taken"
                );
                assert!(
                    self.cordon == Cordon::Ours
                        && self.is_wanted
                        && self.is_fresh
                        && self.blocker.is_none()
                        && self.unplaced.is_empty()
                );
                assert!(
                    self.residents
                        .iter()
                        .all(|pod| pod.anchor.is_none_or(|anchor| anchor == Anchor::NoBudgetLeft))
                );
                if self.has_budget {
                    self.residents.retain(|one| one.uid != pod.uid);
                    self.evicted.push(pod.uid);
                    self.unplaced.push(PodOrigin { owner: Some(7), created: self.now });
                }
            }
            Action::Undo(why) => (self.stored, self.undone) = (None, Some(why)),
        }
    }

    fn schedule(&mut self) {
        for placeholder in self.placeholders.iter_mut().filter(|_| self.has_spot) {
            placeholder.runs_on = Some("spot-node".into());
            self.had_room.insert(placeholder.for_pod.clone());
        }
        self.unplaced.retain(|_| self.is_room_stolen || !self.has_spot);
    }

    fn preempt(&mut self) {
        let leaving = self.state().and_then(|state| state.leaving);
        if let Some(lost) = self.placeholders.pop().filter(|one| Some(&one.for_pod) != leaving.as_ref()) {
            self.had_room.remove(&lost.for_pod);
        }
    }

    fn run_for(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.schedule();
            self.tick();
        }
    }

    fn run_to(&mut self, step: Step) {
        while self.state().is_some_and(|state| state.step != step) {
            self.schedule();
            self.tick();
        }
    }
}

#[test]
fn a_move_makes_room_cordons_evicts_and_waits_for_the_autoscaler() {
    let mut world = World::new();
    world.run_to(Step::Cordoned);
    assert_eq!((world.placeholders.len(), world.cordon, world.evicted.len()), (3, Cordon::Ours, 0));
    world.run_to(Step::Emptied);
    assert_eq!((world.placeholders.len(), world.state().unwrap().evictions), (0, 3));
}

#[test]
fn the_largest_pod_with_budget_goes_first_while_the_others_rooms_stay_held() {
    let mut world = World::new();
    world.residents[1].shape = PodShape::plain(300, 100).into();
    world.residents[2].shape = PodShape::plain(200, 100).into();
    world.run_to(Step::Evicting);
    world.residents[2].anchor = Some(Anchor::NoBudgetLeft);
    world.run_for(30);
    assert_eq!(world.evicted, ["1".into(), "0".into()]);
    assert_eq!(Vec::from_iter(world.placeholders.iter().map(|one| &*one.for_pod)), ["2"]);
}

#[test]
fn room_that_is_preempted_or_runs_out_is_made_again_before_the_next_eviction() {
    let faults: [fn(&mut World); 2] = [World::preempt, |w| w.placeholders[2].has_failed = true];
    for fault in faults {
        for (comes_back, is_held, why, evicted) in [
            (true, false, Undo::NotRemoved, 3),
            (false, false, Undo::NoRoom, 1),
            (false, true, Undo::Held, 1),
        ] {
            let mut world = World::new();
            world.run_to(Step::Evicting);
            fault(&mut world);
            world.is_held = is_held;
            while world.undone.is_none() {
                world.unplaced.clear();
                if comes_back {
                    world.schedule();
                }
                world.tick();
            }
            assert_eq!((world.undone, world.evicted.len()), (Some(why), evicted));
        }
    }
}

#[test]
fn each_fault_undoes_the_move_in_its_own_time() {
    type Fault = fn(&mut World);
    let cases: [(Step, Fault, Undo, i64, usize); 14] = [
        (Step::MakingRoom, |w| w.has_spot = false, Undo::NoRoom, 600, 0),
        (Step::MakingRoom, |w| w.is_fresh = false, Undo::NoRoom, 600, 0),
        (Step::MakingRoom, |w| w.do_others_wait = true, Undo::NoRoom, 600, 0),
        (Step::MakingRoom, |w| w.residents[1].anchor = Some(Anchor::NoBudgetLeft), Undo::NoRoom, 600, 0),
        (Step::MakingRoom, |w| w.is_held = true, Undo::Held, 0, 0),
        (Step::MakingRoom, |w| w.cordon = Cordon::SomeoneElses, Undo::CordonChanged, 0, 0),
        (Step::Cordoned, |w| w.is_held = true, Undo::Held, 0, 0),
        (Step::Cordoned, |w| w.blocker = Some(Blocker::AtMinimum), Undo::Blocked(Blocker::AtMinimum), 0, 0),
        (Step::Evicting, |w| w.has_spot = false, Undo::RoomLost, 2, 0),
        (Step::Evicting, |w| w.has_budget = false, Undo::EvictionRefused, 300, 0),
        (Step::Evicting, |w| w.is_room_stolen = true, Undo::PodsPending, 34, 1),
        (Step::Evicting, |w| w.residents.push(resident(9)), Undo::NewPod, 0, 0),
        (Step::Evicting, |w| w.is_wanted = false, Undo::TurnedOff, 0, 0),
        (Step::Emptied, |_| {}, Undo::NotRemoved, 3600, 3),
    ];
    for (step, fault, why, seconds, evicted) in cases {
        let mut world = World::new();
        world.run_to(step);
        fault(&mut world);
        let began = world.now + TICK;
        world.run_to(Step::Finished);
        assert_eq!(
            (world.undone, world.now.duration_since(began).as_secs(), world.evicted.len()),
            (Some(why), seconds, evicted)
        );
    }
}

/// `World::tick` holds the checks on each eviction.
#[test]
fn whatever_happens_no_pod_is_evicted_before_its_room_exists_and_every_move_ends() {
    let (mut evictions, mut endings) = (0, BTreeSet::new());
    for seed in 0..400 {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let rarity = random.usize(12..120);
        for tick in 0.. {
            match random.usize(..rarity) {
                _ if tick > 60 => world.schedule(),
                0 => world.has_spot ^= true,
                1 => world.is_fresh ^= true,
                2 => world.do_others_wait ^= true,
                3 => world.has_budget ^= true,
                4 => world.residents.push(resident(10 + tick)),
                5 => world.preempt(),
                6 => world.is_room_stolen ^= true,
                7 => world.now += SignedDuration::from_secs(random.i64(0..200)),
                8 => world
                    .residents
                    .iter_mut()
                    .take(1)
                    .for_each(|pod| pod.anchor = Some(Anchor::NotSafeToEvict)),
                9 => world.cordon = *random.choice(&[Cordon::None, Cordon::SomeoneElses]).unwrap(),
                10 => world.is_held ^= true,
                other if other % 2 == 1 => world.schedule(),
                _ => {}
            }
            world.tick();
            assert!(tick < 5000, "seed {seed} never ends");
            if world.stored.is_none() {
                break;
            }
        }
        evictions += world.evicted.len();
        endings.insert(world.undone.unwrap().to_string());
    }
    assert!(evictions > 300 && endings.len() >= 9, "{evictions} evictions; {endings:?}");
}

#[test]
fn undone_moves_back_off_ever_longer_and_a_pod_moves_at_most_twice_in_an_hour() {
    let mut world = World::new();
    world.run_to(Step::Emptied);
    let (state, start) = (world.state().unwrap(), world.now);
    let at = |minutes| start + SignedDuration::from_mins(minutes);
    let entry = |minutes, step, state: Option<&Move>, undo: Option<Undo>| Entry {
        time: at(minutes),
        group: None,
        event: Event::Return(Return::of(&"a".into(), step, state, undo.as_ref()).into()),
    };
    let mut entries = vec![entry(0, Step::Undone, None, Some(Undo::Stopping))];
    assert_eq!(Lessons::of(&entries, TIMEOUT, at(0)).paused_until, None);
    for (minutes, pause, rest) in [(0, 10, 60), (60, 20, 120), (180, 40, 240)] {
        entries.push(entry(minutes, Step::Undone, None, Some(Undo::NoRoom)));
        let lessons = Lessons::of(&entries, TIMEOUT, at(minutes));
        assert_eq!(
            (lessons.paused_until, lessons.rests("a"), lessons.rests("b")),
            (Some(at(minutes + pause)), Some(Blocker::BackingOff(at(minutes + rest))), None)
        );
    }

    let side_by_side = [0, 0, 1, 2].map(|minutes| entry(minutes, Step::Undone, None, Some(Undo::NoRoom)));
    assert_eq!(Lessons::of(&side_by_side, TIMEOUT, at(2)).paused_until, Some(at(12)));

    let replacement = Residents {
        pods: vec![Resident { origin: PodOrigin { owner: Some(7), created: start }, ..resident(5) }],
        ..Residents::default()
    };
    let once = Lessons::of(&[entry(0, Step::Emptied, Some(&state), None)], TIMEOUT, at(1));
    assert_eq!(
        (once.hops(replacement.pods[0].origin), once.hops(resident(0).origin), once.circles(&replacement)),
        (1, 0, None)
    );
    let twice = [entry(
        0,
        Step::Emptied,
        Some(&Move { hops: state.hops.keys().map(|owner| (owner.clone(), 2)).collect(), ..state.clone() }),
        None,
    )];
    assert_eq!(
        [59, 61].map(|minutes| Lessons::of(&twice, TIMEOUT, at(minutes)).circles(&replacement).is_some()),
        [true, false]
    );
}

#[test]
fn a_group_that_shrinks_right_after_the_last_eviction_does_not_undo_the_move() {
    let mut world = World::new();
    for _ in 0..100 {
        world.blocker = world.residents.is_empty().then_some(Blocker::AtMinimum);
        let running = |one: &mut Placeholder| one.runs_on = Some("spot-node".into());
        world.placeholders.iter_mut().for_each(running);
        world.had_room.extend(world.placeholders.iter().map(|one| one.for_pod.clone()));
        world.unplaced.clear();
        world.tick();
    }
    assert_eq!((world.state().map(|state| state.step), world.undone), (Some(Step::Emptied), None));
}
