//! Every path, and what happens to every request and answer.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};

use super::problem::Problem;
use super::{Context, State, api, metrics, updates};

pub(super) const HEALTH: &str = "/health";
pub(super) const OPENAPI: &str = include_str!("openapi.json");

type Route = (&'static str, MethodRouter<Arc<Context>>);

/// What `openapi.json` describes.
pub(super) fn api() -> Vec<Route> {
    vec![
        (HEALTH, get(api::health)),
        ("/metrics", get(metrics::metrics)),
        ("/api/v1/openapi.json", file("application/json", OPENAPI)),
        ("/api/v1/status", get(api::status)),
        ("/api/v1/devices", get(api::devices)),
        ("/api/v1/devices/{name}", get(api::device)),
        ("/api/v1/devices/{name}/series", get(api::series)),
        ("/api/v1/readings", get(api::readings)),
        ("/api/v1/commands", get(api::commands).post(api::send_command)),
        ("/api/v1/commands/{id}", get(api::command).delete(api::cancel_command)),
        ("/api/v1/images", get(updates::images)),
        ("/api/v1/rollouts", get(updates::rollouts)),
        ("/api/v1/rollouts/{version}", get(updates::rollout)),
        ("/api/v1/updates", get(updates::updates)),
    ]
}

pub(super) fn page() -> Vec<Route> {
    macro_rules! asset {
        ($name:literal, $media_type:expr) => {
            (concat!("/page/", $name), file($media_type, include_str!(concat!("page/", $name))))
        };
    }
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    vec![
        ("/", file("text/html; charset=utf-8", include_str!("page/index.html"))),
        asset!("icon.svg", "image/svg+xml"),
        asset!("style.css", "text/css; charset=utf-8"),
        asset!("api.js", SCRIPT),
        asset!("commands.js", SCRIPT),
        asset!("device.js", SCRIPT),
        asset!("dom.js", SCRIPT),
        asset!("fleet.js", SCRIPT),
        asset!("format.js", SCRIPT),
        asset!("main.js", SCRIPT),
        asset!("plot.js", SCRIPT),
    ]
}

fn file(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Context>> {
    get(async move || ([(CONTENT_TYPE, media_type)], text))
}

/// The page runs its own files and nothing else, and no other site can frame or embed an answer.
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    // With `no-referrer`, some browsers would send the page's own commands with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) fn router(context: Arc<Context>) -> Router {
    let routes = api().into_iter().chain(page());
    let routes = routes
        .fold(Router::new(), |router, (path, methods)| router.route(path, methods))
        .fallback(async || {
            let cause = "there is no such path; /api/v1/openapi.json lists those that there are";
            Problem::new(StatusCode::NOT_FOUND, "unknown_path", cause)
        })
        .method_not_allowed_fallback(async || {
            let cause = "this path does not take this method";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", cause)
        });
    routes
        .layer(DefaultBodyLimit::max(context.limits.body_bytes))
        .layer(from_fn_with_state(context.clone(), supervise))
        .with_state(context)
}

async fn supervise(context: State, request: Request, next: Next) -> Response {
    let mut response = match context.access.check(&request) {
        Ok(()) => {
            let limit = context.limits.request_time;
            tokio::time::timeout(limit, next.run(request)).await.unwrap_or_else(|_| {
                let cause = format!("the request took over {limit:?}; ask for less at a time");
                Problem::new(StatusCode::SERVICE_UNAVAILABLE, "timeout", cause).into_response()
            })
        }
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    context.responses.count(response.status());
    response
}
