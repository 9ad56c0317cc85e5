//! Every route with what it needs, and what happens to every request and answer.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::handler::Handler;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};

use super::api::{commands, devices, events, fleet, readings, rollouts, settings, status};
use super::problem::Problem;
use super::rights::{Need, Power};
use super::{Context, document, metrics};
use crate::{Package, Scope};

pub(super) const HEALTH: &str = "/health";
/// Room for tens of thousands of names.
const SELECTION: BodyLimit = BodyLimit::Json(1 << 20);
/// About 5,000 devices.
const MANIFEST: BodyLimit = BodyLimit::Upload(32 << 20);

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) need: Need,
    body: BodyLimit,
    handler: MethodRouter<Arc<Context>>,
}

#[derive(Clone, Copy)]
enum BodyLimit {
    Usual,
    Json(usize),
    /// So large that only a few are taken at once.
    Upload(usize),
}

impl Route {
    fn new<T: 'static>(
        method: Method,
        path: &'static str,
        need: Need,
        handler: impl Handler<T, Arc<Context>>,
    ) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("it is a standard method");
        Self { method, path, need, body: BodyLimit::Usual, handler: on(filter, handler) }
    }

    fn taking(self, body: BodyLimit) -> Self {
        Self { body, ..self }
    }
}

fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<Context>>) -> Route {
    Route::new(Method::GET, path, Need::READ, handler)
}

fn post<T: 'static>(
    path: &'static str,
    need: Need,
    handler: impl Handler<T, Arc<Context>>,
) -> Route {
    Route::new(Method::POST, path, need, handler)
}

/// What the OpenAPI document describes.
#[rustfmt::skip]
pub(super) fn api() -> Vec<Route> {
    const COMMAND: Need = Need::COMMAND;
    const MANAGE: Need = Need::MANAGE;
    const DEPLOY: Need = Need::scope(Scope::Deploy);
    const STEER: Need = DEPLOY.of_whole_fleet();
    // That a name is taken would tell a limited token of another device.
    const ENROL: Need = Need::scope(Scope::Enrol).of_whole_fleet();
    const RENAME: Need = MANAGE.of_whole_fleet();
    vec![
        get(HEALTH, status::health),
        Route::new(Method::GET, "/metrics", Need::READ.of_whole_fleet(), metrics::metrics),
        get("/api/v1/openapi.json", document::serve),
        get("/api/v1/status", status::status),
        get("/api/v1/token", status::token),

        get("/api/v1/devices", devices::list),
        get("/api/v1/devices/{name}", devices::show),
        Route::new(Method::PATCH, "/api/v1/devices/{name}", RENAME, devices::rename),
        post("/api/v1/devices/{name}/revoke", MANAGE, devices::revoke),
        post("/api/v1/manifests", ENROL, devices::enrol).taking(MANIFEST),
        get("/api/v1/tags", devices::tags),

        post("/api/v1/fleet/tag", MANAGE, fleet::tag).taking(SELECTION),
        post("/api/v1/fleet/move", MANAGE, fleet::move_to_class).taking(SELECTION),
        post("/api/v1/fleet/suspend", MANAGE, fleet::suspend).taking(SELECTION),
        post("/api/v1/fleet/resume", MANAGE, fleet::resume).taking(SELECTION),
        post("/api/v1/fleet/rotate-key", MANAGE, fleet::rotate_key).taking(SELECTION),
        post("/api/v1/fleet/erase", Need::scope(Scope::Erase), fleet::erase).taking(SELECTION),

        get("/api/v1/readings", readings::list),
        get("/api/v1/devices/{name}/series", readings::series),
        get("/api/v1/events", events::list),

        get("/api/v1/commands", commands::list),
        post("/api/v1/commands", COMMAND, commands::send),
        get("/api/v1/commands/{id}", commands::show),
        Route::new(Method::DELETE, "/api/v1/commands/{id}", COMMAND, commands::cancel),
        post("/api/v1/batches", MANAGE, commands::send_batch).taking(SELECTION),
        get("/api/v1/batches/{id}", commands::show_batch),
        Route::new(Method::DELETE, "/api/v1/batches/{id}", MANAGE, commands::cancel_batch),

        get("/api/v1/settings", settings::list),
        get("/api/v1/setting-rules", settings::rules),
        Route::new(Method::PUT, "/api/v1/setting-rules/{key}", MANAGE, settings::set),
        Route::new(Method::DELETE, "/api/v1/setting-rules/{key}", MANAGE, settings::unset),

        get("/api/v1/images", rollouts::images),
        post("/api/v1/images", STEER, rollouts::add_image).taking(BodyLimit::Upload(Package::MAX_SIZE)),
        Route::new(Method::DELETE, "/api/v1/images/{board}/{sequence}", STEER, rollouts::remove_image),
        get("/api/v1/rollouts", rollouts::list),
        get("/api/v1/rollouts/{version}", rollouts::show),
        post("/api/v1/rollouts/{version}/deploy", DEPLOY, rollouts::deploy).taking(SELECTION),
        post("/api/v1/rollouts/{version}/retry", DEPLOY, rollouts::retry).taking(SELECTION),
        post("/api/v1/rollouts/{version}/pause", STEER, rollouts::pause),
        post("/api/v1/rollouts/{version}/resume", STEER, rollouts::resume),
        post("/api/v1/rollouts/{version}/cancel", STEER, rollouts::cancel),
        get("/api/v1/updates", rollouts::updates),
    ]
}

