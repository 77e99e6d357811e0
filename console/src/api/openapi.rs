//! The OpenAPI document, from the endpoints' own types and their comments.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::call::{COOKIE, Role};
use super::endpoint::Reply;
use super::{BASE, Failure};

pub(super) struct Document {
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
    paths: Json,
}

impl Document {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12();
        let inputs = settings.clone().with(|settings| settings.inline_subschemas = true).into_generator();
        let outputs =
            settings.for_serialize().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { inputs, outputs: outputs.into_generator(), paths: json!({}) }
    }

    pub fn add<In: JsonSchema, Out: Reply>(&mut self, method: &str, path: &str, role: Role, summary: &str) {
        let answers = (Out::content(&mut self.outputs), Failure::content(&mut self.outputs));
        let input = self.inputs.subschema_for::<In>().to_value();
        self.paths[format!("{BASE}{path}")][method] = operation(method, path, (role, summary), input, answers);
    }

    pub fn finish(mut self) -> Json {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "tidegate", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "security": [{ "token": [] }, { "password": [] }, { "cookie": [] }],
            "components": {
                "schemas": self.outputs.take_definitions(true),
                "securitySchemes": {
                    "token": { "type": "http", "scheme": "bearer" },
                    "password": { "type": "http", "scheme": "basic" },
                    "cookie": { "type": "apiKey", "in": "cookie", "name": COOKIE },
                },
            },
        })
    }
}

fn operation(
    method: &str,
    path: &str,
    (role, summary): (Role, &str),
    mut input: Json,
    (done, failed): (Json, Json),
) -> Json {
    let required = input["required"].as_array().cloned().unwrap_or_default();
    let fields = input["properties"].as_object().cloned().unwrap_or_default();
    let is_in_path = |name: &str| path.contains(&format!("{{{name}}}"));
    let (parameters, in_body): (Vec<_>, Vec<_>) =
        fields.into_iter().partition(|(name, _)| method == "get" || is_in_path(name));
    let parameter = |(name, schema): (String, Json)| {
        let (place, is_required) = (if is_in_path(&name) { "path" } else { "query" }, required.contains(&json!(name)));
        json!({ "name": name, "in": place, "required": is_required, "schema": schema })
    };
    let mut operation = json!({
        "operationId": format!("{method}{}", path.replace(['/', '-'], "_").replace(['{', '}'], "")),
        "summary": summary,
        "x-role": role,
        "parameters": parameters.into_iter().map(parameter).collect::<Vec<_>>(),
        "responses": {
            "200": { "description": "Done", "content": done },
            "default": { "description": "Not done", "content": failed },
        },
    });
    if role == Role::Anyone {
        operation["security"] = json!([]);
    }
    if !in_body.is_empty() {
        input["required"] =
            required.iter().filter(|name| in_body.iter().any(|(own, _)| *name == own)).cloned().collect();
        input["properties"] = Json::Object(in_body.into_iter().collect());
        operation["requestBody"] = json!({ "content": { "application/json": { "schema": input } } });
    }
    operation
}
