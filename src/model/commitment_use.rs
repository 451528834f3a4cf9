//! How much of a Savings Plan or of Reserved Instances the cluster uses.

use super::HOURS_PER_MONTH;
use serde::Serialize;
use std::{fmt, sync::Arc};

/// In dollars an hour, at the plan's rates.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommitmentUse {
    /// Its place in the hint `commitments`, from 1.
    pub number: usize,
    pub summary: Arc<str>,
    pub hourly: f64,
    pub hourly_used: f64,
}

impl CommitmentUse {
    pub fn hourly_unused(&self) -> f64 {
        self.hourly - self.hourly_used
    }
}

impl fmt::Display for CommitmentUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ${:.2} of ${:.2} an hour is used", self.summary, self.hourly_used, self.hourly)?;
        match self.hourly_unused() * HOURS_PER_MONTH {
            ..0.5 => Ok(()),
            unused => write!(f, ", so ${unused:.0} a month is paid for nothing"),
        }
    }
}
