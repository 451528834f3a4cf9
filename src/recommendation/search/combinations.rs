//! New groups for several sets of alike groups at once. The sets share one limit of risk, so none can choose alone.

use crate::{
    model::*,
    recommendation::{
        Request,
        alike_groups::AlikeGroups,
        change::Change,
        options::groups::{Needs, room_for_spot_groups},
        proposal::Proposal,
    },
    simulation::Forecast,
};

/// A first look is rough, so an option stays in until so many others are both cheaper and safer.
const BETTER_ONES_TO_LOSE: usize = 2;

fn options(
    set: &AlikeGroups,
    request: Request,
    today: &Proposal,
    so_far: &Proposal,
    names_taken: &[NodeGroupName],
) -> Vec<Change> {
    // Pods that have only on-demand nodes today are often databases. They get spot only where the user
    // allows more risk, and never behind a taint, which says that their nodes were set apart on purpose.
    let may_have_spot =
        set.in_market(Market::Spot).next().is_some() || (request.max_risk.is_some() && set.taints.is_empty());
    let mut archs = vec![set.class.arch];
    archs.extend((request.allows_graviton && set.class.arch != Arch::Arm64).then_some(Arch::Arm64));
    let needs = Needs::of(set, today);
    archs
        .into_iter()
        .filter(|_| may_have_spot)
        .flat_map(|arch| needs.options(arch, so_far, names_taken))
        .collect()
}

/// Each with at most one option for each set, and with a guess at its forecast. Different sets run different pods, so their effects add up.
pub fn of(
    sets: &[AlikeGroups],
    request: Request,
    today: &Proposal,
    (so_far, forecast): (&Proposal, Forecast),
    guesses: impl Fn(&[Vec<Change>]) -> Vec<Forecast>,
) -> Vec<(Vec<Change>, Forecast)> {
    let (mut combinations, mut names_taken) = (vec![(Vec::new(), forecast)], Vec::new());
    for set in sets {
        let options = options(set, request, today, so_far, &names_taken);
        names_taken.extend(options.iter().flat_map(Change::new_groups).map(|group| group.name.clone()));
        let guesses = guesses(&Vec::from_iter(options.iter().map(|option| vec![option.clone()])));
        let is_in = |(_, own): &(&Change, &Forecast)| {
            let is_better =
                |other: &&Forecast| other.monthly_cost < own.monthly_cost && other.risk < own.risk;
            guesses.iter().filter(is_better).count() < BETTER_ONES_TO_LOSE
        };
        let earlier = combinations.clone();
        for (option, guess) in options.iter().zip(&guesses).filter(is_in) {
            let with_it = |(changes, before): &(Vec<Change>, Forecast)| {
                ([changes.clone(), vec![option.clone()]].concat(), before.changed_like(forecast, *guess))
            };
            let has_room = |(changes, _): &&(Vec<Change>, Forecast)| {
                room_for_spot_groups(so_far, changes.iter().chain([option])).is_some()
            };
            combinations.extend(earlier.iter().filter(has_room).map(with_it));
        }
    }
    combinations
}
