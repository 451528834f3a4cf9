//! Moves in words: one step of a move, what would move, and why the other nodes stay.

use super::terminal::{Screen, Style, dollars, or_dash, whole_dollars};
use crate::{
    journal::MoveStep,
    model::{
        HOURS_PER_MONTH, MoveReason, ShortNames,
        numbers::sum,
        text::{counted, some_of},
    },
    moves::{Blocker, NodeOutlook, Outlook, Relocation, Step},
};
use std::collections::BTreeMap;

pub const STAYING_TITLE: &str = "Nodes that stay";
pub const STAYING_HEADINGS: [&str; 4] = [">NODES", ">COST/MONTH", "BECAUSE", "REMEDY"];
pub const PINS_TITLE: &str = "Workloads that keep nodes from being consolidated";
pub const PIN_HEADINGS: [&str; 4] = [">NODES", ">MOST SAVING/MONTH", "WORKLOAD", "ITS POD"];

pub fn step(told: &MoveStep) -> String {
    let (node, evicted) = (&told.node, counted(told.evictions as usize, "eviction"));
    let saving = dollars(told.hourly_saving.unwrap_or(0.0) * HOURS_PER_MONTH);
    let is_a_drain = told.reason == MoveReason::Drain;
    match told.step.parse() {
        Ok(Step::MakingRoom) => {
            let free_room = if told.reason == MoveReason::ReturnToSpot { "spot" } else { "running nodes" };
            let aim = if is_a_drain {
                "to drain its group".to_owned()
            } else {
                format!("for a forecast saving of {saving} a month")
            };
            format!(
                "Making room on {} for the pods of {node}, {aim}",
                told.to.as_deref().unwrap_or(free_room)
            )
        }
        Ok(Step::Cordoned) => format!("The room is there, so {node} is cordoned"),
        Ok(Step::Evicting) => format!("Evicting the pods of {node}"),
        Ok(Step::Emptied) => {
            format!("{node} is empty after {evicted}; waiting for the autoscaler to remove it")
        }
        Ok(Step::Finished) if is_a_drain => format!("{node} is gone"),
        Ok(Step::Finished) => format!("{node} is gone; the forecast saving was {saving} a month"),
        Ok(Step::Undone) => format!(
            "The move of {node} was undone after {evicted}: {}",
            told.why.as_deref().unwrap_or_default()
        ),
        Err(_) => format!("The move of {node} is at step {}", told.step),
    }
}

pub fn name_of(reason: MoveReason) -> &'static str {
    match reason {
        MoveReason::Drain => "The drain rule",
        MoveReason::ReturnToSpot => "Return to spot",
        MoveReason::Consolidation => "Consolidation",
    }
}

/// Where the node's pods would go, or every reason why it stays.
pub fn fate(one: &NodeOutlook) -> String {
    let Ok(relocation) = &one.verdict else {
        return format!("stays: {}", Vec::from_iter(one.blockers()).join("; "));
    };
    let to = match &relocation.to {
        None => "free room on other nodes".to_owned(),
        Some(group) if relocation.together_with.is_empty() => group.to_string(),
        Some(group) => format!("{group}, sharing new nodes with {}", some_of(&relocation.together_with, 4)),
    };
    format!("would move to {to}{}", forecast(relocation.reason, relocation.hourly_saving()))
}

/// A drain is not made for a saving, and can cost more.
fn forecast(reason: MoveReason, hourly_saving: f64) -> String {
    match reason {
        MoveReason::Drain => String::new(),
        _ => format!(", for a forecast saving of {} a month", whole_dollars(hourly_saving * HOURS_PER_MONTH)),
    }
}

