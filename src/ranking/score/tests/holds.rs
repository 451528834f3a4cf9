use super::*;

pub(super) const DRY: &str = "Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill capacity due to your request configuration.";

pub(super) fn fleet() -> Fleet {
    let mut fleet =
        Fleet::new().priced("m5.x", 0.1, 0.3, 0).priced("c5.x", 0.12, 0.3, 0).priced("g5.x", 0.5, 1.5, 0);
    for (name, market, types, zones) in [
        ("m5-a", SPOT, "m5.x", "a"),
        ("twin-a", SPOT, "m5.x", "a"),
        ("multi-a", SPOT, "m5.x c5.x", "a"),
        ("m5-b", SPOT, "m5.x", "b"),
        ("m5-c", SPOT, "m5.x", "c"),
        ("wide", SPOT, "m5.x", "a b c"),
        ("gpu-a", SPOT, "g5.x", "a"),
        ("gpu-b", SPOT, "g5.x", "b"),
        ("gpu-c", SPOT, "g5.x", "c"),
        ("od-a", ON_DEMAND, "m5.x", "a"),
        ("od-b", ON_DEMAND, "m5.x", "b"),
    ] {
        fleet = fleet.group(name, market, types, zones);
    }
    fleet
}

impl Fleet {
    /// With no zone or subnet, as when AWS's `Details` is empty.
    pub(super) fn failed(mut self, group: &str, minutes_ago: i64, message: &str) -> Self {
        let at = self.in_minutes(-minutes_ago);
        let failure = Failure {
            group: group.into(),
            first: at,
            last: at,
            zone: None,
            subnet: None,
            message: message.to_owned(),
            origin: Origin::ScaleUp,
            requested_at: None,
        };
        Arc::make_mut(&mut self.snapshot.activities).failures.push(failure);
        self
    }

    pub(super) fn event(&self, group: &str, minutes_ago: i64) -> InstanceEvent {
        InstanceEvent {
            group: group.into(),
            at: self.in_minutes(-minutes_ago),
            instance: Some("i-1".into()),
            zone: None,
            subnet: None,
        }
    }

    pub(super) fn launched(mut self, group: &str, minutes_ago: i64) -> Self {
        let event = self.event(group, minutes_ago);
        Arc::make_mut(&mut self.snapshot.activities).launches.push(event);
        self
    }

    pub(super) fn interrupted(mut self, group: &str, minutes_ago: i64) -> Self {
        let event = self.event(group, minutes_ago);
        Arc::make_mut(&mut self.snapshot.activities).interruptions.push(event);
        self
    }

    pub(super) fn backed_off(mut self, group: &str, from_ago: i64, to_ago: i64, timed_out: bool) -> Self {
        let backoff = Backoff {
            group: group.into(),
            since: self.in_minutes(-from_ago),
            last_seen: self.in_minutes(-to_ago),
            ongoing: to_ago == 0,
            refused: false,
            timed_out,
        };
        Arc::make_mut(&mut self.snapshot.backoffs).push(backoff);
        self
    }

    /// The demoted groups by name. Checks that each ranks below every healthy one of its class.
    pub(super) fn held(&self) -> String {
        let (held, healthy): (Vec<_>, Vec<_>) =
            self.rank().groups.into_iter().partition(|group| group.state == State::Held);
        assert!(held.iter().all(|held| {
            healthy.iter().all(|healthy| held.class != healthy.class || held.priority < healthy.priority)
        }));
        let names: std::collections::BTreeSet<_> = held.iter().map(|group| &*group.name).collect();
        Vec::from_iter(names).join(" ")
    }

    pub(super) fn minutes_left(&self) -> Option<i64> {
        let ranking = self.rank();
        let end = ranking.holds.iter().filter_map(|hold| hold.until).max();
        assert!(end.is_none() || ranking.next_change.is_some_and(|next| Some(next) <= end));
        end.or(ranking.next_change).map(|time| time.duration_since(self.snapshot.now).as_mins())
    }
}

pub(super) const ORDINARY_SPOT: &str = "m5-a m5-b m5-c multi-a twin-a wide";

