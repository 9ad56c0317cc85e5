//! Holds `openapi.json` to the routes, the parameters and the answers that really exist.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use super::super::routes;
use super::{Reply, Site, concrete};

const COMMAND: &str = r#"{"device": "pump", "command": "stop"}"#;

struct Document(Json);

impl Document {
    fn new() -> Self {
        Self(serde_json::from_str(routes::OPENAPI).unwrap())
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

/// The fields that the refusal of an unknown one says there are.
fn expected_fields(reply: &Reply) -> BTreeSet<String> {
    let list = reply.body.split_once("expected").map_or("", |(_, list)| list);
    list.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

#[test]
fn the_document_has_exactly_the_real_operations_and_parameters() {
    let (site, document) = (Site::new(), Document::new());
    let paths = document.0["paths"].as_object().unwrap();
    let real: BTreeSet<_> = routes::api().into_iter().map(|(path, _)| path).collect();
    assert_eq!(real, paths.keys().map(String::as_str).collect());

    for (path, operations) in paths {
        for method in ["get", "post", "put", "patch", "delete"] {
            let request = format!("{} {}?surplus=1", method.to_uppercase(), concrete(path));
            let (reply, operation) =
                (site.call(&request, r#"{"surplus": 1}"#), &operations[method]);
            assert_eq!(reply.status == 405, operation.is_null(), "{request}");

            let body = &operation["requestBody"]["content"]["application/json"]["schema"];
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let parameters = parameters.map(|node| document.resolve(node));
            let names = parameters.filter(|parameter| parameter["in"] == "query");
            let names = names.map(|parameter| parameter["name"].as_str().unwrap().to_owned());
            let names = names.chain(document.properties(body).into_iter().map(|(name, _)| name));
            assert_eq!(expected_fields(&reply), names.collect(), "{request}");
        }
    }
}

#[test]
fn every_described_answer_occurs_and_has_the_described_shape() {
    let (mut site, document) = (Site::new(), Document::new());
    site.roll_out("1");
    site.call("POST /api/v1/commands", COMMAND);
    let large = " ".repeat(17_000);
    let bodies = ["", COMMAND, &COMMAND.replace("pump", "x"), &COMMAND.replace("pump", "stolen")];
    for (path, operations) in document.0["paths"].as_object().unwrap() {
        let with =
            |name, id| path.replace("{name}", name).replace("{id}", id).replace("{version}", id);
        let targets = [with("pump", "1"), with("k%C3%BChlraum%20%233", "x"), with("x", "99")];
        for (method, operation) in operations.as_object().unwrap() {
            let mut replies = Vec::new();
            for target in &targets {
                let request = format!("{} {target}", method.to_uppercase());
                let queries = ["", "?limit=0", "?device=x"];
                replies.extend(queries.map(|query| site.call(&format!("{request}{query}"), "")));
                if method != "get" {
                    replies.extend(bodies.map(|body| site.call(&request, body)));
                    replies.push(site.call(&request, &large));
                    replies.push(site.ask(&request, &[], ""));
                    replies.push(site.ask(&request, &[&site.bearer("http.token")], ""));
                }
            }
            replies.iter().for_each(|reply| document.assert_describes(operation, reply));
            // A failing store has its own test.
            let mut statuses = operation["responses"].as_object().unwrap().keys();
            let unseen = statuses.find(|status| {
                !["default", "503"].contains(&status.as_str())
                    && !replies.iter().any(|reply| reply.status.to_string() == **status)
            });
            assert_eq!(unseen, None, "{method} {path}");
        }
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
