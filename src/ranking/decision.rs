//! One run of the scorer and renderer, with all that went into it.

use super::{
    document::{self, TooLarge},
    next::{self, FirstChoice},
    score,
};
use crate::{
    inputs::{hints::Problem, snapshot::Snapshot},
    model::{Ranking, Region, Settings, ShortNames, Source},
    pricing::CommitmentNotice,
};
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, sync::OnceLock};

pub struct Decision {
    pub snapshot: Snapshot,
    pub settings: Settings,
    pub ranking: Ranking,
    pub document: Result<Document, TooLarge>,
    names: OnceLock<ShortNames>,
}

pub struct Document {
    pub text: String,
    pub sha256: Checksum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum([u8; 32]);

impl Checksum {
    pub fn of(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }
}

impl std::fmt::Display for Checksum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// The JSON of `plan` and `/api/ranking`. Fields may be added; none may change or go.
#[derive(Serialize)]
pub struct Explanation<'a> {
    version: u32,
    time: Timestamp,
    region: &'a Region,
    settings: &'a Settings,
    sha256: Option<String>,
    next: Vec<FirstChoice>,
    #[serde(flatten)]
    ranking: &'a Ranking,
    hint_problems: Vec<Problem>,
    commitment_notice: Option<CommitmentNotice>,
    gaps: &'a BTreeMap<Source, String>,
}

impl Decision {
    pub fn new(snapshot: Snapshot, settings: Settings) -> Self {
        let ranking = score::rank(&snapshot, &settings);
        let document = document::write(&ranking).map(|text| Document { sha256: Checksum::of(&text), text });
        Self { snapshot, settings, ranking, document, names: OnceLock::new() }
    }

    pub fn names(&self) -> &ShortNames {
        self.names.get_or_init(|| ShortNames::new(&self.snapshot.groups))
    }

    pub fn sha256(&self) -> Option<Checksum> {
        self.document.as_ref().ok().map(|document| document.sha256)
    }

    pub fn explanation(&self) -> Explanation<'_> {
        Explanation {
            version: 1,
            time: self.snapshot.now,
            region: &self.snapshot.region,
            settings: &self.settings,
            sha256: self.sha256().map(|sha256| sha256.to_string()),
            next: next::first_choices(&self.ranking),
            ranking: &self.ranking,
            hint_problems: self.snapshot.hint_problems(),
            commitment_notice: CommitmentNotice::of(&self.snapshot),
            gaps: &self.snapshot.gaps,
        }
    }
}