#[test]
fn a_message_tells_the_cause_and_what_is_held() {
    let short = "We currently do not have sufficient m5.x capacity in the Availability Zone you requested (a). You can get m5.x capacity by choosing b, c.";
    for (group, message, cause, held) in [
        ("m5-a", DRY, "no-capacity", "m5-a twin-a"),
        (
            "m5-a",
            "There is no Spot capacity available that matches your request.",
            "no-capacity",
            "m5-a twin-a",
        ),
        ("multi-a", DRY, "no-capacity", "m5-a multi-a twin-a"),
        ("multi-a", short, "no-capacity", "m5-a multi-a twin-a"),
        ("wide", short, "no-capacity", "m5-a twin-a"),
        ("wide", DRY, "no-capacity", "wide"),
        ("od-a", short, "no-capacity", "od-a"),
        ("od-a", "Insufficient capacity.", "no-capacity", "od-a"),
        (
            "m5-a",
            "Could not launch On-Demand Instances. InsufficientInstanceCapacity - none.",
            "no-capacity",
            "od-a",
        ),
        ("m5-a", "Max spot instance count exceeded. Launching EC2 instance failed.", "quota", ORDINARY_SPOT),
        (
            "gpu-a",
            "Could not launch Spot Instances. MaxSpotInstanceCountExceeded - no.",
            "quota",
            "gpu-a gpu-b gpu-c",
        ),
        (
            "od-a",
            "You have requested more vCPU capacity than your current vCPU limit of 32 allows",
            "quota",
            "od-a od-b",
        ),
        (
            "m5-b",
            "There are not enough free addresses in subnet 'subnet-b' to satisfy the requested number",
            "subnet-full",
            "gpu-b m5-b od-b",
        ),
        (
            "gpu-a",
            "You have requested more vCPU capacity than your current vCPU limit",
            "quota",
            "gpu-a gpu-b gpu-c",
        ),
        ("m5-b", "InsufficientFreeAddressesInSubnet", "subnet-full", "gpu-b m5-b od-b"),
        (
            "m5-b",
            "Your requested instance type (m5.x) is not supported in your requested Availability Zone (b).",
            "not-offered",
            "m5-b od-b",
        ),
        (
            "m5-a",
            "Your Spot request price of 0.01 is lower than the minimum required Spot request fulfillment price of 0.1.",
            "max-price",
            "m5-a",
        ),
        ("m5-a", "The image id '[ami-1]' does not exist.", "configuration", "m5-a"),
        ("m5-a", "Client.InternalError: Client error on launch", "configuration", "m5-a"),
        ("m5-a", "Something that AWS starts saying next year", "unknown", "m5-a"),
        ("m5-a", "", "unknown", "m5-a"),
        (
            "m5-a",
            "You've reached your quota for maximum Fleet Requests for this account.",
            "quota",
            "m5-a multi-a",
        ),
        ("od-a", "20 instance(s) are already running. Launching EC2 instance failed.", "quota", "od-a od-b"),
        (
            "od-a",
            "You have requested more instances (6) than your current instance limit of 5 allows",
            "quota",
            "od-a od-b",
        ),
        (
            "od-a",
            "Client.VolumeLimitExceeded: Volume limit exceeded",
            "quota",
            "gpu-a gpu-b gpu-c m5-a m5-b m5-c multi-a od-a od-b twin-a wide",
        ),
        (
            "m5-b",
            "The requested Availability Zone is no longer supported. Please retry.",
            "not-offered",
            "m5-b od-b",
        ),
        (
            "od-a",
            "The requested reservation does not have sufficient compatible and available capacity",
            "no-capacity",
            "od-a",
        ),
        ("od-a", "Capacity Block reservation cr-1 is not active yet.", "configuration", "od-a"),
        ("m5-a", "Lifecycle Action with token 1 was abandoned: Heartbeat Timeout", "configuration", "m5-a"),
        ("m5-a", "AMI 'ami-1' is pending, and cannot be run", "configuration", "m5-a"),
        ("m5-a", "Invalid device name xvdb", "configuration", "m5-a"),
        ("m5-a", "The architecture does not match the architecture in the manifest", "configuration", "m5-a"),
        ("m5-a", "One or more target groups not found.", "configuration", "m5-a"),
        (
            "m5-a",
            "In order to use this product you need to accept terms and subscribe.",
            "configuration",
            "m5-a",
        ),
        ("m5-a", "Server.InternalError: Internal error on launch", "unknown", "m5-a"),
    ] {
        let fleet = fleet().failed(group, 1, message);
        assert_eq!(
            (&*fleet.rank().holds[0].cause.to_string(), &*fleet.held()),
            (cause, held),
            "{group}: {message}"
        );
    }
    assert_eq!(fleet().failed("deleted", 1, DRY).document(), fleet().document());
}

