//! Read-only calls to AWS. SDK types stop here.

mod activities;
mod error;
mod groups;
mod instance_types;
mod launch;
mod prices;
mod probe;
mod requirements;
mod reservations;

pub use activities::{Activity, Outcome, Pace};
pub use error::{Action, AwsError};
pub use launch::LaunchCache;

use crate::model::Region;
use aws_config::{BehaviorVersion, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::watch;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(25);
/// Well inside EC2's burst allowance, which is shared with the autoscaler.
const CONCURRENT_CALLS: usize = 10;
/// Ends a listing whose tokens never run out.
const MAX_PAGES: usize = 500;

/// Calls by action and by `ok` or the kind of error.
pub type CallCounts = BTreeMap<(Action, &'static str), u64>;

#[derive(Clone)]
pub struct Aws {
    pub region: Region,
    autoscaling: aws_sdk_autoscaling::Client,
    ec2: aws_sdk_ec2::Client,
    pricing: Option<aws_sdk_pricing::Client>,
    calls: Arc<watch::Sender<CallCounts>>,
}

impl Aws {
    /// Region, credentials, endpoint and proxy come from the SDK's default chain.
    pub async fn connect() -> Result<Self, AwsError> {
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(3))
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT);
        let config = aws_config::defaults(BehaviorVersion::latest())
            .timeout_config(timeouts.build())
            .retry_config(RetryConfig::standard())
            .load()
            .await;
        let region = config.region().map(|region| region.as_ref().trim()).filter(|region| !region.is_empty());
        let region = Region::from(region.ok_or(AwsError::NoRegion)?);
        let pricing = prices::pricing_region(&region).map(|home| {
            let config =
                aws_sdk_pricing::config::Builder::from(&config).region(aws_config::Region::new(home));
            aws_sdk_pricing::Client::from_conf(config.build())
        });
        Ok(Self {
            region,
            autoscaling: aws_sdk_autoscaling::Client::new(&config),
            ec2: aws_sdk_ec2::Client::new(&config),
            pricing,
            calls: Arc::default(),
        })
    }

    pub fn call_counts(&self) -> CallCounts {
        self.calls.borrow().clone()
    }

    async fn call<T, E>(
        &self,
        action: Action,
        call: impl Future<Output = Result<T, SdkError<E>>>,
    ) -> Result<T, AwsError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        // The SDK's futures are large; boxing keeps those of their callers small.
        let result = Box::pin(call).await.map_err(|error| AwsError::from_sdk(action, &error));
        let outcome = result.as_ref().map_or_else(AwsError::kind, |_| "ok");
        self.calls.send_modify(|calls| *calls.entry((action, outcome)).or_default() += 1);
        result
    }
}

/// Follows `NextToken` through a listing.
struct Pages {
    action: Action,
    token: Option<String>,
    read: usize,
}

impl Pages {
    fn of(action: Action) -> Self {
        Self { action, token: None, read: 0 }
    }

    fn token(&self) -> Option<String> {
        self.token.clone()
    }

    /// Takes a reply's token, and says whether another page follows. The last token can be `""`.
    fn more(&mut self, next: Option<&str>) -> Result<bool, AwsError> {
        let next = next.filter(|token| !token.is_empty());
        self.read += 1;
        if next.is_some() && (next == self.token.as_deref() || self.read >= MAX_PAGES) {
            return Err(AwsError::Failed { action: self.action, detail: "its pages never end".to_owned() });
        }
        self.token = next.map(str::to_owned);
        Ok(self.token.is_some())
    }
}

fn count(number: Option<i32>) -> u32 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(0)
}

/// An empty string is as good as none.
fn named<'a, T: From<&'a str>>(text: Option<&'a str>) -> Option<T> {
    text.filter(|text| !text.is_empty()).map(T::from)
}
