//! What handlers take from a request. Whatever is wrong with it becomes a [`Problem`].

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::Context;
use super::database::Lane;
use super::fleet::Fleet;
use super::problem::Problem;
use crate::store::Caller;
use crate::{Gateway, Result, Tag};

/// A handler's only way to the store, which shows it what the request's token may see.
pub(super) struct Client {
    pub(super) context: Arc<Context>,
    caller: Caller,
}

impl Client {
    /// For a read, or a change that is one short transaction.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.disclose(self.context.database.run(self.caller.clone(), work).await)
    }

    /// For any other change. It sees the classes and budgets that the server has now.
    pub(super) async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.change_in(Lane::Bulk, work).await
    }

    pub(super) async fn change_in<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let config = self.context.server.config();
        let work = |gateway: &mut Gateway| {
            gateway.adopt_config(config);
            work(gateway)
        };
        let outcome = self.context.database.complete(lane, self.caller.clone(), work).await;
        self.context.fleet.forget().await;
        self.disclose(outcome)
    }

    /// The cause of a failure may name the database, or another device.
    fn disclose<T>(&self, outcome: Result<T, Problem>) -> Result<T, Problem> {
        outcome.map_err(|it| if self.caller.within.is_some() { it.without_internals() } else { it })
    }

    /// The whole fleet, and the tag to which what is shown of it must be limited.
    pub(super) async fn fleet(&self) -> Result<(Arc<Fleet>, Option<&Tag>), Problem> {
        let fleet = self.disclose(self.context.fleet.get(&self.context.database).await)?;
        Ok((fleet, self.caller.within.as_ref()))
    }
}

impl FromRequestParts<Arc<Context>> for Client {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, Problem> {
        let caller =
            parts.extensions.remove().ok_or(Problem::internal("the request is unchecked"))?;
        Ok(Self { context: context.clone(), caller })
    }
}

/// The query. Unlike axum's own, it takes a parameter more than once.
pub(super) struct Parameters<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = parts.uri.query().unwrap_or_default().as_bytes();
        let parsed =
            serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query));
        parsed.map(Self).map_err(|cause| Problem::invalid(format!("in the query: {cause}")))
    }
}

/// The variable parts of the path.
pub(super) struct Segment<T>(pub(super) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Segment<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|cause| Problem::invalid(cause.body_text()))
    }
}

/// A body in JSON.
pub(super) struct Body<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let json = Json::from_request(request, state).await;
        json.map(|json| Self(json.0)).map_err(|it| Problem::rejected(it.status(), it.body_text()))
    }
}

/// A body that is a file.
pub(super) struct Upload(pub(super) Bytes);

impl<S: Send + Sync> FromRequest<S> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await;
        bytes.map(Self).map_err(|it| Problem::rejected(it.status(), it.body_text()))
    }
}