#[test]
fn a_group_with_pools_left_is_scored_on_those() {
    let group = fleet().failed("m5-a", 1, DRY).get("multi-a");
    assert_eq!((group.state, group.hourly_price, group.holds.len()), (State::Healthy, Some(0.12), 1));
}

#[test]
fn a_hold_doubles_with_each_separate_failure_up_to_an_hour() {
    for (minutes_ago, left) in [
        (&[0][..], Some(10)),
        (&[9], Some(1)),
        (&[10], None),
        (&[12, 9, 6, 3, 0], Some(10)),
        (&[35, 34, 32, 28, 20, 10, 0], Some(10)),
        (&[11, 0], Some(20)),
        (&[32, 11, 0], Some(40)),
        (&[150, 80, 32, 11, 0], Some(60)),
        (&[181, 0], Some(10)),
        (&[24 * 60], None),
    ] {
        let fleet = minutes_ago.iter().fold(fleet(), |fleet, ago| fleet.failed("m5-a", *ago, DRY));
        assert_eq!(fleet.minutes_left(), left, "{minutes_ago:?}");
    }
    assert_eq!(fleet().failed("m5-a", 1, DRY).later(9).document(), fleet().document());
}

#[test]
fn only_a_later_launch_in_the_same_pool_ends_a_hold_early() {
    let dry = || fleet().failed("m5-a", 5, DRY);
    assert_eq!(dry().launched("twin-a", 4).held(), "");
    for (group, minutes_ago) in
        [("m5-a", 6), ("m5-a", 5), ("m5-b", 1), ("od-a", 1), ("multi-a", 1), ("gpu-a", 1)]
    {
        assert_eq!(dry().launched(group, minutes_ago).held(), "m5-a twin-a", "{group}");
    }
    let listed = Instance { id: "i-1".into(), instance_type: Some("m5.x".into()), zone: None };
    assert_eq!(dry().launched("multi-a", 1).edit("multi-a", |group| group.instances.push(listed)).held(), "");
    assert_eq!(dry().launched("m5-a", 4).failed("m5-a", 0, DRY).minutes_left(), Some(10));
}

#[test]
fn three_dry_groups_of_a_class_trip_its_breaker_alone() {
    let dry = |groups: [(&str, i64); 3]| {
        groups.iter().fold(fleet(), |fleet, (group, ago)| fleet.failed(group, *ago, DRY))
    };
    let tripped = dry([("m5-a", 4), ("twin-a", 3), ("m5-b", 2)]);
    assert_eq!((&*tripped.held(), &*tripped.rank().groups[0].name), (ORDINARY_SPOT, "od-a"));
    assert_eq!([tripped.clone().later(7).held(), tripped.clone().later(8).held()], [ORDINARY_SPOT, ""]);
    assert_eq!(tripped.clone().launched("m5-b", 1).held(), "m5-a twin-a");
    assert_eq!(tripped.with(|f| f.settings.breaker_threshold = 0).held(), "m5-a m5-b twin-a");
    assert_eq!(dry([("gpu-a", 3), ("gpu-b", 2), ("gpu-c", 1)]).held(), "gpu-a gpu-b gpu-c");
    assert_eq!(dry([("m5-a", 3), ("m5-a", 2), ("m5-b", 1)]).held(), "m5-a m5-b twin-a");
    assert_eq!(dry([("m5-c", 12), ("m5-a", 2), ("m5-b", 1)]).held(), "m5-a m5-b twin-a");
    assert_eq!(dry([("gpu-c", 3), ("m5-a", 2), ("m5-b", 1)]).held(), "gpu-c m5-a m5-b twin-a");
}

#[test]
fn spot_is_tried_again_once_on_demand_has_served_the_waiting_pods() {
    let dry = || fleet().failed("m5-a", 7, DRY).failed("twin-a", 6, DRY);
    let served = || dry().failed("m5-b", 5, DRY).launched("od-a", 4);
    assert_eq!(served().held(), "m5-a m5-b twin-a");
    assert_eq!(served().failed("m5-c", 1, DRY).held(), ORDINARY_SPOT, "one more dry try trips it anew");
    assert_eq!(dry().failed("m5-b", 5, DRY).held(), ORDINARY_SPOT, "a slow autoscaler still gets on-demand");
    assert_eq!(dry().failed("m5-b", 1, DRY).launched("od-a", 0).held(), ORDINARY_SPOT);
    assert_eq!(dry().backed_off("m5-b", 5, 0, true).launched("od-a", 4).held(), ORDINARY_SPOT);
}

