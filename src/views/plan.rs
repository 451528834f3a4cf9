//! `plan` for a terminal: the ranking, one group's account, and what would move.

use super::{
    Move,
    terminal::{Screen, Style, WIDTH, or_dash},
};
use crate::{
    model::{
        Demand, Hold, RankedGroup, Reason, State,
        text::{clipped, counted, one_line, rough, some_of},
    },
    ranking::{
        decision::Decision,
        placement::{Fit, Host},
        traits::Traits,
    },
};
use jiff::Timestamp;
use std::collections::BTreeMap;

const NAME_WIDTH: usize = WIDTH - 46;
const INDENT: &str = "          ";

/// Each group is a row, with its pools and terms below it.
pub fn ranking(screen: &mut Screen, decision: &Decision) {
    let Decision { snapshot, settings, ranking, .. } = decision;
    let nodes = counted(snapshot.nodes.iter().map(|alike| alike.count as usize).sum(), "node");
    let groups = counted(ranking.groups.len(), "group");
    screen.heading(format!(
        "{groups} and {nodes} in {} at {:.0}, preset {}",
        snapshot.region, snapshot.now, settings.preset
    ));
    if let Some(pods) = ranking.demand {
        screen.paragraph("", format!("Ranked for {pods}."), None);
    }
    screen.blank();
    let width = ranking
        .groups
        .iter()
        .map(|group| one_line(&group.name).chars().count())
        .max()
        .unwrap_or(0)
        .clamp(5, NAME_WIDTH);
    let row = |cells: [&str; 6]| {
        let [priority, name, market, unit_price, nodes, score] = cells;
        format!("{priority:>8}  {name:width$}  {market:9}  {unit_price:>8}  {nodes:>5}  {score:>6}")
    };
    screen.paragraph(
        "",
        row(["PRIORITY", "GROUP", "MARKET", "$/UNIT", "NODES", "SCORE"]),
        Some(Style::Faint),
    );
    for group in &ranking.groups {
        let name = one_line(&group.name);
        let shown = clipped(&name, width);
        let unit_price = or_dash(group.scored_unit_price(), |price| format!("{price:.5}"));
        let [priority, nodes, score] =
            [group.priority.to_string(), group.nodes.to_string(), group.score.to_string()];
        let style = if group.state == State::Healthy { Style::Heading } else { Style::Caution };
        screen.paragraph(
            "",
            row([&priority, &shown, &group.market_label(), &unit_price, &nodes, &score]),
            Some(style),
        );
        if shown != name {
            screen.paragraph(INDENT, &name, Some(style));
        }
        if !group.types.is_empty() {
            screen.paragraph(
                INDENT,
                format!("{} in {}", some_of(&*group.types, 6), some_of(&*group.zones, 6)),
                None,
            );
        }
        let terms = group
            .points_by_name()
            .into_iter()
            .filter(|(_, points)| *points != 0)
            .map(|(name, points)| format!("{name}{points:+}"));
        screen.paragraph(INDENT, terms.collect::<Vec<_>>().join(" "), Some(Style::Faint));
        let holds = group.holds.iter().map(|hold| format!("{} holds {}", hold.cause, hold.reach));
        let discounts = group
            .assumptions
            .iter()
            .filter(|assumption| !assumption.is_missing_data())
            .map(ToString::to_string);
        for remark in holds.chain(discounts).chain(group.overridden_by.clone()) {
            screen.paragraph(INDENT, remark, Some(Style::Caution));
        }
    }
    screen.list("Holds", ranking.holds.iter().map(|hold| with_time_left(hold, snapshot.now)), None);
    screen.list("Assumptions", ranking.missing_data(), None);
    screen.list("Warnings", ranking.warnings(), Some(Style::Caution));
    problems(screen, decision);
}

