//! Holds the OpenAPI document to the routes and the answers that really exist.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use super::super::{document, routes};
use super::{Reply, Scope, Site, concrete, package};

struct Document(Json);

impl Document {
    fn new() -> Self {
        Self(document::document())
    }

    fn resolve<'a>(&'a self, node: &'a Json) -> &'a Json {
        node["$ref"].as_str().map_or(node, |to| self.0.pointer(&to[1..]).expect(to))
    }

    /// A schema's properties, with those of its parts.
    fn properties(&self, schema: &Json) -> Map<String, Json> {
        let schema = self.resolve(schema);
        let parts = schema["allOf"].as_array().into_iter().flatten();
        let own = schema["properties"].as_object().cloned().unwrap_or_default();
        parts.flat_map(|part| self.properties(part)).chain(own).collect()
    }

    /// Stricter than JSON Schema: an object must have exactly the keys described.
    fn fault(&self, schema: &Json, value: &Json) -> Option<String> {
        let schema = self.resolve(schema);
        if let Some(choices) = schema["oneOf"].as_array() {
            return choices.iter().map(|choice| self.fault(choice, value)).min().flatten();
        }
        let allows = |name: &str| match &schema["type"] {
            Json::Array(types) => types.contains(&name.into()),
            Json::Null => name == "object",
            one => one == name,
        };
        let fits = match value {
            Json::Null => allows("null"),
            Json::Bool(_) => allows("boolean"),
            Json::Number(number) => allows("number") || !number.is_f64() && allows("integer"),
            Json::String(text) => {
                allows("string")
                    && schema["enum"].as_array().is_none_or(|choices| choices.contains(value))
                    && (schema["format"] == "date-time") == text.parse::<jiff::Timestamp>().is_ok()
            }
            Json::Array(items) if allows("array") => {
                return items.iter().find_map(|item| self.fault(&schema["items"], item));
            }
            Json::Object(object) if allows("object") => return self.fault_in(schema, object),
            _ => false,
        };
        (!fits).then(|| format!("{value} does not fit {schema}"))
    }

    fn fault_in(&self, schema: &Json, object: &Map<String, Json>) -> Option<String> {
        let properties = self.properties(schema);
        if let Some(missing) = properties.keys().find(|key| !object.contains_key(*key)) {
            return Some(format!("`{missing}` is missing"));
        }
        object.iter().find_map(|(key, value)| {
            match properties.get(key).or(schema.get("additionalProperties")) {
                None => Some(format!("`{key}` is not described")),
                Some(Json::Bool(true)) => None,
                Some(schema) => self.fault(schema, value),
            }
        })
    }

    #[track_caller]
    fn assert_describes(&self, operation: &Json, reply: &Reply) {
        let response = self.resolve(&operation["responses"][reply.status.to_string()]);
        let media_type = reply.header("content-type").unwrap().split(';').next().unwrap();
        let schema = &response["content"][media_type]["schema"];
        assert!(!schema.is_null(), "{} lacks {}", operation["operationId"], reply.status);
        if media_type == "application/json" {
            assert_eq!(self.fault(schema, &reply.json()), None, "{}", reply.body);
        }
    }
}

#[test]
fn the_document_has_exactly_the_real_operations() {
    let (mut site, document) = (Site::new(), Document::new());
    let (paths, token) =
        (document.0["paths"].as_object().unwrap(), site.named("all", None, Scope::ALL));
    let real: BTreeSet<_> = routes::api().into_iter().map(|route| route.path).collect();
    assert_eq!(real, paths.keys().map(String::as_str).collect());
    let mut ids = BTreeSet::new();
    for (path, operations) in paths {
        for method in ["get", "post", "put", "patch", "delete"] {
            let request = format!("{} {}", method.to_uppercase(), concrete(path));
            let (reply, operation) = (site.ask(&request, &[&token], ""), &operations[method]);
            assert_eq!(reply.status == 405, operation.is_null(), "{request}");
            assert!(operation.is_null() || ids.insert(operation["operationId"].as_str().unwrap()));
        }
    }
    for reference in document.0.to_string().split(r##""$ref":"#"##).skip(1) {
        let target = reference.split('"').next().unwrap();
        assert!(document.0.pointer(target).is_some(), "{target}");
    }
}

