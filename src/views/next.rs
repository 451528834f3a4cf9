//! One sentence for each kind of pod: what grows next, and why.

use super::holds::time_until_free;
use crate::{
    model::{
        Cause, Merit, Pods, RankedGroup, State,
        text::{counted, some_of},
    },
    ranking::{
        decision::Decision,
        next::{self, EligibleGroups},
    },
};
use jiff::Timestamp;

const SENTENCES_SHOWN: usize = 12;

pub struct Sentence {
    pub text: String,
    /// Something keeps these pods from their usual place.
    pub is_unusual: bool,
}

pub fn sentences(decision: &Decision, now: Timestamp) -> Vec<Sentence> {
    let eligible_groups = next::eligible_groups(&decision.ranking);
    let mut all: Vec<_> = eligible_groups.iter().map(|eligible| sentence(eligible, now)).collect();
    if all.len() > SENTENCES_SHOWN {
        all.sort_by_key(|sentence| !sentence.is_unusual);
        let more = all.drain(SENTENCES_SHOWN..).count();
        all.push(Sentence {
            text: format!("The JSON has {} of pod.", counted(more, "more kind")),
            is_unusual: false,
        });
    }
    let unknown = Vec::from_iter(
        decision.ranking.groups.iter().filter(|group| group.has_unknown_taints && !group.at_maximum),
    );
    if !unknown.is_empty() {
        let text = format!(
            "It is unknown which pods can run on {}: no node shows the taints, and EKS has not told of them.",
            listed(&unknown)
        );
        all.push(Sentence { text, is_unusual: false });
    }
    all.iter_mut().for_each(|sentence| sentence.text = decision.names().within(&sentence.text));
    all
}

fn listed(groups: &[&RankedGroup]) -> String {
    some_of(groups.iter().map(|group| &group.name), 2)
}

fn are(groups: &[&RankedGroup], one: &str, several: &str) -> String {
    format!("{} {}", listed(groups), if groups.len() == 1 { one } else { several })
}

fn sentence(eligible: &EligibleGroups, now: Timestamp) -> Sentence {
    let (pod_class, first) = (eligible.pod_class, eligible.first());
    let those = |is: &dyn Fn(&RankedGroup) -> bool| {
        Vec::from_iter(eligible.groups.iter().copied().filter(|group| is(group)))
    };
    let at_maximum = |groups: &[&RankedGroup]| are(groups, "is at its maximum", "are at their maximum");
    let Some(&best) = first.first() else {
        return Sentence {
            text: format!("{pod_class} have no group left to grow: {}.", at_maximum(&eligible.groups)),
            is_unusual: true,
        };
    };
    let full = those(&|group| group.at_maximum && group.priority > best.priority);
    let held = those(&|group| !group.at_maximum && group.would_outrank(best));
    let mut reasons = Vec::from_iter((!full.is_empty()).then(|| at_maximum(&full)));
    match (best.demoted_by(), &best.overridden_by) {
        (_, Some(cause)) => reasons.push(format!("it is {cause}")),
        (Some(hold), None) => reasons.push(format!(
            "it is held ({}), and no healthy group is left; {}",
            hold.cause.in_words(),
            time_until_free(&those(&|group| !group.at_maximum && group.state == State::Held), now)
        )),
        (None, None) => reasons.extend(why_held(&held, now)),
    }
    let is_unusual = best.state != State::Healthy || !held.is_empty();
    let runner_up = those(&|group| !group.at_maximum && group.priority < best.priority).first().copied();
    let has_a_rival = first.len() > 1 || runner_up.is_some_and(|other| other.state == State::Healthy);
    let (reasons, has_won) =
        (reasons.join(", and "), best.state == State::Healthy && best.overridden_by.is_none());
    let why = if eligible.groups.len() == 1 && reasons.is_empty() {
        "it is their only group".to_owned()
    } else if reasons.is_empty() {
        why_best(&first, best, runner_up)
    } else if has_won && has_a_rival {
        format!("{}, while {reasons}", why_best(&first, best, runner_up))
    } else {
        reasons
    };
    let is_one_market = first.iter().all(|group| group.market == best.market);
    let is_in_name = best.name.contains(&best.market.to_string());
    let market = if is_one_market && !is_in_name { format!("{} ", best.market) } else { String::new() };
    let target = if let [a, b] = first[..] { format!("{} or {}", a.name, b.name) } else { listed(&first) };
    Sentence { text: format!("{pod_class} go to {market}{target}: {why}."), is_unusual }
}

fn why_held(held: &[&RankedGroup], now: Timestamp) -> Option<String> {
    let breaker = held.iter().flat_map(|group| &group.holds).find(|hold| hold.cause == Cause::Breaker);
    let why = match breaker {
        Some(hold) => {
            format!("the breaker holds spot, which ran dry in {}", counted(hold.failed.len(), "group"))
        }
        None => {
            format!("{} ({})", are(held, "is held", "are held"), held.first()?.demoted_by()?.cause.in_words())
        }
    };
    Some(format!("{why}; {}", time_until_free(held, now)))
}

/// Says so where the order of the groups decides little or nothing.
pub fn lack_of_choice(decision: &Decision, pods: Option<&Pods>) -> Option<String> {
    if decision.ranking.groups.len() == 1 {
        return Some(
            "With one group, the ranking has no choice to make; recommend says what else would help."
                .to_owned(),
        );
    }
    let (tied, all) = next::pods_with_one_group(&decision.snapshot, pods?);
    (tied * 2 > all).then(|| {
        format!("The selectors and tolerations of {tied} of {} allow only one group, so the ranking has no choice for them.", counted(all, "running pod"))
    })
}

fn why_best(first: &[&RankedGroup], best: &RankedGroup, runner_up: Option<&RankedGroup>) -> String {
    match runner_up {
        _ if first.len() > 1 => "they tie, so the best fit wins".to_owned(),
        None => "no other has room".to_owned(),
        Some(other) if other.state != State::Healthy => "it is their only healthy group".to_owned(),
        Some(other) => Merit::of(best)
            .lead_over(&Merit::of(other))
            .map_or("it is first in your tiers".to_owned(), |lead| {
                format!("it beats {} on {lead}", other.name)
            }),
    }
}
