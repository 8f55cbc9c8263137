//! An HTTP request as a route's handler gets it, after `dispatch.rs` has authorized it.

use axum::body::Bytes;
use axum::extract::Query;
use axum::http::{HeaderMap, Uri};
use serde::de::DeserializeOwned;

use crate::chat::Caller;
use crate::response::RouteError;
use crate::review_grant::{REVIEWER_NAME, ReviewGrant};

pub(crate) struct RouteRequest {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// The segment of the path that matched the route's `{id}`, or else an empty string.
    pub(crate) path_id: String,
    /// The user who is asking. This is `None` for an anonymous request to a public route, and for
    /// someone who signed in through a review's one-time link.
    pub(crate) user: Option<Caller>,
    /// The reviews whose links this session has used.
    pub(crate) review_grants: Vec<ReviewGrant>,
}

impl RouteRequest {
    pub(crate) fn caller(&self) -> Result<&Caller, RouteError> {
        self.user.as_ref().ok_or_else(RouteError::unauthorized)
    }

    /// Returns the name under which a change is recorded.
    pub(crate) fn actor(&self) -> Result<&str, RouteError> {
        if self.user.is_none() && !self.review_grants.is_empty() {
            return Ok(REVIEWER_NAME);
        }
        Ok(&self.caller()?.name)
    }

    /// Parses the query string.
    pub(crate) fn query<T: DeserializeOwned>(&self) -> Result<T, RouteError> {
        let Query(query) = Query::try_from_uri(&self.uri).map_err(|_| {
            RouteError::bad_request(
                "a part of this address is missing or not valid; copy it whole, or follow a link",
            )
        })?;
        Ok(query)
    }

    /// Parses the body as JSON.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, RouteError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            RouteError::bad_request(format!("a value is missing or not valid ({error})"))
        })
    }
}