#[test]
fn every_operation_succeeds_and_refuses_in_the_described_shape() {
    let (mut site, document) = (Site::new(), Document::new());
    site.roll_out("1");
    let token = site.named("all", None, Scope::ALL);
    let devices =
        |rest: &str| format!(r#"{{"devices": {{"names": ["pump"]}}{rest}}}"#).into_bytes();
    let changes: &[(&str, Vec<u8>)] = &[
        ("POST batches", devices(r#", "command": "stop""#)),
        ("POST commands", br#"{"device": "spare", "command": "stop"}"#.into()),
        ("POST fleet/tag", devices(r#", "set": {"site": "02"}"#)),
        ("PUT setting-rules/{key}", br#"{"value": 1}"#.into()),
        ("POST manifests", site.manifest("new", &[]).into()),
        ("POST images", package("3", "other", 2, b"three")),
        ("PATCH devices/{name}", br#"{"name": "Pump"}"#.into()),
        ("POST fleet/move", devices(r#", "class": "nist""#)),
        ("POST fleet/suspend", devices("")),
        ("POST fleet/resume", devices("")),
        ("POST fleet/rotate-key", devices("")),
        ("POST rollouts/{version}/deploy", devices("")),
        ("POST rollouts/{version}/pause", vec![]),
        ("POST rollouts/{version}/resume", b"{}".into()),
    ];
    let endings: &[(&str, Vec<u8>)] = &[
        ("POST rollouts/{version}/retry", devices("")),
        ("POST rollouts/{version}/cancel", vec![]),
        ("DELETE images/{board}/{sequence}", vec![]),
        ("DELETE commands/{id}", vec![]),
        ("DELETE batches/{id}", vec![]),
        ("DELETE setting-rules/{key}", vec![]),
        ("POST devices/{name}/revoke", vec![]),
        ("POST fleet/erase", devices("")),
    ];
    let whole =
        |(request, body): &(&str, Vec<u8>)| (request.replace(' ', " /api/v1/"), body.clone());
    let reads = routes::api().into_iter().filter(|route| route.method == "GET");
    let reads = reads.map(|route| (format!("GET {}", route.path), Vec::new()));
    let requests =
        Vec::from_iter(changes.iter().map(whole).chain(reads).chain(endings.iter().map(whole)));
    assert_eq!(requests.len(), routes::api().len());

    for (request, body) in &requests {
        let (method, path) = request.split_once(' ').unwrap();
        let operation = &document.0["paths"][path][method.to_lowercase()];
        let query = if path.ends_with("{key}") { "?all=true" } else { "" };
        let (right, headers) =
            (concrete(request) + query, [&token, "Content-Type: application/json"]);
        let wrong = concrete(
            &request.replace("{name}", "x").replace("{version}", "x").replace("{id}", "99"),
        );
        let mut refusals = Vec::new();
        if method != "GET" {
            let file = site.bearer(if path.contains("commands") {
                "http-read.token"
            } else {
                "http.token"
            });
            refusals.extend([site.send(&right, &[], body), site.send(&right, &[&file], body)]);
        }
        if wrong != concrete(request) {
            refusals.push(site.send(&wrong, &headers, body));
        }
        if !body.is_empty() {
            refusals.extend([
                site.send(&right, &headers, br#"{"surplus": 1}"#),
                site.send(&right, &[&token], b"x"),
            ]);
        }
        assert!(refusals.iter().all(|reply| reply.status >= 400), "{request}");
        let success = site.send(&right, &headers, body);
        assert!(success.status < 300, "{request}: {}", success.body);
        refusals
            .iter()
            .chain([&success])
            .for_each(|reply| document.assert_describes(operation, reply));
    }
}

#[test]
fn the_check_finds_planted_faults() {
    let document = Document::new();
    let schema = json!({ "$ref": "#/components/schemas/Health" });
    assert_eq!(document.fault(&schema, &json!({ "status": "ok" })), None);
    for planted in [
        json!({}),
        json!({ "status": "ok", "more": 1 }),
        json!({ "status": "fine" }),
        json!({ "status": null }),
        json!([]),
    ] {
        assert!(document.fault(&schema, &planted).is_some(), "{planted}");
    }
}
