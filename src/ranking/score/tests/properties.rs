use super::*;
use crate::inputs::hints::Pattern;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use std::collections::BTreeMap;

const ZONES: [&str; 3] = ["a", "b", "c"];

/// A group with a type of its own.
#[derive(Clone, Copy, Debug)]
struct Draw {
    is_spot: bool,
    on_demand: f64,
    spot_share: f64,
    band: u8,
    zone: usize,
    nodes: u32,
}

fn draws() -> impl Strategy<Value = Vec<Draw>> {
    let draw = (any::<bool>(), 0.05..3.0, 0.2..0.9, 0..5_u8, 0..3_usize, prop_oneof![0..5_u32, 0..5000_u32]);
    vec(
        draw.prop_map(|(is_spot, on_demand, spot_share, band, zone, nodes)| Draw {
            is_spot,
            on_demand,
            spot_share,
            band,
            zone,
            nodes,
        }),
        2..12,
    )
}

fn presets() -> impl Strategy<Value = Preset> {
    prop_oneof![Just(Preset::Balanced), Just(Preset::Classic)]
}

fn fleet(draws: &[Draw], preset: Preset) -> Fleet {
    let mut fleet = Fleet::new().with(|f| f.settings = Settings::of(preset));
    for (n, draw) in draws.iter().enumerate() {
        let (name, market, zone) =
            (format!("m{n}.x"), if draw.is_spot { SPOT } else { ON_DEMAND }, ZONES[draw.zone]);
        fleet = fleet.priced(&name, draw.on_demand * draw.spot_share, draw.on_demand, draw.band);
        fleet = fleet.group(&n.to_string(), market, &name, zone).nodes(market, &name, zone, draw.nodes);
    }
    fleet
}

fn table(fleet: &Fleet) -> BTreeMap<i64, Vec<String>> {
    serde_yaml::from_str(&fleet.document()).unwrap()
}

fn extreme() -> impl Strategy<Value = i64> {
    prop_oneof![Just(i64::MAX), Just(i64::MIN), Just(0), any::<i64>()]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_name_gets_a_pattern_that_matches_it_alone(name in prop_oneof![vec(any::<char>(), 1..12).prop_map(String::from_iter), "[ -~]{1,12}"]) {
        let table = table(&Fleet::new().group(&name, SPOT, "m5.x", "a"));
        let pattern = &table.last_key_value().unwrap().1[0];
        let shorter: String = name.chars().skip(1).collect();
        let (as_go_reads, regex) = (Pattern::new(pattern).unwrap(), regex::Regex::new(pattern).unwrap());
        for other in [name.clone(), format!("{name}0"), format!("x{name}"), format!("{name}\n"), format!("x{shorter}"), shorter.clone()] {
            prop_assert_eq!([as_go_reads.is_match(&other), regex.is_match(&other)], [other == name; 2]);
        }
    }

    #[test]
    fn the_order_of_the_inputs_does_not_change_the_bytes(draws in draws(), preset in presets(), seed in any::<u64>()) {
        let fleet = fleet(&draws, preset);
        let shuffled = fleet.clone().with(|f| {
            let mut random = fastrand::Rng::with_seed(seed);
            random.shuffle(Arc::make_mut(&mut f.snapshot.groups).as_mut_slice());
            random.shuffle(Arc::make_mut(&mut f.snapshot.nodes).as_mut_slice());
        });
        prop_assert_eq!(
            fleet.hints("{bonus: {5: ['1', '2'], 70: '3'}, priorities: {50: [x, y]}}").document(),
            shuffled.hints("{priorities: {50: [y, x]}, bonus: {70: '3', 5: ['2', '1']}}").document()
        );
    }

    #[test]
    fn a_higher_price_or_band_never_lifts_a_group_over_another(draws in draws(), preset in presets(), factor in 1.0..1.5, bands in 0..3_u8) {
        let mut raised = draws.clone();
        raised[0].on_demand *= factor;
        raised[0].band = (raised[0].band + bands).min(4);
        let (before, after) = (fleet(&draws, preset), fleet(&raised, preset));
        for other in (1..draws.len()).map(|n| n.to_string()) {
            let is_above = |fleet: &Fleet| fleet.get("0").priority > fleet.get(&other).priority;
            prop_assert!(is_above(&before) || !is_above(&after));
        }
    }

    #[test]
    fn no_spread_of_nodes_puts_on_demand_over_its_spot_twin(mut draws in draws()) {
        draws[0].is_spot = true;
        let fleet = ZONES.iter().fold(fleet(&draws, Preset::Balanced), |fleet, zone| fleet.group(zone, ON_DEMAND, "m0.x", zone));
        for twin in ZONES {
            prop_assert!(fleet.get("0").priority > fleet.get(twin).priority);
        }
    }

    #[test]
    fn nothing_overflows_and_the_terms_add_up(draws in draws(), preset in presets(), w in vec(extreme(), 13), width in any::<u32>()) {
        let hints = format!("{{bonus: {{{0}: ['.', '0']}}, malus: {{{1}: ['1', '.']}}, priorities: {{{2}: '2'}}, rules: [{{match: {{}}, malus: {3}}}]}}", w[9], w[10], w[11], w[12]);
        let mut fleet = fleet(&draws, preset).hints(&hints).edit("1", |group| group.stopped = Some(Stopped::Deleting));
        let s = &mut fleet.settings;
        [s.base_priority, s.bonus_for_spot, s.malus_for_ondemand, s.malus_for_probability, s.malus_for_price] = [w[0], w[1], w[2], w[3], w[4]];
        [s.malus_for_nodes_distribution, s.malus_for_nodes_distribution_az_only, s.malus_for_unit_price, s.malus_for_interruptions] = [w[5], w[6], w[7], w[8]];
        (s.tier_width, s.failure_hold) = (width, SignedDuration::MAX);
        let reading = document::Reading::of(&fleet.document()).unwrap();
        for group in fleet.rank().groups {
            prop_assert_eq!(group.terms.iter().map(|term| i128::from(term.points)).sum::<i128>(), i128::from(group.score));
            prop_assert!(group.priority >= 0);
            prop_assert_eq!(reading.priority(&group.name), Some(group.priority));
        }
    }
}
