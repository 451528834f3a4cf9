//! Moves in words: one step of a move, and what would move.

use super::terminal::{Screen, Style, dollars};
use crate::{
    journal::MoveStep,
    model::{
        HOURS_PER_MONTH, MoveReason, ShortNames,
        numbers::sum,
        text::{counted, some_of},
    },
    moves::{Consolidation, NodeOutlook, Outlook, Relocation, Step, planner::Blocker},
};
use std::{cmp::Reverse, collections::BTreeMap};

const HEADINGS: [&str; 4] = [">NODES", "SUCH AS", "OUTLOOK", ">SAVING/MONTH"];
const PIN_HEADINGS: [&str; 4] = [">NODES", "WORKLOAD", "BECAUSE", ">COST/MONTH"];
const ROWS_IN_A_TERMINAL: usize = 12;

/// One table of an outlook.
pub struct Part {
    pub title: String,
    pub headings: [&'static str; 4],
    pub rows: Vec<Vec<String>>,
}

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
                format!("to save {saving} a month")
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
        Ok(Step::Finished) => format!("{node} is gone, which saves about {saving} a month"),
        Ok(Step::Undone) => format!(
            "The move of {node} was undone after {evicted}: {}",
            told.why.as_deref().unwrap_or_default()
        ),
        Err(_) => format!("The move of {node} is at step {}", told.step),
    }
}

fn title(name: &str, is_on: bool) -> String {
    format!("{name}{}", if is_on { "" } else { " (off, so nothing moves)" })
}

fn destination(relocation: &Relocation) -> String {
    match &relocation.to {
        None => "would move to free room on other nodes".to_owned(),
        Some(group) if relocation.together_with.is_empty() => format!("would move to {group}"),
        Some(group) => format!("would move to {group}, sharing new nodes"),
    }
}

/// One row for the nodes that share a fate, with the largest saving first.
fn rows(nodes: &[NodeOutlook], names: &ShortNames, why: impl Fn(&NodeOutlook) -> String) -> Vec<Vec<String>> {
    let mut fates: BTreeMap<String, Vec<(&NodeOutlook, f64)>> = BTreeMap::new();
    for one in nodes {
        let (fate, saving) = match one.verdict.as_ref().map_err(Vec::as_slice) {
            Ok(relocation) => (destination(relocation), relocation.hourly_saving()),
            Err([Blocker::NotOptedIn(Some(saving))]) => {
                (format!("could move, but no returnToSpot rule selects {}", one.group), *saving)
            }
            Err(_) => (format!("stays: {}", why(one)), 0.0),
        };
        fates.entry(names.within(fate)).or_default().push((one, saving * HOURS_PER_MONTH));
    }
    let mut fates: Vec<_> =
        fates.into_iter().map(|(fate, nodes)| (sum(nodes.iter().map(|node| node.1)), nodes, fate)).collect();
    fates.sort_by_key(|(saving, nodes, _)| Reverse((*saving as u64, nodes.len())));
    let row = |(saving, nodes, fate): (f64, Vec<(&NodeOutlook, f64)>, String)| {
        let example = some_of(nodes.iter().take(1).map(|(one, _)| &one.node), 1);
        vec![
            nodes.len().to_string(),
            example,
            fate,
            if saving == 0.0 { "-".to_owned() } else { dollars(saving) },
        ]
    };
    fates.into_iter().map(row).collect()
}

/// It covers every node, so it gives only the first reason for each, and names the pods in a table of their own.
fn consolidation(plan: &Consolidation, names: &ShortNames) -> [Part; 2] {
    let moves = Vec::from_iter(plan.nodes.iter().filter_map(|one| one.verdict.as_ref().ok()));
    let (saving, evictions) = (
        sum(moves.iter().map(|one| one.hourly_saving())),
        moves.iter().map(|one| one.planned_rooms.len()).sum(),
    );
    let mut heading = title("Consolidation", plan.enabled);
    if !moves.is_empty() {
        heading += &format!(
            ": {} a month, for {}",
            dollars(saving * HOURS_PER_MONTH),
            counted(evictions, "eviction")
        );
    }
    let why = |one: &NodeOutlook| match one.verdict.as_ref().err().and_then(|all| all.first()) {
        Some(Blocker::Pod(..)) => "one of its pods may not be evicted".to_owned(),
        Some(Blocker::MovedLately(_) | Blocker::MovedTwice(_)) => {
            "one of its pods has been moved lately".to_owned()
        }
        first => first.map(ToString::to_string).unwrap_or_default(),
    };
    let pins = plan.pins.iter().map(|pin| {
        vec![pin.nodes.to_string(), pin.workload.to_string(), pin.why.clone(), dollars(pin.monthly_cost)]
    });
    [
        Part { title: heading, headings: HEADINGS, rows: rows(&plan.nodes, names, why) },
        Part { title: "Workloads that pin nodes".to_owned(), headings: PIN_HEADINGS, rows: pins.collect() },
    ]
}

/// Those that have rows.
pub fn parts(outlook: &Outlook, names: &ShortNames) -> Vec<Part> {
    let every_blocker = |one: &NodeOutlook| Vec::from_iter(one.blockers()).join("; ");
    let returns = Part {
        title: title("Return to spot", outlook.enabled),
        headings: HEADINGS,
        rows: rows(&outlook.nodes, names, every_blocker),
    };
    let drains = Part {
        title: title("Drain", outlook.drain.enabled),
        headings: HEADINGS,
        rows: rows(&outlook.drain.nodes, names, every_blocker),
    };
    let all = [drains, returns]
        .into_iter()
        .chain(outlook.consolidation.iter().flat_map(|plan| consolidation(plan, names)));
    all.filter(|part| !part.rows.is_empty()).collect()
}

pub fn show(screen: &mut Screen, outlook: &Outlook, names: &ShortNames) {
    let parts = parts(outlook, names);
    let assumption = outlook.assumption.as_ref().filter(|_| !parts.is_empty());
    for Part { title, headings, rows } in parts {
        let more = rows.len().saturating_sub(ROWS_IN_A_TERMINAL);
        screen.heading(title);
        screen.table(&headings, rows.into_iter().take(ROWS_IN_A_TERMINAL));
        if more > 0 {
            screen.paragraph("", format!("and {more} more; -o json has them all"), Some(Style::Faint));
        }
    }
    assumption
        .into_iter()
        .for_each(|assumption| screen.paragraph("Note: ", assumption, Some(Style::Caution)));
}
