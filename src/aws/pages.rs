//! Reads one of the SDK's paginators, and makes sure that a listing which ends was complete.

use super::{Action, Aws, AwsError};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_async::future::pagination_stream::PaginationStream;

/// Ends a listing whose tokens never run out.
const MAX_PAGES: usize = 500;

pub struct Pages<'a, Page, E> {
    aws: &'a Aws,
    action: Action,
    stream: PaginationStream<Result<Page, SdkError<E>>>,
    next_token: fn(&Page) -> Option<&str>,
    read: usize,
    has_more: bool,
}

impl Aws {
    pub(super) fn pages<Page, E>(
        &self,
        action: Action,
        stream: PaginationStream<Result<Page, SdkError<E>>>,
        next_token: fn(&Page) -> Option<&str>,
    ) -> Pages<'_, Page, E> {
        Pages { aws: self, action, stream, next_token, read: 0, has_more: true }
    }
}

impl<Page, E: ProvideErrorMetadata + std::error::Error + 'static> Pages<'_, Page, E> {
    pub async fn next(&mut self) -> Result<Option<Page>, AwsError> {
        if !self.has_more {
            return Ok(None);
        }
        // The SDK stops at a repeated token as if the listing were complete, so that is an error here.
        let reply = if self.read < MAX_PAGES { self.stream.next().await } else { None };
        let never_ends =
            || AwsError::Failed { action: self.action, detail: "its pages never end".to_owned() };
        let page = self.aws.counted(self.action, reply.ok_or_else(never_ends)?)?;
        self.read += 1;
        self.has_more = (self.next_token)(&page).is_some_and(|token| !token.is_empty());
        Ok(Some(page))
    }

    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// Keeps what `keep` makes of each page, so that only one page is in memory at a time.
    pub async fn collect<T>(mut self, mut keep: impl FnMut(&Page) -> Vec<T>) -> Result<Vec<T>, AwsError> {
        let mut kept = Vec::new();
        while let Some(page) = self.next().await? {
            kept.extend(keep(&page));
        }
        Ok(kept)
    }
}
