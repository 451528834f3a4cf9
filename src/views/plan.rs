//! `plan` for a terminal: the ranking, and one group's account.

use super::{
    badges, caveats, holds, moves, next,
    terminal::{Screen, Style, WIDTH, or_dash},
};
use crate::{
    model::{
        Cause, Demand, Hold, Pods, RankedGroup, Reason,
        text::{clipped, counted, one_line, some_of},
    },
    moves::Outlook,
    pricing::CommitmentNotice,
    ranking::decision::Decision,
    scheduling::{fit::Fit, node_template::NodeTemplate},
};
use jiff::Timestamp;
use std::collections::BTreeMap;

/// A longer name gets a line of its own.
const NAME_WIDTH: usize = 32;
const LEAST_FOR_NOTES: usize = 20;
const INDENT: &str = "          ";
const ASSUMPTIONS_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    OneLineEach,
    Terms,
}

/// `running` is unknown for a snapshot.
pub fn ranking(screen: &mut Screen, decision: &Decision, running: Option<(&Outlook, &Pods)>, detail: Detail) {
    let (outlook, pods) = running.unzip();
    let Decision { snapshot, settings, ranking, .. } = decision;
    // The ranking does not rest on a commitment that nobody has stated, but moves do.
    let are_moves_on = outlook.is_some_and(|outlook| outlook.kinds().any(|(_, is_on, _)| is_on));
    let notice = CommitmentNotice::of(snapshot).filter(|notice| notice.keeps_nodes || are_moves_on);
    caveats::show_notice(screen, notice.as_ref());
    for sentence in next::sentences(decision, snapshot.now) {
        screen.hanging(sentence.text, sentence.is_unusual.then_some(Style::Caution));
    }
    next::lack_of_choice(decision, pods).iter().for_each(|line| screen.hanging(line, None));
    let nodes = counted(snapshot.nodes.iter().map(|alike| alike.count as usize).sum(), "node");
    let groups = counted(ranking.groups.len(), "group");
    screen.heading(format!(
        "{groups} and {nodes} in {} at {:.0}, preset {}",
        snapshot.region, snapshot.now, settings.preset
    ));
    if let Some(pods) = ranking.demand {
        screen.paragraph("", format!("Ranked for {pods}."), None);
    }
    rows(screen, decision, detail);

    let short = |text: String| decision.names().within(text);
    let holds = match detail {
        Detail::OneLineEach => {
            Vec::from_iter(holds::rows(&ranking.holds, snapshot.now).into_iter().map(hold_in_brief))
        }
        Detail::Terms => ranking.holds.iter().map(|hold| with_time_left(hold, snapshot.now)).collect(),
    };
    screen.list("Holds", holds.into_iter().map(short), None);
    outlook
        .into_iter()
        .for_each(|outlook| moves::show(screen, outlook, decision.names(), detail == Detail::Terms));
    let assumed = ranking.missing_data();
    let shown = if detail == Detail::Terms { usize::MAX } else { ASSUMPTIONS_SHOWN };
    let more = (assumed.len() > shown).then(|| format!("and {} more", assumed.len() - shown));
    screen.list("Assumptions", assumed.iter().take(shown).map(ToString::to_string).chain(more), None);
    problems(screen, decision);
    if detail == Detail::OneLineEach {
        screen.blank();
        screen.paragraph(
            "",
            "--terms shows more; --group NAME explains one group; `why NODE` explains one node.",
            Some(Style::Faint),
        );
    }
}

fn rows(screen: &mut Screen, decision: &Decision, detail: Detail) {
    let groups = &decision.ranking.groups;
    let name = |group: &RankedGroup| one_line(decision.names().of(&group.name)).into_owned();
    let widest = |cell: &dyn Fn(&RankedGroup) -> String| {
        groups
            .iter()
            .map(|group| cell(group).chars().count())
            .filter(|width| *width <= NAME_WIDTH)
            .fold(5, usize::max)
    };
    let (name_width, kind_width, has_tiers) =
        (widest(&name), widest(&badges::kind), decision.snapshot.tiers(decision.settings.preset).has_tiers());
    let row = |[priority, name, market, kind, nodes, score, tier]: [&str; 7]| {
        let tier = if has_tiers { format!("{tier:>4}  ") } else { String::new() };
        format!(
            "{priority:>8}  {name:name_width$}  {market:9}  {kind:kind_width$}  {nodes:>5}  {tier}{score:>6}  "
        )
    };
    screen.paragraph(
        &row(["PRIORITY", "GROUP", "MARKET", "ARCH", "NODES", "SCORE", "TIER"]),
        "NOTES",
        Some(Style::Faint),
    );
    for group in groups {
        let (mut name, troubles) = (name(group), badges::troubles(group));
        let style = (!troubles.is_empty()).then_some(Style::Caution);
        if name.chars().count() > NAME_WIDTH {
            screen.paragraph(INDENT, std::mem::take(&mut name), style);
        }
        let [priority, nodes, score] =
            [group.priority.to_string(), group.nodes.to_string(), group.score.to_string()];
        let tier = or_dash(group.tier.as_ref(), |tier| tier.priority.to_string());
        let cells =
            row([&priority, &name, &group.market_label(), &badges::kind(group), &nodes, &score, &tier]);
        let notes = [troubles, badges::settings(group)].concat().join("; ");
        let room = if detail == Detail::Terms {
            usize::MAX
        } else {
            WIDTH.saturating_sub(cells.chars().count()).max(LEAST_FOR_NOTES)
        };
        screen.paragraph(&cells, clipped(&notes, room), style);
        if detail == Detail::Terms {
            terms(screen, group);
        }
    }
}

