//! How much of a Savings Plan or of Reserved Instances the cluster uses.

use super::{CommitmentKind, HOURS_PER_MONTH};
use serde::Serialize;
use std::{fmt, sync::Arc};

/// In dollars an hour, at the plan's rates.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommitmentUse {
    /// Its place in the hint `commitments`, from 1.
    pub number: usize,
    pub summary: Arc<str>,
    pub kind: Option<CommitmentKind>,
    pub hourly: f64,
    pub hourly_used: f64,
}

impl CommitmentUse {
    pub fn name(&self) -> String {
        let kind = self.kind.map_or_else(|| self.summary.to_string(), |kind| kind.to_string());
        format!("{kind} (${:.2} an hour)", self.hourly)
    }

    pub fn hourly_unused(&self) -> f64 {
        self.hourly - self.hourly_used
    }
}

impl fmt::Display for CommitmentUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hourly, hourly_used, .. } = self;
        let percent = hourly_used / hourly * 100.0;
        write!(f, "{}: ${hourly_used:.2} is used ({percent:.0}%)", self.name())?;
        match self.hourly_unused() * HOURS_PER_MONTH {
            ..0.5 => Ok(()),
            unused => write!(f, ", so ${unused:.0} a month is paid for nothing"),
        }
    }
}
