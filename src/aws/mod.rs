//! Read-only calls to AWS. SDK types stop here.

mod activities;
mod commitments;
mod definitions;
mod error;
mod groups;
mod images;
mod instance_types;
mod launch;
mod launch_cache;
mod node_groups;
mod pages;
mod prices;
mod probe;
mod requirements;
mod reservations;
mod surroundings;

pub use activities::{Activity, Cursor, Ending, Outcome, Pace};
pub use error::{Action, AwsError};
pub use launch_cache::LaunchCache;

use crate::model::Region;
use aws_config::{BehaviorVersion, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::watch;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(25);
/// Well inside EC2's burst allowance, which is shared with the autoscaler.
const CONCURRENT_CALLS: usize = 10;

/// Short, so that falling back to single groups still learns of a failure within one poll.
const POLL_TIMEOUT: Duration = Duration::from_secs(4);

/// Counts calls by action and by `ok` or the kind of error.
#[derive(Clone, Default)]
pub struct CallCounts(Arc<watch::Sender<BTreeMap<(Action, &'static str), u64>>>);

impl CallCounts {
    pub fn read(&self) -> BTreeMap<(Action, &'static str), u64> {
        self.0.borrow().clone()
    }
}

#[derive(Clone)]
pub struct Aws {
    pub region: Region,
    autoscaling: aws_sdk_autoscaling::Client,
    /// Makes one short try: the next poll is seconds away, and the rate limit is shared with the autoscaler.
    autoscaling_for_polls: aws_sdk_autoscaling::Client,
    ec2: aws_sdk_ec2::Client,
    /// Makes one short try, since a private cluster may have no route to EKS, and the ranking can do without it.
    eks: aws_sdk_eks::Client,
    pricing: Option<aws_sdk_pricing::Client>,
    /// For the clients that only `recommend` needs.
    config: aws_config::SdkConfig,
    pub calls: CallCounts,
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
        let one_short_try = config
            .to_builder()
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(POLL_TIMEOUT).build())
            .build();
        Ok(Self {
            region,
            autoscaling_for_polls: aws_sdk_autoscaling::Client::new(&one_short_try),
            eks: aws_sdk_eks::Client::new(&one_short_try),
            autoscaling: aws_sdk_autoscaling::Client::new(&config),
            ec2: aws_sdk_ec2::Client::new(&config),
            pricing,
            config,
            calls: CallCounts::default(),
        })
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
        self.counted(action, Box::pin(call).await)
    }

    fn counted<T, E>(&self, action: Action, reply: Result<T, SdkError<E>>) -> Result<T, AwsError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let result = reply.map_err(|error| AwsError::from_sdk(action, &error));
        let outcome = result.as_ref().map_or_else(AwsError::kind, |_| "ok");
        self.calls.0.send_modify(|calls| *calls.entry((action, outcome)).or_default() += 1);
        result
    }
}

fn count(number: Option<i32>) -> u32 {
    number.and_then(|number| number.try_into().ok()).unwrap_or(0)
}

/// AWS sends an empty string for some fields that are not set.
fn named<'a, T: From<&'a str>>(text: Option<&'a str>) -> Option<T> {
    text.filter(|text| !text.is_empty()).map(T::from)
}
