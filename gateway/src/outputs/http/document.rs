//! The OpenAPI document, which is derived from the handlers, their types and the table of routes.

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::{Value as Json, json};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, SchemaType, Type};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::api::{commands, devices, events, fleet, readings, rollouts, settings, status};
use super::problem::Problem;
use super::rights::{Need, Power};
use super::{metrics, routes};
use crate::{Tag, Timestamp, Value};

#[derive(OpenApi)]
#[openapi(
    paths(
        status::health,
        status::status,
        status::token,
        metrics::metrics,
        serve,
        devices::list,
        devices::show,
        devices::rename,
        devices::revoke,
        devices::enrol,
        devices::tags,
        fleet::tag,
        fleet::move_to_class,
        fleet::suspend,
        fleet::resume,
        fleet::rotate_key,
        fleet::erase,
        readings::list,
        readings::series,
        events::list,
        commands::list,
        commands::send,
        commands::show,
        commands::cancel,
        commands::send_batch,
        commands::show_batch,
        commands::cancel_batch,
        settings::list,
        settings::rules,
        settings::set,
        settings::unset,
        rollouts::images,
        rollouts::add_image,
        rollouts::remove_image,
        rollouts::list,
        rollouts::show,
        rollouts::deploy,
        rollouts::retry,
        rollouts::pause,
        rollouts::resume,
        rollouts::cancel,
        rollouts::updates,
    ),
    components(schemas(Problem))
)]
struct Derived;

/// This document
#[utoipa::path(
    get, path = "/api/v1/openapi.json", operation_id = "getOpenApi",
    responses((status = 200, description = "OpenAPI 3.1.", body = Object)),
)]
pub(super) async fn serve() -> impl IntoResponse {
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_string());
    ([(CONTENT_TYPE, "application/json")], TEXT.as_str())
}

pub(super) fn document() -> Json {
    let mut document = json!(Derived::openapi());
    document["info"] = json!({
        "title": "Fyber gateway",
        "version": "1",
        "description": "Later versions may add paths, parameters, keys, codes, states and kinds, \
            and change none. A change needs a token, and beyond loopback so does reading.",
        "license": { "name": "MIT OR Apache-2.0", "identifier": "MIT OR Apache-2.0" },
    });
    document["security"] = json!([{ "bearer": [] }, { "basic": [] }, {}]);
    for route in routes::api() {
        let operation = &mut document["paths"][route.path][route.method.as_str().to_lowercase()];
        add_refusals(operation, route.need);
        // utoipa calls a `u64` an `int64`, which would leave out half of what is taken.
        let parameters = operation.get_mut("parameters").and_then(Json::as_array_mut);
        for schema in parameters.into_iter().flatten().map(|it| &mut it["schema"]) {
            if schema["format"] == "int64" && schema["minimum"] == 0 {
                schema["format"] = "uint64".into();
            }
        }
    }
    document["paths"][routes::HEALTH]["get"]["security"] = json!([]);
    let itself = &mut document["paths"]["/api/v1/openapi.json"]["get"]["responses"]["200"];
    itself["content"]["application/json"]["schema"]["additionalProperties"] = true.into();

    let components = &mut document["components"];
    components["securitySchemes"] = json!({
        "bearer": { "type": "http", "scheme": "bearer" },
        "basic": {
            "type": "http",
            "scheme": "basic",
            "description": "The token as the password, with any user name.",
        },
    });
    components["responses"]["Problem"] = json!({
        "description": "A refusal or a failure.",
        "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Problem" } } },
    });
    require_all_keys(&mut components["schemas"]);
    document
}

/// A handler lists only the refusals that are its own. The others follow from what it takes.
fn add_refusals(operation: &mut Json, need: Need) {
    let (body, changes) = (&operation["requestBody"]["content"], need.power > Power::Read);
    let (has_body, takes_json) = (body.is_object(), body.get("application/json").is_some());
    let refusals = [
        ("400", has_body || operation.get("parameters").is_some()),
        ("401", changes),
        ("403", changes || need.whole_fleet),
        ("413", has_body),
        ("415", takes_json),
        ("default", true),
    ];
    for (status, _) in refusals.into_iter().filter(|&(_, applies)| applies) {
        operation["responses"][status] = json!({});
    }
    for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        if !status.starts_with('2') && response.get("content").is_none() {
            *response = json!({ "$ref": "#/components/responses/Problem" });
        }
    }
    if changes {
        operation["security"] = json!([{ "bearer": [] }, { "basic": [] }]);
    }
    let notes = [
        operation["description"].as_str().filter(|text| !text.is_empty()).map(str::to_owned),
        (need.power == Power::Manage).then(|| "It needs a named token.".into()),
        need.scope.map(|scope| format!("That must have the scope `{scope}`.")),
        need.whole_fleet.then(|| "A token that is limited to a tag is refused.".into()),
    ];
    operation["description"] = Vec::from_iter(notes.into_iter().flatten()).join(" ").into();
}

/// An answer has all its keys, also those that are null. Only requests refuse unknown keys.
fn require_all_keys(schema: &mut Json) {
    match schema {
        Json::Object(object) => {
            object.values_mut().for_each(require_all_keys);
            if let (Some(Json::Object(keys)), None) =
                (object.get("properties"), object.get("additionalProperties"))
            {
                object.insert("required".into(), keys.keys().cloned().collect());
            }
        }
        Json::Array(parts) => parts.iter_mut().for_each(require_all_keys),
        _ => (),
    }
}

macro_rules! schemas {
    ($($type:ty: $schema:expr;)*) => {$(
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $type {}
    )*};
}

schemas! {
    Timestamp: ObjectBuilder::new()
        .schema_type(Type::String)
        .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)));
    Tag: ObjectBuilder::new()
        .schema_type(Type::String)
        .pattern(Some("^[^=]+=.+$"))
        .description(Some("`KEY=VALUE`, such as `site=02`."));
    Value: ObjectBuilder::new()
        .schema_type(SchemaType::from_iter([Type::Number, Type::Boolean, Type::String]))
        .description(Some("An integer has up to 64 bits."));
}