pub fn account(screen: &mut Screen, decision: &Decision, group: &RankedGroup) {
    let tiers: Vec<_> = decision.ranking.tiers().collect();
    let (place, tier) =
        tiers.iter().enumerate().find(|(_, tier)| tier.iter().any(|g| g.name == group.name)).unzip();
    screen.heading(&group.name);
    let best = tier
        .and_then(|tier| tier.first())
        .filter(|best| best.name != group.name && best.score == group.priority);
    let why = match (&group.overridden_by, best) {
        (Some(cause), _) => cause.clone(),
        _ if group.priority == group.score => "its score".to_owned(),
        (None, Some(best)) => format!("that of {}, which is less than one tier width better", best.name),
        (None, None) => "its tier's, kept above the tier below".to_owned(),
    };
    screen.paragraph(
        "priority  ",
        format!("{} (tier {} of {}): {why}", group.priority, place.unwrap_or(0) + 1, tiers.len()),
        None,
    );
    screen.paragraph("market    ", group.market_label(), None);
    screen.paragraph("types     ", some_of(&*group.types, usize::MAX), None);
    screen.paragraph("zones     ", some_of(&*group.zones, usize::MAX), None);
    let requested = group
        .requested_unit_price
        .map(|price| format!(", ${price:.5} per unit that pods request"))
        .unwrap_or_default();
    let [hourly, per_unit] =
        [group.hourly_price, group.unit_price].map(|price| or_dash(price, |price| format!("${price:.5}")));
    screen.paragraph("price     ", format!("{hourly} an hour, {per_unit} per unit{requested}"), None);
    if let Some(traits) = Traits::of_all(&decision.snapshot, decision.settings.preset)
        .find(|traits| traits.group.name == group.name)
    {
        next_node(screen, &Host::new(traits, &decision.snapshot.demand), &decision.snapshot.demand);
    }
    screen.paragraph("nodes     ", group.nodes, None);
    screen.blank();
    let terms = group.terms.iter().map(|term| {
        let why = if matches!(term.reason, Reason::Hold(_)) {
            "it has no pool left; see its holds".to_owned()
        } else {
            term.to_string()
        };
        vec![term.reason.name().to_owned(), format!("{:+}", term.points), why]
    });
    screen
        .table(&["TERM", ">POINTS", "WHY"], terms.chain([vec!["score".to_owned(), group.score.to_string()]]));
    screen.list("Holds", group.holds.iter().map(|hold| with_time_left(hold, decision.snapshot.now)), None);
    screen.list("Assumptions", &group.assumptions, None);
    screen.list("Warnings", &group.warnings, Some(Style::Caution));
    problems(screen, decision);
}

fn next_node(screen: &mut Screen, host: &Host, demand: &Demand) {
    let traits = &host.traits;
    let Some(class) = traits.class else { return };
    let room = host.template.map(|room| {
        format!(", with room for {:.2} vCPU, {:.1} GiB and {} pods", room.cpu(), room.gib(), room.pods)
    });
    screen.paragraph("next node ", format!("{class} {}{}", traits.os, room.unwrap_or_default()), None);
    if !traits.taints().is_empty() {
        screen.paragraph("taints    ", some_of(traits.taints(), usize::MAX), None);
    }
    let mut refused: BTreeMap<String, usize> = BTreeMap::new();
    for pods in &demand.waiting {
        if let Fit::No(obstacle) = host.fit(&pods.shape) {
            *refused.entry(obstacle.to_string()).or_default() += pods.count as usize;
        }
    }
    for (obstacle, count) in refused {
        screen.paragraph("not for   ", format!("{}: {obstacle}", counted(count, "waiting pod")), None);
    }
}

pub fn diff(screen: &mut Screen, decision: &Decision, moves: &[Move]) {
    if moves.is_empty() {
        screen.heading("No group would move.");
    } else {
        screen.heading(format!("{} would move.", counted(moves.len(), "group")));
        screen.blank();
        let number = |priority: Option<i64>| or_dash(priority, |priority| priority.to_string());
        let change = |step: &Move| {
            step.from
                .zip(step.to)
                .map_or("new".to_owned(), |(from, to)| format!("{:+}", to.saturating_sub(from)))
        };
        let rows = moves
            .iter()
            .map(|step| vec![step.group.to_string(), number(step.from), number(step.to), change(step)]);
        screen.table(&["GROUP", ">LIVE", ">PLANNED", ">CHANGE"], rows);
    }
    problems(screen, decision);
}

fn problems(screen: &mut Screen, decision: &Decision) {
    let gaps = decision.snapshot.gaps.iter().map(|(source, why)| format!("{source}: {why}"));
    screen.list("Sources that could not be read", gaps, Some(Style::Caution));
    screen.list("Hint problems", &decision.snapshot.hints.problems, Some(Style::Bad));
    screen.list("It cannot be published", decision.document.as_ref().err(), Some(Style::Bad));
}

fn with_time_left(hold: &Hold, now: Timestamp) -> String {
    hold.until.map_or_else(
        || hold.to_string(),
        |until| format!("[{} left] {hold}", rough(until.duration_since(now))),
    )
}
