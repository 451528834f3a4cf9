//! The terms and pins that come from hints, rules and tags.

use super::candidate::Candidate;
use crate::{
    model::{Reason, State, Term},
    ranking::hints::{Effect, Hints},
};

pub fn score(candidate: &mut Candidate, hints: &Hints) {
    let Candidate { group, rules, ranked, pin, .. } = candidate;
    let steering = group.steering();
    for (table, sign) in [(&hints.bonus, 1.0), (&hints.malus, -1.0)] {
        for hint in table.matching(&group.name) {
            ranked.add(Term::new(Reason::Hint { pattern: hint.pattern.clone() }, sign * hint.value as f64));
        }
    }
    if let Some(bonus) = steering.bonus {
        ranked.add(Term::new(Reason::Tag, bonus as f64));
    }
    if ranked.state == State::Disabled {
        return;
    }
    if steering.pin.is_some() {
        *pin = steering.pin;
        ranked.overridden_by = Some("pinned by its ca-priority-helper/priority tag".to_owned());
    }
    let market = ranked.market;
    for rule in rules.iter().filter(|rule| rule.conditions.allow_market(market)) {
        match rule.effect {
            Effect::Points(points) => {
                ranked.add(Term::new(Reason::Rule { summary: rule.summary.clone() }, points as f64))
            }
            Effect::Pin(priority) => {
                *pin = Some(priority);
                ranked.overridden_by = Some(format!("pinned by {}", rule.summary));
            }
            Effect::Discount(_) | Effect::Enabled(_) | Effect::Os(_) | Effect::UseReservations(_) => {}
        }
    }
}
