//! Whether this process may write.

use crate::views::status_page::RoleView;
use tokio::time::Instant;

#[derive(Clone, Debug, PartialEq)]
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

    pub fn view(&self) -> RoleView {
        match self {
            Self::Unelected => RoleView::Unelected,
            Self::DryRun => RoleView::DryRun,
            Self::Leader { .. } if self.may_write() => RoleView::Leader,
            Self::Leader { .. } | Self::Standby { .. } => RoleView::Standby,
        }
    }
}