/// One line for each kind of move that has judged any node.
pub fn summaries(outlook: &Outlook) -> impl Iterator<Item = String> {
    let would_return =
        outlook.nodes.iter().any(|one| one.verdict.is_ok() || one.saving_but_for_a_rule().is_some());
    outlook.kinds().filter(|(.., nodes)| !nodes.is_empty()).map(move |(reason, is_on, nodes)| {
        let moves = Vec::<&Relocation>::from_iter(nodes.iter().filter_map(|one| one.verdict.as_deref().ok()));
        let unselected = Vec::from_iter(nodes.iter().filter_map(NodeOutlook::saving_but_for_a_rule));
        let saving = sum(moves.iter().map(|one| one.hourly_saving()));
        let (name, count) = (name_of(reason), moves.len());
        let under_way = nodes.iter().filter(|one| one.first_blocker() == Some(&Blocker::Moving)).count();
        match (is_on, count + unselected.len()) {
            (false, 0) => format!("{name} is off, and would move no node."),
            (false, all) => {
                let saving = saving + sum(unselected.iter().copied());
                let overlap = if reason == MoveReason::Consolidation && would_return {
                    " The two savings overlap."
                } else {
                    ""
                };
                format!(
                    "{name} is off. It would empty {}{}.{overlap}",
                    counted(all, "node"),
                    forecast(reason, saving)
                )
            }
            (true, _) if count == 0 && under_way > 0 => {
                format!("{name} is on, and waits for the moves under way.")
            }
            (true, _)
                if count == 0
                    && nodes.iter().any(|one| {
                        one.first_blocker() == Some(&Blocker::MovedBy(MoveReason::Consolidation))
                    }) =>
            {
                format!("{name} is on, and leaves its nodes to consolidation.")
            }
            (true, _) if count == 0 => format!("{name} is on, and can move no node now."),
            (true, _) => {
                let evictions = counted(moves.iter().map(|one| one.planned_rooms.len()).sum(), "eviction");
                format!(
                    "{name} plans to empty {} with {evictions}{}.",
                    counted(count, "node"),
                    forecast(reason, saving)
                )
            }
        }
    })
}

/// One row for each reason, the dearest first. A node counts under the reason that would last the longest.
pub fn staying<'o>(fates: impl IntoIterator<Item = &'o NodeOutlook>, names: &ShortNames) -> Vec<Vec<String>> {
    let mut reasons = BTreeMap::<_, (usize, f64)>::new();
    let blocked = fates.into_iter().filter_map(|one| Some((one, one.first_blocker()?)));
    for (one, first) in blocked.filter(|(_, first)| **first != Blocker::Moving) {
        let (nodes, cost) = reasons.entry((first.in_general(), first.remedy())).or_default();
        (*nodes, *cost) = (*nodes + 1, *cost + one.hourly_cost.unwrap_or(0.0) * HOURS_PER_MONTH);
    }
    let mut reasons = Vec::from_iter(reasons);
    reasons.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1));
    let row = |((reason, remedy), (nodes, cost)): ((String, _), (usize, f64))| {
        vec![nodes.to_string(), whole_dollars(cost), names.within(reason), or_dash(remedy, String::from)]
    };
    reasons.into_iter().map(row).collect()
}

pub fn pins(outlook: &Outlook) -> Vec<Vec<String>> {
    let all = outlook.consolidation.iter().flat_map(|plan| &plan.pins);
    all.map(|pin| {
        let remedy = pin.blocker.remedy().map(|remedy| format!(" ({remedy})")).unwrap_or_default();
        let name = format!("{}/{}", pin.workload.namespace, pin.workload.name);
        vec![pin.nodes.to_string(), whole_dollars(pin.monthly_cost), name, pin.blocker.in_general() + &remedy]
    })
    .collect()
}

/// `in_full` also tells of the kinds of move that are off, and leaves out no row.
pub fn show(screen: &mut Screen, outlook: &Outlook, names: &ShortNames, in_full: bool) {
    const ROWS_SHOWN: usize = 4;
    for (index, line) in summaries(outlook).enumerate() {
        if index == 0 {
            screen.blank();
        }
        screen.hanging(line, None);
    }
    let rows = staying(outlook.fates(in_full).into_values(), names);
    if !rows.is_empty() {
        screen.heading(format!("{STAYING_TITLE} (`why NODE` gives every reason)"));
        screen.first_rows(&STAYING_HEADINGS, rows, if in_full { usize::MAX } else { ROWS_SHOWN }, "--terms");
        outlook
            .assumption
            .iter()
            .for_each(|assumed| screen.paragraph("Note: ", assumed, Some(Style::Caution)));
    }
    let pins = pins(outlook);
    if in_full && !pins.is_empty() {
        screen.heading(PINS_TITLE);
        screen.table(&PIN_HEADINGS, pins);
    }
}
