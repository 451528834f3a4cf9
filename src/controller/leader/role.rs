//! Whether this process may write.

use tokio::time::Instant;

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    /// Writes without a Lease.
    Unelected,
    DryRun,
    Leader {
        until: Instant,
    },
    Standby {
        leader: Option<String>,
    },
}

impl Role {
    /// Checked against the clock at each use, so that a process which was frozen finds out at once.
    pub fn may_write(&self) -> bool {
        match self {
            Self::Unelected => true,
            Self::Leader { until } => Instant::now() < *until,
            Self::DryRun | Self::Standby { .. } => false,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Leader { .. } if !self.may_write() => Self::Standby { leader: None }.into(),
            other => other.into(),
        }
    }
}
