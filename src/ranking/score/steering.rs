//! The terms and pins that come from hints, rules and tags.

use super::candidate::Candidate;
use crate::{
    inputs::hints::Effect,
    model::{MAX_POINTS, RankedGroup, Reason, State, Term, numbers::ratio, text::counted},
};

/// Further ones are summed, so that thousands of hints on each of thousands of groups fit in memory.
const TERMS_LISTED: usize = 16;

pub fn score(candidate: &mut Candidate) {
    let rules = candidate.steering_rules();
    let Candidate { group, matches, ranked, pin, .. } = candidate;
    let steering = group.steering();
    let signed = matches.bonuses().map(|hint| (hint, 1.0)).chain(matches.maluses().map(|hint| (hint, -1.0)));
    add(
        ranked,
        "patterns",
        signed.map(|(hint, sign)| {
            Term::new(Reason::Hint { pattern: hint.pattern.clone() }, sign * hint.value as f64)
        }),
    );
    if let Some(bonus) = steering.bonus {
        ranked.add(Term::new(Reason::Tag, bonus as f64));
    }
    if ranked.state == State::Disabled {
        return;
    }

    let terms = rules.iter().filter_map(|rule| match rule.effect {
        Effect::Points(points) if rule.is_proportional => {
            let (matched, all) = rule.conditions.count_pools(group);
            let summary = format!("{}, for {matched} of its {}", rule.summary, counted(all, "pool")).into();
            Some(Term::new(
                Reason::Rule { summary },
                points as f64 * ratio(matched as f64, all as f64).unwrap_or(1.0),
            ))
        }
        Effect::Points(points) => {
            Some(Term::new(Reason::Rule { summary: rule.summary.clone() }, points as f64))
        }
        _ => None,
    });
    add(ranked, "rules", terms);
    let ruled = rules.iter().rev().find_map(|rule| {
        if let Effect::Pin(priority) = rule.effect { Some((priority, &*rule.summary)) } else { None }
    });
    if let Some((priority, cause)) =
        ruled.or(steering.pin.map(|pin| (pin, "its ca-priority-helper/priority tag")))
    {
        (*pin, ranked.overridden_by) = (Some(priority), Some(format!("pinned by {cause}")));
    }
}

fn add(ranked: &mut RankedGroup, kind: &str, mut terms: impl Iterator<Item = Term>) {
    terms.by_ref().take(TERMS_LISTED).for_each(|term| ranked.add(term));
    // Gains and losses stay apart, because a reservation's lift must not cancel a loss.
    let mut sums = [(0, 0_i64); 2];
    for term in terms {
        let [gains, losses] = &mut sums;
        let (count, points) = if term.points >= 0 { gains } else { losses };
        (*count, *points) = (*count + 1, *points + term.points);
    }
    for (count, points) in sums.into_iter().filter(|(count, _)| *count > 0) {
        let reason = Reason::Rule { summary: format!("{count} more {kind} that match it").into() };
        ranked.add(Term { reason, points: points.clamp(-MAX_POINTS, MAX_POINTS), share: None });
    }
}