#[test]
fn a_spot_launch_of_the_class_since_the_first_failure_ends_the_breaker() {
    let dry = || fleet().failed("m5-a", 8, DRY).failed("twin-a", 6, DRY).failed("m5-b", 4, DRY);
    for minutes_ago in [5, 3] {
        assert_eq!(dry().launched("m5-c", minutes_ago).held(), "m5-a m5-b twin-a");
    }
    for (group, minutes_ago) in [("m5-c", 9), ("m5-b", 5), ("gpu-c", 5), ("od-a", 5)] {
        assert_eq!(dry().launched(group, minutes_ago).held(), ORDINARY_SPOT, "{group} {minutes_ago}");
    }
}

#[test]
fn a_backoff_outlasts_the_status_and_a_timeout_holds_longer() {
    assert_eq!(fleet().backed_off("m5-a", 7, 2, false).minutes_left(), Some(8));
    assert_eq!(fleet().backed_off("m5-a", 7, 2, false).held(), "m5-a");
    assert_eq!(fleet().backed_off("m5-a", 7, 2, true).minutes_left(), Some(43));
    assert_eq!(fleet().backed_off("m5-a", 7, 2, true).launched("m5-a", 1).held(), "");
    let timeouts = fleet()
        .backed_off("m5-a", 31, 26, true)
        .backed_off("twin-a", 16, 11, true)
        .backed_off("m5-b", 1, 0, true);
    assert_eq!(timeouts.held(), ORDINARY_SPOT);
}

#[test]
fn a_backoff_with_a_failure_behind_it_leaves_nothing_that_a_restart_would_lose() {
    let restarted = fleet().failed("multi-a", 7, "We do not have sufficient c5.x capacity");
    let old = restarted.clone().backed_off("multi-a", 6, 1, false);
    for minutes in [0, 4] {
        assert_eq!(old.clone().later(minutes).document(), restarted.clone().later(minutes).document());
    }
}

#[test]
fn held_groups_keep_their_order_in_both_presets_even_when_all_are_held() {
    for preset in [Preset::Balanced, Preset::Classic] {
        let healthy = fleet().with(|f| f.settings.preset = preset);
        let all = healthy
            .snapshot
            .groups
            .iter()
            .fold(healthy.clone(), |fleet, group| fleet.failed(&group.name, 1, "odd"));
        assert_eq!((all.held().split(' ').count(), all.order()), (11, healthy.order()));
        assert_eq!(healthy.hints("bonus: {999999: m5-a}").failed("m5-a", 1, "odd").held(), "m5-a");
    }
}

#[test]
fn a_pin_or_priorities_hint_wins_over_a_hold_with_a_warning() {
    let dry = || fleet().failed("m5-a", 1, DRY);
    for fleet in
        [dry().hints("priorities: {9000: m5-a}"), dry().tag("m5-a", "ca-priority-helper/priority", "9000")]
    {
        let group = fleet.get("m5-a");
        assert_eq!((group.priority, group.warnings.len()), (9000, 1));
    }
}

#[test]
fn a_zero_hold_turns_it_all_off() {
    let troubled = fleet().failed("m5-a", 0, DRY).backed_off("m5-b", 1, 0, true).interrupted("m5-c", 1);
    let troubled = troubled.edit("od-a", |group| group.stopped = Some(Stopped::LaunchSuspended));
    assert_eq!(troubled.held(), "m5-a m5-b od-a twin-a");
    assert_eq!(
        troubled.with(|f| f.settings.failure_hold = SignedDuration::ZERO).document(),
        fleet().document()
    );
}

#[test]
fn an_interruption_counts_by_its_share_of_the_pool_and_fades() {
    // 300 × w / (w + nodes + 2), where w halves each hour.
    for (nodes, minutes_ago, points) in
        [(0, 1, -100), (0, 60, -60), (0, 120, -33), (0, 240, 0), (7, 1, -30), (97, 1, -3)]
    {
        let fleet = fleet().nodes(SPOT, "m5.x", "a", nodes).interrupted("m5-a", minutes_ago);
        assert_eq!(
            ["twin-a", "m5-b", "od-a"].map(|name| fleet.points(name, "interruptions")),
            [points, 0, 0],
            "{nodes} {minutes_ago}"
        );
    }
    assert_eq!(fleet().interrupted("m5-a", 20).minutes_left(), Some(10));
}