fn terms(screen: &mut Screen, group: &RankedGroup) {
    let pools = (!group.types.is_empty())
        .then(|| format!("{} in {}", some_of(&*group.types, 6), some_of(&*group.zones, 6)));
    let points = group
        .points_by_name()
        .into_iter()
        .filter(|(_, points)| *points != 0)
        .map(|(name, points)| format!("{name}{points:+}"));
    for line in
        pools.into_iter().chain([points.collect::<Vec<_>>().join(" ")]).chain(group.overridden_by.clone())
    {
        screen.paragraph(INDENT, line, Some(Style::Faint));
    }
}

/// AWS's words add nothing to a lack of capacity.
fn hold_in_brief(holds::HoldRow { what, cause, time_left, evidence }: holds::HoldRow) -> String {
    let evidence = if cause == Cause::NoCapacity { String::new() } else { format!(": {evidence}") };
    format!("{what} ({}; {time_left}){evidence}", cause.in_words())
}

pub fn account(screen: &mut Screen, decision: &Decision, group: &RankedGroup) {
    let (groups, names) = (&decision.ranking.groups, decision.names());
    screen.heading(names.of(&group.name));
    if names.of(&group.name) != &*group.name {
        screen.paragraph("full name ", &group.name, None);
    }
    let best =
        groups.iter().find(|other| other.priority == group.priority).filter(|best| best.name != group.name);
    let why = match (&group.overridden_by, &group.tier, best) {
        (Some(cause), ..) => cause.clone(),
        (_, Some(tier), _) => format!(
            "your tiers put it at {}, by '{}', and priorities count up from 100 in that order",
            tier.priority, tier.pattern
        ),
        _ if group.priority == group.score => "its score".to_owned(),
        (.., Some(best)) => format!(
            "its score is close to that of {}, so they tie and the best fit wins",
            names.of(&best.name)
        ),
        _ => "priorities keep the order of the scores, but start at 100".to_owned(),
    };
    let place = 1 + groups.iter().filter(|other| other.priority > group.priority).count();
    screen.paragraph(
        "priority  ",
        format!("{} (place {place} of {}): {why}", group.priority, groups.len()),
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
    screen.paragraph(
        "price     ",
        format!(
            "{hourly} an hour, {per_unit} per unit{requested} (a unit is a vCPU or 8 GiB, or one accelerator)"
        ),
        None,
    );
    if let Some(template) = NodeTemplate::of_all(&decision.snapshot, decision.settings.preset)
        .find(|template| template.group.name == group.name)
    {
        next_node(screen, &template, &decision.snapshot.demand);
    }
    screen.paragraph(
        "nodes     ",
        format!(
            "{}{}",
            group.nodes,
            if group.at_maximum { "; it is at its maximum, so it cannot grow" } else { "" }
        ),
        None,
    );
    screen.blank();
    let terms = group.terms.iter().map(|term| {
        let why = if matches!(term.reason, Reason::Hold(_)) {
            "it cannot launch for now, so every healthy group comes first".to_owned()
        } else {
            term.to_string()
        };
        vec![term.reason.name().to_owned(), format!("{:+}", term.points), why]
    });
    screen
        .table(&["TERM", ">POINTS", "WHY"], terms.chain([vec!["score".to_owned(), group.score.to_string()]]));
    screen.list(
        "Holds",
        group.holds.iter().map(|hold| names.within(with_time_left(hold, decision.snapshot.now))),
        None,
    );
    screen.list("Assumptions", &group.assumptions, None);
    screen.list(
        "Warnings",
        group.warnings.iter().chain(&decision.ranking.warnings).map(|text| names.within(text)),
        Some(Style::Caution),
    );
    gaps(screen, decision);
}

fn next_node(screen: &mut Screen, template: &NodeTemplate, demand: &Demand) {
    let Some(class) = template.class else { return };
    let room = template.first_room.map(|room| {
        format!(", with room for {:.2} vCPU, {:.1} GiB and {} pods", room.cpu(), room.gib(), room.pods)
    });
    screen.paragraph("next node ", format!("{class} {}{}", template.os, room.unwrap_or_default()), None);
    if !template.taints().is_empty() {
        screen.paragraph("taints    ", some_of(template.taints(), usize::MAX), None);
    }
    let mut refused: BTreeMap<String, usize> = BTreeMap::new();
    for pods in &demand.waiting {
        if let Fit::No(obstacle) = template.fit(&pods.shape) {
            *refused.entry(obstacle.to_string()).or_default() += pods.count as usize;
        }
    }
    for (obstacle, count) in refused {
        screen.paragraph("not for   ", format!("{}: {obstacle}", counted(count, "waiting pod")), None);
    }
}

pub(super) fn problems(screen: &mut Screen, decision: &Decision) {
    let kept = decision.snapshot.keeps_table(decision.settings.preset).then_some(
        "The order of your own table is kept, and scores order each of its tiers. To see what scores alone would do, try the hint `tiers: none`.",
    );
    screen.list("Commitments", &decision.ranking.commitments, None);
    screen.list("Tiers", kept, None);
    screen.list(
        "Warnings",
        decision.ranking.warnings().map(|text| decision.names().within(text)),
        Some(Style::Caution),
    );
    gaps(screen, decision);
}

fn gaps(screen: &mut Screen, decision: &Decision) {
    let gaps = decision.snapshot.gaps.iter().map(|(source, why)| format!("{source}: {why}"));
    screen.list("Sources that could not be read", gaps, Some(Style::Caution));
    screen.list("Hint problems", decision.snapshot.hint_problems(), Some(Style::Bad));
    screen.list("It cannot be published", decision.document.as_ref().err(), Some(Style::Bad));
}

fn with_time_left(hold: &Hold, now: Timestamp) -> String {
    format!("[{}] {hold}", holds::time_left(hold, now))
}