pub(super) fn page() -> Vec<Route> {
    macro_rules! asset {
        ($name:literal, $media_type:expr) => {
            file(concat!("/page/", $name), $media_type, include_str!(concat!("page/", $name)))
        };
    }
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    vec![
        file("/", "text/html; charset=utf-8", include_str!("page/index.html")),
        asset!("icon.svg", "image/svg+xml"),
        asset!("style.css", "text/css; charset=utf-8"),
        asset!("access.js", SCRIPT),
        asset!("api.js", SCRIPT),
        asset!("axis.js", SCRIPT),
        asset!("commands.js", SCRIPT),
        asset!("csv.js", SCRIPT),
        asset!("device.js", SCRIPT),
        asset!("dialog.js", SCRIPT),
        asset!("dom.js", SCRIPT),
        asset!("events.js", SCRIPT),
        asset!("fleet.js", SCRIPT),
        asset!("format.js", SCRIPT),
        asset!("link.js", SCRIPT),
        asset!("list.js", SCRIPT),
        asset!("main.js", SCRIPT),
        asset!("plot.js", SCRIPT),
        asset!("readings.js", SCRIPT),
        asset!("rollouts.js", SCRIPT),
    ]
}

fn file(path: &'static str, media_type: &'static str, text: &'static str) -> Route {
    get(path, async move || ([(CONTENT_TYPE, media_type)], text))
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

struct Supervisor {
    context: Arc<Context>,
    routes: Vec<Route>,
}

pub(super) fn router(context: Arc<Context>) -> Router {
    let routes: Vec<_> = api().into_iter().chain(page()).collect();
    let router = (routes.iter())
        .fold(Router::new(), |router, route| router.route(route.path, route.handler.clone()))
        .fallback(async || {
            let cause = "there is no such path; /api/v1/openapi.json lists those that there are";
            Problem::new(StatusCode::NOT_FOUND, "unknown_path", cause)
        })
        .method_not_allowed_fallback(async || {
            let cause = "this path does not take this method";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", cause)
        });
    let supervisor = Arc::new(Supervisor { context: context.clone(), routes });
    router.layer(from_fn_with_state(supervisor, supervise)).with_state(context)
}

async fn supervise(supervisor: State<Arc<Supervisor>>, request: Request, next: Next) -> Response {
    let Supervisor { context, routes } = &**supervisor;
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    let path = request.extensions().get().map(MatchedPath::as_str);
    let route = routes.iter().find(|route| route.method == method && Some(route.path) == path);
    let (limit, advice) = match route.is_some_and(|route| route.need.power == Power::Manage) {
        true => (
            context.limits.change_time,
            "a change that has begun goes on, so look before you repeat it",
        ),
        false => (context.limits.request_time, "ask for less at a time"),
    };
    let answer = tokio::time::timeout(limit, answer(context, route, request, next)).await;
    let answer = answer.unwrap_or_else(|_| {
        let cause = format!("the request took over {limit:?}; {advice}");
        Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "timeout", cause))
    });
    let mut response = answer.into_response();
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    context.responses.count(response.status());
    response
}

async fn answer(
    context: &Context,
    route: Option<&Route>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let claim = context.access.check(&request)?;
    let grant = claim.verify(&context.database).await?;
    // Without a route there is only a refusal to give, and no way to the store.
    let Some(route) = route else { return Ok(next.run(request).await) };
    grant.check(route.need)?;
    request.extensions_mut().insert(grant.clone());
    request.extensions_mut().insert(grant.into_caller());
    let (bytes, _turn) = match route.body {
        BodyLimit::Usual => (context.limits.body_bytes, None),
        BodyLimit::Json(bytes) => (bytes, None),
        BodyLimit::Upload(bytes) => (bytes, context.uploads.acquire().await.ok()),
    };
    DefaultBodyLimit::max(bytes).apply(&mut request);
    Ok(next.run(request).await)
}
