//! Where a ranking would choose otherwise than the live table.

use super::{
    plan,
    terminal::{Screen, Style},
};
use crate::{
    model::{
        GroupName, ShortNames,
        text::{counted, some_of},
    },
    ranking::{
        decision::Decision,
        reorder::{OtherChoice, OtherPlace, Place, Reorder},
    },
};

pub fn other_choice(choice: &OtherChoice, names: &ShortNames) -> String {
    let listed = |groups: &[GroupName]| {
        let names = some_of(groups.iter().map(|group| names.of(group)), 3);
        if groups.len() > 1 { format!("any of {names}") } else { names }
    };
    format!("{} would go to {}, in place of {}", choice.pods, listed(&choice.to), listed(&choice.from))
}

fn place(Place { first, last }: Place) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

fn change(OtherPlace { from, to, .. }: &OtherPlace) -> String {
    if to.last < from.first {
        format!("up {}", from.first - to.last)
    } else if to.first > from.last {
        format!("down {}", to.first - from.last)
    } else {
        if to.last - to.first < from.last - from.first { "tie broken" } else { "tied otherwise" }.to_owned()
    }
}

pub fn show(screen: &mut Screen, decision: &Decision, reorder: &Reorder) {
    let names = decision.names();
    if reorder.places.is_empty() {
        screen.heading("No group would move.");
    } else {
        let choices = reorder.first_choices.iter().map(|choice| other_choice(choice, names));
        screen.list("The first choice would change", choices, Some(Style::Caution));
        let same = if reorder.first_choices.is_empty() { "No first choice would change. " } else { "" };
        screen.heading(format!(
            "{same}{} would change place (1 is first; 2-4 is a tie)",
            counted(reorder.places.len(), "group")
        ));
        let row = |step: &OtherPlace| {
            vec![names.of(&step.group).to_owned(), place(step.from), place(step.to), change(step)]
        };
        screen.table(&["GROUP", ">LIVE", ">PLANNED", "CHANGE"], reorder.places.iter().map(row));
    }
    plan::problems(screen, decision);
}
