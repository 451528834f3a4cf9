//! `why NODE`: why it was bought, what moves have done with it, and what they would do now.

mod launch;

use super::{
    history::clock,
    moves,
    terminal::{Screen, Style},
};
use crate::{
    journal::{Account, Entry, Event, Journal},
    model::{GroupName, MoveReason, NodeName, ShortNames},
    moves::{Blocker, NodeOutlook, Outlook},
};
use serde::Serialize;

/// A node that is in the cluster now.
pub struct Present {
    group: Option<GroupName>,
    verdicts: Vec<Verdict>,
    assumption: Option<String>,
    names: ShortNames,
}

#[derive(Serialize)]
struct Verdict {
    reason: MoveReason,
    enabled: bool,
    #[serde(flatten)]
    outlook: NodeOutlook,
}

impl Present {
    pub fn new(node: &NodeName, group: Option<GroupName>, outlook: &Outlook, names: ShortNames) -> Self {
        let verdicts = outlook.kinds().filter_map(|(reason, enabled, nodes)| {
            Some(Verdict { reason, enabled, outlook: nodes.iter().find(|one| one.node == *node)?.clone() })
        });
        Self { group, verdicts: verdicts.collect(), assumption: outlook.assumption.clone(), names }
    }

    fn show(&self, screen: &mut Screen) {
        if self.group.is_none() {
            return screen.heading("It is in no ranked group, so no move touches it.");
        }
        for Verdict { reason, enabled, outlook } in &self.verdicts {
            let kind =
                format!("{}{}", moves::name_of(*reason), if *enabled { "" } else { ", if it were on" });
            match outlook.verdict {
                Ok(_) => screen.heading(format!("{kind}: it {}", self.names.within(moves::fate(outlook)))),
                Err(_) if outlook.first_blocker() == Some(&Blocker::Moving) => {
                    return screen.heading("It is being moved now.");
                }
                Err(_) => {
                    let reasons = outlook.blockers().map(|reason| self.names.within(reason));
                    screen.list(&format!("{kind}: it stays, because"), reasons, None);
                }
            }
        }
        self.assumption.iter().for_each(|assumed| screen.paragraph("Note: ", assumed, Some(Style::Caution)));
    }
}

pub struct NodeStory<'a> {
    node: &'a str,
    journal: Option<&'a Journal>,
    launch: Option<&'a Entry>,
    account: Option<&'a Account>,
    steps: Vec<&'a Entry>,
    present: Option<Present>,
    /// Why the cluster or AWS could not be read.
    pub unread: Option<String>,
}

impl<'a> NodeStory<'a> {
    /// `node` may be an instance's id.
    pub fn new(
        node: &'a str,
        journal: Option<&'a Journal>,
        present: Option<Present>,
        unread: Option<String>,
    ) -> Self {
        let launch = journal.and_then(|journal| journal.launch_of(node));
        let node = launch.and_then(Entry::launch).map_or(node, |launch| &launch.node);
        let is_a_step = |entry: &&Entry| matches!(&entry.event, Event::Move(told) if &*told.node == node);
        let steps = journal.iter().flat_map(|journal| &journal.entries).filter(is_a_step).collect();
        let account = journal.and_then(|journal| journal.accounts.get(node));
        Self { node, journal, launch, account, steps, present, unread }
    }

    pub fn is_empty(&self) -> bool {
        self.launch.is_none() && self.account.is_none() && self.steps.is_empty() && self.present.is_none()
    }

    fn show_launch(&self, screen: &mut Screen) {
        let launch = self.launch.and_then(|entry| Some((entry, entry.launch()?)));
        match (self.journal, launch, self.account, &self.present) {
            (Some(journal), Some((entry, launch)), ..) => launch::launch(screen, journal, entry, launch),
            (Some(journal), None, Some(account), _) => launch::account(screen, journal, self.node, account),
            (journal, .., present) => {
                let group = present.as_ref().and_then(|one| Some(one.names.of(one.group.as_ref()?)));
                screen.heading(
                    group.map_or(self.node.to_owned(), |group| format!("{} is from {group}", self.node)),
                );
                let why = match journal {
                    Some(_) => "the journal does not have its launch",
                    None => "no controller's journal can be read",
                };
                screen.paragraph("", format!("Why it was bought is unknown: {why}."), None);
            }
        }
    }

    pub fn show(&self, screen: &mut Screen) {
        self.show_launch(screen);
        let steps = self.journal.iter().flat_map(|journal| {
            self.steps.iter().filter_map(|entry| match &entry.event {
                Event::Move(told) => {
                    Some(format!("{}  {}", clock(entry.time), journal.names.within(moves::step(told))))
                }
                _ => None,
            })
        });
        screen.list("Its moves (UTC)", steps, None);
        match (&self.present, &self.unread) {
            (Some(present), _) => present.show(screen),
            (None, Some(why)) => screen.heading(format!("Whether it would move is unknown: {why}")),
            (None, None) => screen.heading("It is no longer in the cluster."),
        }
    }
}

/// The launch's event, or what is left of it, with the rest beside its fields.
impl Serialize for NodeStory<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            launch: Option<&'a Entry>,
            #[serde(flatten)]
            account: Option<&'a Account>,
            #[serde(skip_serializing_if = "Option::is_none")]
            node: Option<&'a str>,
            moves: &'a [&'a Entry],
            outlook: Option<&'a [Verdict]>,
        }
        let is_folded = self.launch.is_none();
        let json = Json {
            launch: self.launch,
            account: self.account.filter(|_| is_folded),
            node: is_folded.then_some(self.node),
            moves: &self.steps,
            outlook: self.present.as_ref().map(|present| &*present.verdicts),
        };
        json.serialize(serializer)
    }
}
